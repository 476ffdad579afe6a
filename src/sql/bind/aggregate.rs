//! `GROUP BY`, and the calls of aggregates.

use super::{
    rewrite::{has_part, rewrite},
    scope::{Names, Scope, ungrouped},
};
use crate::{
    base::{Result, excerpt},
    data::{Field, Type},
    expr::direction,
    sql::{
        calls::{AggregateFunction, Call, SortKey},
        parse::plain_name,
        planner::Planner,
        relation::{Aggregate, Relation, add_new},
        scalar::{boolean, case, reference, referenced},
    },
};
use datafusion_sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    OrderByExpr,
};

/// The places of the mean of ints or decimals.
const MEAN_PLACES: u8 = 18;

/// False sorts before true, so `bool_and` is the least of its values.
const FUNCTIONS: [(&str, AggregateFunction); 16] = [
    ("count", AggregateFunction::Count),
    ("sum", AggregateFunction::Sum),
    ("avg", AggregateFunction::Avg),
    ("min", AggregateFunction::Min),
    ("max", AggregateFunction::Max),
    ("bool_and", AggregateFunction::Min),
    ("every", AggregateFunction::Min),
    ("bool_or", AggregateFunction::Max),
    ("variance", AggregateFunction::VarSamp),
    ("var_samp", AggregateFunction::VarSamp),
    ("var_pop", AggregateFunction::VarPop),
    ("stddev", AggregateFunction::StddevSamp),
    ("stddev_samp", AggregateFunction::StddevSamp),
    ("stddev_pop", AggregateFunction::StddevPop),
    ("array_agg", AggregateFunction::ArrayAgg),
    ("string_agg", AggregateFunction::StringAgg),
];

/// The aggregates that steps or Postgres have and views lack, each with the nearest way.
const OTHERS: [(&str, &str); 12] = [
    ("json_agg", "Use array_agg, which a sink writes as a JSON array"),
    ("jsonb_agg", "Use array_agg, which a sink writes as a JSON array"),
    ("approx_distinct", "A sketch can't forget a row. Write count(DISTINCT …)"),
    ("approx_count_distinct", "A sketch can't forget a row. Write count(DISTINCT …)"),
    ("approx_percentile", "A sketch can't forget a row. Use it in a `persistent_aggregate` step"),
    ("median", "Use approx_percentile in a `persistent_aggregate` step"),
    ("percentile_cont", "Use approx_percentile in a `persistent_aggregate` step"),
    ("percentile_disc", "Use approx_percentile in a `persistent_aggregate` step"),
    ("first_value", "Give it an OVER, or use DISTINCT ON with ORDER BY"),
    ("last_value", "Give it an OVER, or use DISTINCT ON with ORDER BY"),
    ("any_value", "Use min"),
    ("mode", "Count each value, and take the first with DISTINCT ON"),
];

pub(super) fn is_aggregate(part: &Expr) -> bool {
    matches!(part, Expr::Function(call) if call.over.is_none() && names_aggregate(&plain_name(&call.name)))
}

pub(super) fn names_aggregate(name: &str) -> bool {
    let mut known = FUNCTIONS.iter().map(|(name, _)| name).chain(OTHERS.iter().map(|(name, _)| name));
    known.any(|known| *known == name)
}

/// The parts of a call, as it is written.
pub(super) struct WrittenCall<'a> {
    /// `*` has none.
    pub arguments: Vec<&'a Expr>,
    pub is_distinct: bool,
    pub order: &'a [OrderByExpr],
}

impl<'a> WrittenCall<'a> {
    pub fn of(call: &'a Function) -> Option<Self> {
        let FunctionArguments::List(list) = &call.args else { return None };
        if !call.within_group.is_empty() || call.null_treatment.is_some() || list.args.is_empty() {
            return None;
        }
        let order = match &list.clauses[..] {
            [] => &[][..],
            [FunctionArgumentClause::OrderBy(order)] => order,
            _ => return None,
        };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let mut arguments = Vec::new();
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if list.args.len() == 1 && !is_distinct => {}
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => arguments.push(argument),
                _ => return None,
            }
        }
        Some(Self { arguments, is_distinct, order })
    }
}

