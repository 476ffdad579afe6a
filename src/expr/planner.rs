//! From SQL syntax to a physical expression that fails on overflow and knows the batch's time.
//!
//! DataFusion's constant folding wraps on overflow, so only its type coercion is used.

use super::{
    Expression, explain,
    functions::Functions,
    parse::{Scope, Sql},
};
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::{Fields, Type},
};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion_common::{
    Column, DFSchema, DataFusionError, SchemaError,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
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

pub(super) fn plan(sql: &Sql, Scope { fields: input, functions }: &Scope) -> Result<Expression> {
    check_names(sql, input, functions)?;
    let refuse = |error: DataFusionError| match error.find_root() {
        DataFusionError::SchemaError(cause, _) if let SchemaError::FieldNotFound { field, .. } = &**cause => {
            sql.blame(&field.name, input.unknown(&field.name))
        }
        _ => Error::invalid(format!("{} does not fit its fields: {}", excerpt(&sql.text), explain(&error)))
            .about(&sql.text),
    };
    let (logical, schema) = logical(sql, input, functions).map_err(refuse)?;
    check_constants(&logical).map_err(|error| {
        Error::invalid(format!("{} fails whatever the row: {}", excerpt(&sql.text), explain(&error))).about(&sql.text)
    })?;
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
fn check_names(sql: &Sql, input: &Fields, functions: &Functions) -> Result<()> {
    let found = ast::visit_expressions(&sql.syntax, |part| match part {
        ast::Expr::Function(function) => {
            let name = function.name.to_string();
            let cure = match name.to_lowercase().as_str() {
                known if functions.get_function_meta(known).is_some() => return ControlFlow::Continue(()),
                "unnest" => "It must be the whole expression of a field of `each` or `flat_map`".to_owned(),
                "random" | "rand" | "uuid" => "A replay must give the same rows, so there is none".to_owned(),
                "count" | "sum" | "min" | "max" | "avg" => {
                    "An aggregate is a whole field of a step that aggregates".to_owned()
                }
                _ if function.args == ast::FunctionArguments::None => {
                    return ControlFlow::Break(sql.blame(&name, input.unknown(&name)));
                }
                _ => suggest(&name, functions.udf_names()),
            };
            ControlFlow::Break(sql.blame(&name, format!("unknown function {}. {cure}", excerpt(&name))))
        }
        ast::Expr::Identifier(name) if name.quote_style.is_some() && input.index_of(&name.value).is_err() => {
            ControlFlow::Break(
                sql.blame(&name.value, format!("{} (for text, use single quotes)", input.unknown(&name.value))),
            )
        }
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
            ControlFlow::Break(sql.blame("", "an expression has no subqueries. Use a `state_query` step".to_owned()))
        }
        ast::Expr::BinaryOp { left, op, right } => match trap(left, op, right, input) {
            Some(cure) => ControlFlow::Break(
                sql.blame("", format!("{} does not do what it seems to. {cure}", excerpt(part.to_string()))),
            ),
            None => ControlFlow::Continue(()),
        },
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

/// The cure for an operation that SQL would accept, and silently take another way than most people mean it.
fn trap(left: &ast::Expr, operator: &ast::BinaryOperator, right: &ast::Expr, input: &Fields) -> Option<&'static str> {
    use ast::BinaryOperator::{BitwiseXor, Eq, Gt, GtEq, Lt, LtEq, NotEq, PGOverlap};
    let literal =
        |part: &ast::Expr| if let ast::Expr::Value(literal) = part { Some(literal.value.clone()) } else { None };
    let is_number = |part: &ast::Expr| match part {
        ast::Expr::Identifier(name) => {
            input.iter().any(|field| field.name == name.value && matches!(field.ty, Type::Int | Type::Decimal(..)))
        }
        _ => false,
    };
    let is_quoted_number =
        |part| matches!(literal(part), Some(ast::Value::SingleQuotedString(text)) if text.parse::<f64>().is_ok());
    match operator {
        PGOverlap => Some("Write AND"),
        BitwiseXor => Some("For a power, write power(a, b). For an exclusive or of bits, write (a | b) - (a & b)"),
        Eq | NotEq if [left, right].map(literal).contains(&Some(ast::Value::Null)) => {
            Some("Write IS NULL or IS NOT NULL")
        }
        Eq | NotEq | Lt | LtEq | Gt | GtEq
            if (is_number(left) && is_quoted_number(right)) || (is_number(right) && is_quoted_number(left)) =>
        {
            Some("Write the number without quotes")
        }
        _ => None,
    }
}

/// A text that can't be cast fails whatever the row, so it is the topology's fault.
fn check_constants(logical: &Expr) -> Planned<()> {
    let check = |part: &Expr| {
        if let Expr::Cast(cast) = part
            && let Expr::Literal(text, _) = &*cast.expr
        {
            text.cast_to(cast.field.data_type())?;
        }
        Ok(TreeNodeRecursion::Continue)
    };
    logical.apply(check).map(drop)
}

fn logical(sql: &Sql, input: &Fields, functions: &Functions) -> Planned<(Expr, DFSchema)> {
    let mut fields: Vec<_> = input.iter().map(|field| Field::new(&field.name, field.ty.arrow(), true)).collect();
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false);
    let schema = DFSchema::try_from(Schema::new(fields.clone()))?;
    let planner = SqlToRel::new_with_options(functions, options);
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
