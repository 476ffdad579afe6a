//! Resolves the names in an expression, and checks it.

use super::{aggregate::is_aggregate, rewrite::rewrite, scope::Names};
use crate::{
    base::{Result, excerpt},
    data::{Field, Type},
    logical::{Doubt, DoubtKind},
    sql::{
        parse::{WindowKind, plain_name},
        planner::Planner,
        relation::Relation,
        scalar::{Scalar, as_local_time, null, reference, referenced},
    },
};
use datafusion_sql::sqlparser::ast::{DataType, Expr, FunctionArguments};

/// The functions that give another value each time.
const CLOCKS: [&str; 7] =
    ["now", "current_timestamp", "current_date", "current_time", "localtimestamp", "localtime", "today"];

impl Planner<'_> {
    /// The expression with a column of the plan for each name. Its subqueries stay as they are.
    pub(super) fn resolve(&self, syntax: &Expr, names: Names<'_>) -> Result<Expr> {
        let mut resolved = syntax.clone();
        rewrite(&mut resolved, |part| {
            let column = match part {
                Expr::Identifier(name) => names.column(None, &name.value),
                Expr::CompoundIdentifier(path) => match &path[..] {
                    [table, name] => names.column(Some(&table.value), &name.value),
                    _ => Err(format!("{} has too many parts. Write TABLE.COLUMN", excerpt(part.to_string()))),
                },
                // The parser takes some bare words for calls, such as `user`.
                Expr::Function(call) if call.args == FunctionArguments::None => {
                    return Ok(names.column(None, &plain_name(&call.name)).ok().map(reference));
                }
                _ => return Ok(None),
            };
            let is_quoted = matches!(part, Expr::Identifier(name) if name.quote_style == Some('"'));
            match column {
                Ok(column) => Ok(Some(reference(column))),
                Err(cause) if is_quoted => Err(self
                    .sql
                    .refuse(part, cause)
                    .advise("Double quotes name a column, and a text takes single ones")),
                Err(cause) => Err(self.sql.refuse(part, cause)),
            }
        })?;
        Ok(resolved)
    }

    /// Checks an expression that is resolved, and has no subquery left. Gives its type too.
    pub(super) fn check(&self, mut syntax: Expr) -> Result<(Scalar, Type)> {
        rewrite(&mut syntax, |part| self.check_call(part).map(|()| None))?;
        self.type_parameters(&mut syntax);
        rewrite(&mut syntax, |part| self.check_cast(part).map(|()| None))?;
        if referenced(&syntax).is_none() {
            let local_times: Vec<Field> =
                self.columns_of(&syntax).into_iter().filter(|column| self.is_local_time(column)).collect();
            rewrite(&mut syntax, |part| {
                Ok(local_times.iter().find(|column| referenced(part) == Some(&column.name)).map(as_local_time))
            })?;
        }
        let scalar = self.scalar(syntax);
        let expression =
            self.compile(&scalar, None).map_err(|error| self.sql.refuse(&scalar.syntax, error.to_string()))?;
        // A step only warns of these. A view must not answer otherwise than Postgres.
        if let Some(doubt) =
            Doubt::of_expression("this", &expression).filter(|doubt| doubt.kind == DoubtKind::AmbiguousTime)
        {
            return Err(self.sql.refuse(&scalar.syntax, doubt.message));
        }
        assert!(!expression.reads_clock(), "{scalar} reads the clock by a name that is not among those refused");
        Ok((scalar, expression.ty))
    }

    /// Refuses the cast of a text to a list. That would give a list of the one text, where Postgres reads `{a,b}` as two.
    fn check_cast(&self, part: &Expr) -> Result<()> {
        if let Expr::Cast { expr, data_type: DataType::Array(_), .. } = part
            && **expr != null()
            && self.type_of(expr) == Some(Type::String)
        {
            let message = "a text is not read as a list. Write ARRAY['a', 'b'], or string_to_array(text, ',')";
            return Err(self.sql.refuse(part, message));
        }
        Ok(())
    }

    fn check_call(&self, part: &Expr) -> Result<()> {
        let Expr::Function(call) = part else { return Ok(()) };
        let name = plain_name(&call.name);
        let message = if call.over.is_some() {
            "a window function stands only in the list of a SELECT that has no unnest there. Put it in a subquery"
                .to_owned()
        } else if is_aggregate(part) {
            format!("the aggregate {name} can't stand here. Use HAVING, or put it in a subquery")
        } else if name == "unnest" {
            "unnest stands only in FROM, or once in the list of SELECT".to_owned()
        } else if WindowKind::named(&name).is_some() {
            format!(
                "{name} stands only in FROM, as in TUMBLE(payments, ts, INTERVAL '1 hour'). Then group by window_start"
            )
        } else if CLOCKS.contains(&name.as_str()) {
            format!(
                "{name} can't be kept up, since a view changes only with its input. Keep the time as a column, and \
                 compare it where you read the view"
            )
        } else if matches!(call.args, FunctionArguments::Subquery(_)) {
            format!("{name} takes no subquery. Write (SELECT array_agg(… ORDER BY …) FROM …)")
        } else if !self.functions.has(&name)
            && let Err(error) = self.compile(&self.scalar(part.clone()), None)
        {
            error.to_string()
        } else {
            return Ok(());
        };
        Err(self.sql.refuse(part, message))
    }

    /// As [`Self::check`], for an expression that must be true or false.
    pub(super) fn condition(&self, syntax: Expr) -> Result<Scalar> {
        let (scalar, ty) = self.check(self.as_truth(&syntax).unwrap_or(syntax))?;
        if ty != Type::Bool && scalar.syntax != null() {
            let message = format!("a condition must be true or false, and this is {ty}. Compare it with something");
            return Err(self.sql.refuse(&scalar.syntax, message));
        }
        Ok(scalar)
    }

    /// A column of the relation that has an expression's value. A new one is named after `hint`.
    pub(super) fn compute(&mut self, relation: &mut Relation, syntax: Expr, hint: &str) -> Result<Field> {
        let (scalar, ty) = self.check(syntax)?;
        Ok(self.as_column(relation, scalar, &ty, hint))
    }
}