impl Planner<'_> {
    /// Groups the rows, if the query asks for that in any way, and gives the columns that are grouped by.
    ///
    /// In each of `expressions`, the keys and the aggregates give way to their columns.
    pub(super) fn group(
        &mut self,
        relation: &mut Relation,
        written_keys: Vec<Expr>,
        mut expressions: Vec<&mut Expr>,
        has_having: bool,
        scope: &Scope,
        names: Names<'_>,
    ) -> Result<Option<Vec<Field>>> {
        if written_keys.is_empty() && !has_having && !expressions.iter().any(|value| has_part(value, is_aggregate)) {
            return Ok(None);
        }
        let input_columns = relation.columns();
        let mut keys = Vec::new();
        let mut known = Vec::new();
        for written in written_keys {
            let column = self.argument(relation, written.clone(), "key", names)?;
            add_new(&mut keys, [&column]);
            known.push((written, column));
        }
        let stated_keys = keys.len();
        let mut calls = Vec::new();
        for value in &mut expressions {
            rewrite(value, |part| {
                if let Some((_, column)) = known.iter().find(|(written, _)| written == part) {
                    return Ok(Some(reference(column)));
                }
                if let Some(column) = input_columns.iter().find(|column| referenced(part) == Some(&column.name)) {
                    self.check_dependent(column, &keys, scope, part)?;
                    add_new(&mut keys, [column]);
                } else if is_aggregate(part) {
                    let call = self.call(relation, part, &input_columns, names)?;
                    let output = reference(&call.output);
                    known.push((part.clone(), call.output.clone()));
                    calls.push(call);
                    return Ok(Some(output));
                }
                Ok(None)
            })?;
        }
        relation.wrap(|input| {
            if keys.is_empty() {
                return input.total(calls);
            }
            let dependent_keys = keys.len() - stated_keys;
            Relation::Aggregate(Box::new(Aggregate {
                keys: keys.clone(),
                dependent_keys,
                ..Aggregate::new(input, calls, None)
            }))
        });
        Ok(Some(keys))
    }

    /// A column that is not grouped by has one value in a group only if its table's key is grouped by.
    fn check_dependent(&self, column: &Field, keys: &[Field], scope: &Scope, place: &Expr) -> Result<()> {
        let mut name = &column.name;
        for table in &scope.tables {
            let Some(named) = table.columns.iter().find(|named| named.column == *column) else { continue };
            if !keys.is_empty() && table.key.as_ref().is_some_and(|key| key.iter().all(|part| keys.contains(part))) {
                return Ok(());
            }
            name = &named.name;
        }
        Err(self.sql.refuse(place, ungrouped(name)))
    }

    pub(super) fn argument(
        &mut self,
        relation: &mut Relation,
        mut value: Expr,
        hint: &str,
        names: Names<'_>,
    ) -> Result<Field> {
        self.join_subqueries(relation, &mut value, names)?;
        self.compute(relation, value, hint)
    }

    /// Adds the columns that one call reads.
    pub(super) fn call(
        &mut self,
        relation: &mut Relation,
        part: &Expr,
        input: &[Field],
        names: Names<'_>,
    ) -> Result<Call> {
        let Expr::Function(syntax) = part else { unreachable!("an aggregate is a call") };
        let name = plain_name(&syntax.name);
        let (function, written) = self.check_aggregate(syntax, &name, input, part)?;
        let mut filter = None;
        if let Some(condition) = &syntax.filter {
            let mut condition = (**condition).clone();
            self.join_subqueries(relation, &mut condition, names)?;
            filter = Some(self.as_column(relation, self.condition(condition)?, &Type::Bool, "filter"));
        }
        // The rows that the filter leaves out must not fail.
        let mut guarded = |value: &Expr| {
            let value =
                filter.as_ref().map_or(value.clone(), |filter| case([(reference(filter), value.clone())], None));
            self.argument(relation, value, "value", names)
        };
        let value = match written.arguments.first() {
            Some(value) => Some(guarded(value)?),
            None if filter.is_some() => Some(guarded(&boolean(true))?),
            None => None,
        };
        let separator = written.arguments.get(1).map(|separator| guarded(separator)).transpose()?;
        let mut order = Vec::new();
        if function.makes_list() {
            for item in written.order {
                order.push(SortKey { column: guarded(&item.expr)?, direction: direction(item) });
            }
        }

        let types: Vec<&Type> = value.iter().chain(&separator).map(|column| &column.ty).collect();
        let Some(ty) = result_type(function, &name, &types) else {
            let types: Vec<String> = types.iter().map(ToString::to_string).collect();
            return Err(self.sql.refuse(part, format!("{name} does not take {}. Cast the value", types.join(" and "))));
        };
        let is_extreme = matches!(function, AggregateFunction::Min | AggregateFunction::Max);
        let argument = value.as_ref().map_or("*", |value| &value.name);
        let output = self.column(&format!("{name}({argument})"), ty);
        self.note_local_time(&output, value.as_ref().is_some_and(|value| self.is_local_time(value)));
        Ok(Call {
            is_distinct: written.is_distinct && !is_extreme,
            separator,
            filter: if function == AggregateFunction::ArrayAgg { filter } else { None },
            order,
            ..Call::new(function, value, output)
        })
    }

    fn check_aggregate<'c>(
        &self,
        syntax: &'c Function,
        name: &str,
        input: &[Field],
        part: &Expr,
    ) -> Result<(AggregateFunction, WrittenCall<'c>)> {
        if let Some((_, cure)) = OTHERS.iter().find(|(other, _)| *other == name) {
            return Err(self.sql.refuse(part, format!("a {} has no {name}. {cure}", self.sql.purpose)));
        }
        let &(_, function) = FUNCTIONS.iter().find(|(known, _)| *known == name).expect("it is an aggregate");
        let (counts, form) = match function {
            AggregateFunction::Count => (0..=1, "VALUE"),
            AggregateFunction::StringAgg => (2..=2, "VALUE, SEPARATOR"),
            _ => (1..=1, "VALUE"),
        };
        let Some(written) = WrittenCall::of(syntax).filter(|call| counts.contains(&call.arguments.len())) else {
            let message = format!("{} is no call of {name}. Write {name}({form})", excerpt(part.to_string()));
            return Err(self.sql.refuse(part, message));
        };
        self.check_order(written.order)?;
        if written.is_distinct && written.order.iter().any(|item| !written.arguments.contains(&&item.expr)) {
            return Err(self.sql.refuse(part, "with DISTINCT, an aggregate is ordered only by its own value"));
        }
        let read = self.columns_of(part);
        if !read.is_empty() && !read.iter().any(|column| input.contains(column)) {
            let message = format!("this {name} reads only the columns of an outer query. Work it out there");
            return Err(self.sql.refuse(part, message));
        }
        Ok((function, written))
    }
}

