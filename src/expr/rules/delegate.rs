//! Leaves one node of an expression to DataFusion. Its operands stay Tine's own terms, and get Tine's casts.

use super::{
    cast::{cast, coerce_to_arrow},
    mistake::{Bound, Mistake},
};
use crate::expr::term::{Call, SqlType, Term};
use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    compute::{CastOptions, cast_with_options},
    datatypes::{Field, FieldRef, Schema},
};
use datafusion_common::{Column, DFSchema, ScalarValue};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, binary_expr,
    execution_props::ExecutionProps,
    lit,
    physical_planning_context::PhysicalPlanningContext,
    type_coercion::{binary::BinaryTypeCoercer, functions::fields_with_udf},
};
use datafusion_physical_expr::create_physical_expr;
use std::sync::Arc;

/// Has DataFusion run the node that `build` makes of the operands, which must have just the types that it takes.
pub(crate) fn delegate(operands: Vec<Term>, build: impl FnOnce(Vec<Expr>) -> Expr) -> Bound {
    plan_node(operands, build, Author::DataFusion)
}

/// Whose code a node runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    DataFusion,
    /// A program's own function is never called while planning, since it may ask a server.
    User,
}

fn plan_node(operands: Vec<Term>, build: impl FnOnce(Vec<Expr>) -> Expr, author: Author) -> Bound {
    let mut variables = Vec::new();
    let mut fields = Vec::new();
    let mut children = Vec::new();
    for operand in operands {
        // Some functions need a literal, and many are faster with one.
        if let Some(constant) = operand.as_constant() {
            children.push(lit(constant.clone()));
            continue;
        }
        let name = fields.len().to_string();
        children.push(Expr::Column(Column::new_unqualified(&name)));
        fields.push(Field::new(name, operand.ty.arrow(), true));
        variables.push(operand);
    }
    let schema = Arc::new(Schema::new(fields));
    let context = PhysicalPlanningContext::default();
    let node =
        create_physical_expr(&build(children), &DFSchema::try_from(schema.clone())?, &ExecutionProps::new(), &context)?;
    let ty = SqlType::of_arrow(&node.data_type(&schema)?);
    let wanted = ty.arrow();
    let kernel = move |call: &Call<'_>| {
        let options = RecordBatchOptions::new().with_row_count(Some(call.rows));
        let batch = RecordBatch::try_new_with_options(schema.clone(), call.arguments.to_vec(), &options)?;
        let values = node.evaluate(&batch)?.into_array(call.rows)?;
        if *values.data_type() == wanted {
            return Ok(values);
        }
        Ok(cast_with_options(&values, &wanted, &CastOptions { safe: false, ..CastOptions::default() })?)
    };
    Ok(match author {
        Author::DataFusion => Term::call(ty, variables, kernel),
        Author::User => Term::opaque_call(ty, variables, kernel),
    })
}

/// A term as DataFusion may see it, which knows no decimal without a fixed scale.
fn with_fixed_scale(term: Term) -> Bound {
    let fixed = term.ty.fixed();
    cast(term, &fixed)
}

/// An operator, with the casts that DataFusion asks for.
pub(crate) fn delegate_operator(left: Term, operator: Operator, right: Term) -> Bound {
    let left = with_fixed_scale(left)?;
    let right = with_fixed_scale(right)?;
    let Ok((left_type, right_type)) =
        BinaryTypeCoercer::new(&left.ty.arrow(), &operator, &right.ty.arrow()).get_input_types()
    else {
        return Err(Mistake::Misfit(format!("there is no {} {operator} {}. Cast one of them", left.ty, right.ty)));
    };
    let operands = vec![coerce_to_arrow(left, &left_type)?, coerce_to_arrow(right, &right_type)?];
    delegate(operands, |children| binary_expr(children[0].clone(), operator, children[1].clone()))
}

/// A call of a function, with the casts that its signature asks for.
pub(crate) fn delegate_call(function: &Arc<ScalarUDF>, arguments: Vec<Term>, author: Author) -> Bound {
    let given: Vec<FieldRef> =
        arguments.iter().map(|argument| Arc::new(Field::new("", argument.ty.fixed().arrow(), true))).collect();
    let Ok(wanted) = fields_with_udf(&given, &**function) else {
        return Err(wrong_arguments(function, &arguments));
    };
    let mut operands = Vec::new();
    for (argument, wanted) in arguments.into_iter().zip(wanted) {
        operands.push(coerce_to_arrow(argument, wanted.data_type())?);
    }
    let function = function.clone();
    plan_node(operands, move |children| function.call(children), author)
}

/// The constant that `arrow_typeof` or its kin give. They describe DataFusion's field of an argument, and read no value.
pub(crate) fn describe_field(function: &ScalarUDF, arguments: &[Expr], schema: &DFSchema) -> Bound {
    let (_, return_field) = function.call(arguments.to_vec()).to_field(schema)?;
    let mut args = Vec::new();
    let mut arg_fields = Vec::new();
    for argument in arguments {
        let (_, field) = argument.to_field(schema)?;
        let null = ScalarValue::try_from(field.data_type())?;
        args.push(ColumnarValue::Scalar(argument.as_literal().cloned().unwrap_or(null)));
        arg_fields.push(field);
    }
    let call = ScalarFunctionArgs { args, arg_fields, number_rows: 1, return_field, config_options: Arc::default() };
    let description = ScalarValue::try_from_array(&function.invoke_with_args(call)?.into_array(1)?, 0)?;
    let ty = SqlType::of_arrow(&description.data_type());
    Ok(Term::constant(description, ty))
}

pub(super) fn wrong_arguments(function: &ScalarUDF, arguments: &[Term]) -> Mistake {
    let types: Vec<String> = arguments.iter().map(|argument| argument.ty.to_string()).collect();
    let mut message = format!("there is no {}({})", function.name(), types.join(", "));
    if let Some(documentation) = function.documentation() {
        let forms: Vec<&str> = documentation.syntax_example.lines().map(str::trim).collect();
        message += &format!(". It is written {}", forms.join(" or "));
    }
    Mistake::Misfit(message)
}
