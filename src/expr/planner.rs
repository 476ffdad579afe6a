//! From SQL syntax to a physical expression that fails on overflow and knows the batch's time.
//!
//! DataFusion's constant folding wraps on overflow, so only its type coercion is used.

use super::{
    checks::check_syntax,
    errors::explain,
    functions::Functions,
    parse::{Scope, Sql},
};
use crate::{
    base::{Error, Result, excerpt},
    data::{Fields, Type},
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion_common::{
    Column, DFSchema, DataFusionError, SchemaError,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{
    Expr, ExprSchemable, cast,
    execution_props::ExecutionProps,
    lit,
    physical_planning_context::PhysicalPlanningContext,
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr, expressions::BinaryExpr};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use std::sync::Arc;

/// The name of the hidden column that has the batch's time. No field can have this name.
const NOW: &str = "\0now";

type DataFusionResult<T> = Result<T, DataFusionError>;

/// What planning makes of an expression.
pub(super) struct Plan {
    pub ty: Type,
    pub physical: Arc<dyn PhysicalExpr>,
    /// The input's fields, then the batch's time if the expression asks for it.
    pub schema: SchemaRef,
}

pub(super) fn plan(sql: &Sql, scope: &Scope) -> Result<Plan> {
    let input = &scope.fields;
    check_syntax(sql, input, &scope.functions)?;
    let refuse = |error| misfit(sql, input, error);
    let (logical, schema) = logical(sql, input, &scope.functions).map_err(refuse)?;
    if let Err(error) = check_constants(&logical) {
        let message = format!("{} fails whatever the row: {}", excerpt(&sql.text), explain(&error));
        return Err(sql.blame(message).caused_by(error));
    }
    let physical = physical(&logical, &schema).map_err(refuse)?;
    let arrow = physical.data_type(schema.as_arrow()).map_err(refuse)?;
    let ty = result_type(sql, input, &logical, &arrow)?;
    Ok(Plan { ty, physical, schema: schema.inner().clone() })
}

/// The error for an expression that DataFusion can't plan over these fields.
fn misfit(sql: &Sql, input: &Fields, error: DataFusionError) -> Error {
    let refusal = if let DataFusionError::SchemaError(cause, _) = error.find_root()
        && let SchemaError::FieldNotFound { field, .. } = &**cause
    {
        sql.blame_word(&field.name, input.unknown(&field.name))
    } else {
        sql.blame(format!("{} does not fit its fields: {}", excerpt(&sql.text), explain(&error)))
    };
    refusal.caused_by(error)
}

/// Tine's type for an expression whose Arrow type is `arrow`.
fn result_type(sql: &Sql, input: &Fields, logical: &Expr, arrow: &DataType) -> Result<Type> {
    // Arrow can't tell JSON from other text, so a plain field keeps its own type.
    if let Expr::Column(column) = logical
        && column.name != NOW
    {
        let index = input.index_of(&column.name)?;
        return Ok(input[index].ty.clone());
    }
    Type::holding(arrow).ok_or_else(|| {
        let cure = "Cast it, or for a span of time subtract two to_unixtime(…)";
        sql.blame(format!("{} gives {arrow}, which a field can't hold. {cure}", excerpt(&sql.text)))
    })
}

/// A text that can't be cast fails whatever the row, so it is the topology's fault.
fn check_constants(logical: &Expr) -> DataFusionResult<()> {
    logical.apply(|part| {
        if let Expr::Cast(cast) = part
            && let Expr::Literal(text, _) = &*cast.expr
        {
            text.cast_to(cast.field.data_type())?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// DataFusion's logical expression with its types coerced, and the schema that it is over.
fn logical(sql: &Sql, input: &Fields, functions: &Functions) -> DataFusionResult<(Expr, DFSchema)> {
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
    let coerced = coercer.coerce(timed.data, &schema)?;
    let lowered = coerced.transform_up(|part| lower(part, &context)).data()?;
    // Lowering makes new nodes, whose arguments may need casts of their own.
    let expr = coercer.coerce(lowered, &schema)?;
    Ok((expr, schema))
}

/// Replaces a call that would read the machine's clock with the batch's time.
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

/// Rewrites a node that DataFusion would run wrongly, or could not run at all.
fn lower(part: Expr, context: &SimplifyContext) -> DataFusionResult<Transformed<Expr>> {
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

/// The expression in the form that runs, with each operator told to fail on an overflow.
fn physical(logical: &Expr, schema: &DFSchema) -> DataFusionResult<Arc<dyn PhysicalExpr>> {
    let physical = create_physical_expr(logical, schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
    let checked = physical.transform_up(|part| {
        Ok(match part.downcast_ref::<BinaryExpr>() {
            Some(binary) => Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true))),
            None => Transformed::no(part),
        })
    });
    checked.data()
}
