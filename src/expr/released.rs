//! The type that the first release gave an expression's field, which is DataFusion's.
//!
//! States, Postgres columns and Avro schemas were made for that type, so a field keeps it, whatever the type of the value
//! that is worked out. `tests/postgres/released_types.txt` holds DataFusion to it across upgrades.

use crate::data::{Fields, Type};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{
    DFSchema, Result, ScalarValue,
    tree_node::{Transformed, TransformedResult, TreeNode},
};
use datafusion_expr::{
    Expr, ExprSchemable, cast, lit,
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use std::sync::Arc;

/// `None` if that release refused the expression.
pub(super) fn released_type(expr: &Expr, input: &Fields, schema: &DFSchema) -> Option<Type> {
    // Arrow can't tell JSON from other text, so only a plain field of JSON kept its type.
    if let Expr::Column(column) = expr {
        return Some(input[input.index_of(&column.name).ok()?].ty.clone());
    }
    Type::holding(&released_arrow_type(expr, schema)?)
}

/// The Arrow type that an expression had in that release, which also tells the unit of a time.
pub(super) fn released_arrow_type(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    arrow_type(expr.clone(), schema).ok()
}

fn arrow_type(expr: Expr, schema: &DFSchema) -> Result<DataType> {
    let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    let coercer = ExprSimplifier::new(context.clone());
    let timed = expr.transform_up(|part| Ok(use_batch_time(part))).data()?;
    let coerced = coercer.coerce(timed, schema)?;
    let rewritten = coerced.transform_up(|part| rewrite(part, &context))?;
    if !rewritten.transformed {
        return rewritten.data.get_type(schema);
    }
    // A rewrite makes new nodes, whose arguments may need casts of their own.
    coercer.coerce(rewritten.data, schema)?.get_type(schema)
}

/// Gives a call that reads the clock the type of the batch's time.
fn use_batch_time(part: Expr) -> Transformed<Expr> {
    let Expr::ScalarFunction(call) = &part else { return Transformed::no(part) };
    let ty = match call.name() {
        "now" => Type::Timestamp.arrow(),
        "current_date" => DataType::Date32,
        "current_time" => DataType::Time64(TimeUnit::Microsecond),
        _ => return Transformed::no(part),
    };
    Transformed::yes(cast(lit(ScalarValue::Null), ty))
}

/// Some functions are rewritten into others, which may have another type.
fn rewrite(part: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(mut call) = part else { return Ok(Transformed::no(part)) };
    Ok(match call.func.simplify(std::mem::take(&mut call.args), context)? {
        ExprSimplifyResult::Simplified(simpler) => Transformed::yes(simpler),
        ExprSimplifyResult::Original(args) => {
            call.args = args;
            Transformed::no(Expr::ScalarFunction(call))
        }
    })
}
