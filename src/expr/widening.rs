//! The cast by which an aggregate's call is widened, as `sum(x)` is by `sum(CAST(x AS decimal(38,0)))`.

use super::parse::{AggregateCall, Sql};
use datafusion_sql::sqlparser::ast::{
    CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
};

impl Sql {
    /// This call without the cast of its value to a decimal. `None` if it has no such cast.
    pub fn uncast(&self) -> Option<AggregateCall> {
        let mut call = self.clone();
        let value = call.value()?;
        let Expr::Cast { kind, expr, data_type, .. } = &*value else { return None };
        if !matches!(data_type, DataType::Decimal(_) | DataType::Dec(_) | DataType::Numeric(_)) {
            return None;
        }
        *value = match (kind, &**expr) {
            // The brackets of `(a + b)::decimal(38,0)` belong to the cast.
            (CastKind::DoubleColon, Expr::Nested(inner)) => (**inner).clone(),
            (CastKind::Cast | CastKind::DoubleColon, inner) => inner.clone(),
            _ => return None,
        };
        call.aggregate_call().ok()
    }

    /// The text of this call with its value cast to the widest whole number.
    pub fn widest_call(&self) -> Option<String> {
        let mut call = self.clone();
        let value = call.value()?;
        // The call is only printed, and a name with no quotes prints as it is.
        *value = Expr::Identifier(Ident::new(format!("CAST({value} AS decimal(38,0))")));
        Some(call.syntax.to_string())
    }

    /// The value that a call aggregates, which is its first argument.
    fn value(&mut self) -> Option<&mut Expr> {
        let Expr::Function(function) = &mut self.syntax else { return None };
        let FunctionArguments::List(list) = &mut function.args else { return None };
        match list.args.first_mut()? {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        }
    }
}
