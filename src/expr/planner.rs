//! From SQL syntax to a term of a field's type. DataFusion resolves the names, and Tine's rules give the meaning.

use super::{
    binder::{Binder, Numbers},
    checks::check_syntax,
    errors::explain,
    field::{FieldTypes, Loss, field_type, to_field},
    functions::Functions,
    hidden_calls::with_hidden_calls,
    parse::{Scope, Sql},
    released::released_type,
    rules::{JSON_FUNCTIONS, Mistake},
    term::{SqlType, Term},
    type_names::names_jsonb,
};
use crate::{
    base::{Error, Result, excerpt},
    data::{Fields, Type},
};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{DFSchema, DataFusionError, SchemaError, tree_node::TreeNode};
use datafusion_expr::Expr;
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use std::{cell::RefCell, collections::BTreeSet};

/// What planning makes of an expression.
pub(super) struct Plan {
    pub ty: Type,
    pub term: Term,
    /// The columns that the term reads. The batch's time is the column after the input's.
    pub columns: BTreeSet<usize>,
    pub loss: Option<Loss>,
    /// Its values are local times, which the field holds as if they were in UTC.
    pub is_local: bool,
}

/// Which type an expression's value gets.
#[derive(Clone, Copy)]
pub(super) enum Typing<'a> {
    /// That which the first release gave it, as far as the scope pins that.
    Released,
    Own,
    Given(&'a Type),
}

pub(super) fn plan(sql: &Sql, scope: &Scope, typing: Typing<'_>) -> Result<Plan> {
    let input = &scope.fields;
    check_syntax(sql, input, &scope.functions)?;
    let (logical, schema) = logical(sql, input, &scope.functions).map_err(|error| misfit(sql, input, error))?;
    let columns = RefCell::default();
    let numbers = if matches!(typing, Typing::Released) { Numbers::Released } else { Numbers::Postgres };
    let term = Binder::new(input, &schema, &scope.functions, numbers, &columns).bind(&logical);
    let term = term.map_err(|mistake| refusal(sql, mistake))?;
    let is_new = names_jsonb(&sql.syntax) || builds_json(&logical, &scope.functions);
    let field_types = if is_new { FieldTypes::Free } else { scope.field_types };
    let ty = match typing {
        Typing::Released => field_type(&term, released_type(&logical, input, &schema), field_types),
        Typing::Own => term.ty.field(),
        Typing::Given(ty) => Some(ty.clone()),
    };
    let Some(ty) = ty else { return Err(no_field_holds(sql, &term.ty)) };
    let is_local = *term.ty.innermost() == SqlType::Local;
    let (term, loss) = to_field(term, &ty).map_err(|mistake| refusal(sql, mistake))?;
    Ok(Plan { ty, term, columns: columns.into_inner(), loss, is_local })
}

/// The first release had no such function, so nothing can have stored the type of an expression that calls one.
fn builds_json(expr: &Expr, functions: &Functions) -> bool {
    let is_such_call = |part: &Expr| match part {
        Expr::ScalarFunction(call) => Ok(JSON_FUNCTIONS.contains(&call.name()) && !functions.is_users(&call.func)),
        _ => Ok(false),
    };
    expr.exists(is_such_call).unwrap_or(false)
}

/// The term of an expression of any type, if it is sound and reads neither a column nor the clock.
pub(super) fn constant_term(sql: &Sql, functions: &Functions) -> Option<Term> {
    let input = Fields::default();
    check_syntax(sql, &input, functions).ok()?;
    let (logical, schema) = logical(sql, &input, functions).ok()?;
    let columns = RefCell::default();
    let term = Binder::new(&input, &schema, functions, Numbers::Postgres, &columns).bind(&logical).ok()?;
    columns.into_inner().is_empty().then_some(term)
}

/// DataFusion's logical expression, and the schema that it is over.
fn logical(sql: &Sql, input: &Fields, functions: &Functions) -> Result<(Expr, DFSchema), DataFusionError> {
    let fields: Vec<_> = input.iter().map(|field| Field::new(&field.name, field.ty.arrow(), true)).collect();
    let schema = DFSchema::try_from(Schema::new(fields))?;
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false);
    let syntax = with_hidden_calls(&sql.syntax);
    let expr =
        SqlToRel::new_with_options(functions, options).sql_to_expr(syntax, &schema, &mut PlannerContext::new())?;
    Ok((expr, schema))
}

/// The error for an expression that DataFusion can't plan over these fields.
fn misfit(sql: &Sql, input: &Fields, error: DataFusionError) -> Error {
    let refusal = if let DataFusionError::SchemaError(cause, _) = error.find_root()
        && let SchemaError::FieldNotFound { field, .. } = &**cause
    {
        sql.blame_word(&field.name, input.unknown(&field.name))
    } else {
        refusal(sql, Mistake::Misfit(explain(&error)))
    };
    refusal.caused_by(error)
}

fn refusal(sql: &Sql, mistake: Mistake) -> Error {
    let text = excerpt(&sql.text);
    sql.blame(match mistake {
        Mistake::Misfit(cause) => format!("{text} does not fit its fields: {cause}"),
        Mistake::BadConstant(cause) => format!("{text} fails whatever the row: {cause}"),
    })
}

fn no_field_holds(sql: &Sql, ty: &SqlType) -> Error {
    let cure = match ty.innermost() {
        SqlType::Interval | SqlType::Span => "For its seconds, write extract(epoch FROM …)",
        SqlType::Foreign(DataType::Struct(_) | DataType::Map(..)) => "Make a field of each member, as with […]['name']",
        _ => "Cast it to text",
    };
    sql.blame(format!("{} is of the type {ty}, which a field can't hold. {cure}", excerpt(&sql.text)))
}