/// Postgres's, where an int is a `bigint`. `None` if the function does not take these types.
fn result_type(function: AggregateFunction, name: &str, arguments: &[&Type]) -> Option<Type> {
    use AggregateFunction as F;
    Some(match (function, arguments) {
        (F::Count, _) => Type::Int,
        (F::Min | F::Max, [ty]) if matches!(name, "min" | "max") || **ty == Type::Bool => (*ty).clone(),
        (F::Sum | F::Avg, [Type::Float]) => Type::Float,
        (F::Sum, [Type::Int]) => Type::Decimal(Type::MAX_DIGITS, 0),
        (F::Sum, [Type::Decimal(_, scale)]) => Type::Decimal(Type::MAX_DIGITS, *scale),
        (F::Avg, [Type::Int]) => Type::Decimal(Type::MAX_DIGITS, MEAN_PLACES),
        (F::Avg, [Type::Decimal(_, scale)]) => Type::Decimal(Type::MAX_DIGITS, MEAN_PLACES.max(*scale)),
        (F::VarSamp | F::VarPop | F::StddevSamp | F::StddevPop, [Type::Int | Type::Decimal(..) | Type::Float]) => {
            Type::Float
        }
        (F::ArrayAgg, [ty]) => Type::List(Box::new((*ty).clone())),
        (F::StringAgg, [Type::String, Type::String]) => Type::String,
        _ => return None,
    })
}
