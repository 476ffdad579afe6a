//! From SQL syntax to a physical expression that fails on overflow and knows the batch's time.
//!
//! DataFusion's constant folding wraps on overflow, so only its type coercion is used.

use super::{Expression, Sql, explain, functions::CATALOG};
use crate::data::{Error, Fields, Result, Type, excerpt, suggest};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion_common::{
    Column, DFSchema, DataFusionError, SchemaError,
    tree_node::{Transformed, TransformedResult, TreeNode},
};
use datafusion_expr::{
    Expr, ExprSchemable, cast,
    execution_props::ExecutionProps,
    lit,
    physical_planning_context::PhysicalPlanningContext,
    planner::ContextProvider,
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr, expressions::BinaryExpr};
use datafusion_sql::{
    planner::{ParserOptions, PlannerContext, SqlToRel},
    sqlparser::ast,
};
use std::{ops::ControlFlow, sync::Arc};

/// The hidden column of the batch's time.
const NOW: &str = "\0now";

type Planned<T> = Result<T, DataFusionError>;

pub(super) fn plan(sql: &Sql, input: &Fields) -> Result<Expression> {
    check_names(sql, input)?;
    let refuse = |error: DataFusionError| match error.find_root() {
        DataFusionError::SchemaError(cause, _) if let SchemaError::FieldNotFound { field, .. } = &**cause => {
            sql.blame(&field.name, input.unknown(&field.name))
        }
        _ => Error::invalid(format!("{} does not fit its fields: {}", excerpt(&sql.text), explain(&error)))
            .about(&sql.text),
    };
    let (logical, schema) = logical(sql, input).map_err(refuse)?;
    let physical = physical(&logical, &schema).map_err(refuse)?;
    let arrow = physical.data_type(schema.as_arrow()).map_err(refuse)?;
    let ty = match &logical {
        // Arrow can't tell JSON from other text.
        Expr::Column(column) if column.name != NOW => Some(input[input.index_of(&column.name)?].ty.clone()),
        _ => Type::holding(&arrow),
    };
    let ty = ty.ok_or_else(|| {
        let cure = "Cast it, or for a span of time subtract two to_unixtime(…)";
        Error::invalid(format!("{} gives {arrow}, which a field can't hold. {cure}", excerpt(&sql.text)))
            .about(&sql.text)
    })?;
    Ok(Expression { ty, input: input.clone(), physical, schema: schema.inner().clone() })
}

/// The mistakes that deserve a better message than DataFusion's.
fn check_names(sql: &Sql, input: &Fields) -> Result<()> {
    let found = ast::visit_expressions(&sql.syntax, |part| match part {
        ast::Expr::Function(function) => {
            let name = function.name.to_string();
            let cure = match name.to_lowercase().as_str() {
                known if CATALOG.get_function_meta(known).is_some() => return ControlFlow::Continue(()),
                "unnest" => "It must be the whole expression of a field of `each`".to_owned(),
                "random" | "rand" | "uuid" => "A replay must give the same rows, so there is none".to_owned(),
                "count" | "sum" | "min" | "max" | "avg" => {
                    "An aggregate is a whole field of `persistent_aggregate`".to_owned()
                }
                _ if function.args == ast::FunctionArguments::None => {
                    return ControlFlow::Break(sql.blame(&name, input.unknown(&name)));
                }
                _ => suggest(&name, CATALOG.udf_names()),
            };
            ControlFlow::Break(sql.blame(&name, format!("unknown function {}. {cure}", excerpt(&name))))
        }
        ast::Expr::CompoundIdentifier(path) => {
            let cure = "Give the value a field of its own with `from`, or use json_get";
            ControlFlow::Break(
                sql.blame(&path[0].value, format!("unknown field {}. {cure}", excerpt(part.to_string()))),
            )
        }
        _ => ControlFlow::Continue(()),
    });
    found.break_value().map_or(Ok(()), Err)
}

fn logical(sql: &Sql, input: &Fields) -> Planned<(Expr, DFSchema)> {
    let mut fields: Vec<_> = input.iter().map(|field| Field::new(&field.name, field.ty.arrow(), true)).collect();
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false);
    let schema = DFSchema::try_from(Schema::new(fields.clone()))?;
    let planner = SqlToRel::new_with_options(&*CATALOG, options);
    let expr = planner.sql_to_expr(sql.syntax.clone(), &schema, &mut PlannerContext::new())?;

    let timed = expr.transform_up(|part| Ok(use_batch_time(part)))?;
    if timed.transformed {
        fields.push(Field::new(NOW, Type::Timestamp.arrow(), true));
    }
    let schema = DFSchema::try_from(Schema::new(fields))?;
    let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    let coercer = ExprSimplifier::new(context.clone());
    let expr = coercer.coerce(timed.data, &schema)?.transform_up(|part| lower(part, &context)).data()?;
    Ok((coercer.coerce(expr, &schema)?, schema))
}

fn use_batch_time(part: Expr) -> Transformed<Expr> {
    let now = || Expr::Column(Column::new_unqualified(NOW));
    match &part {
        Expr::ScalarFunction(call) if call.name() == "now" => Transformed::yes(now()),
        Expr::ScalarFunction(call) if call.name() == "current_date" => Transformed::yes(cast(now(), DataType::Date32)),
        Expr::ScalarFunction(call) if call.name() == "current_time" => {
            Transformed::yes(cast(now(), DataType::Time64(TimeUnit::Microsecond)))
        }
        _ => Transformed::no(part),
    }
}

fn lower(part: Expr, context: &SimplifyContext) -> Planned<Transformed<Expr>> {
    Ok(match part {
        // Negation wraps, and subtraction can be told not to.
        Expr::Negative(inner) if inner.get_type(context.schema())?.is_integer() => {
            Transformed::yes(lit(0_i64) - *inner)
        }
        // Some functions exist only as rewrites.
        Expr::ScalarFunction(mut call) => match call.func.simplify(std::mem::take(&mut call.args), context)? {
            ExprSimplifyResult::Simplified(simpler) => Transformed::yes(simpler),
            ExprSimplifyResult::Original(args) => {
                call.args = args;
                Transformed::no(Expr::ScalarFunction(call))
            }
        },
        other => Transformed::no(other),
    })
}

fn physical(logical: &Expr, schema: &DFSchema) -> Planned<Arc<dyn PhysicalExpr>> {
    let physical = create_physical_expr(logical, schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
    let checked = physical.transform_up(|part| {
        Ok(match part.downcast_ref::<BinaryExpr>() {
            Some(binary) => Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true))),
            None => Transformed::no(part),
        })
    });
    checked.data()
}
