//! The aggregates that a step is given, in SQL or in Rust, and how they are fitted to its fields.

use super::aggregation::{AggregateField, Aggregation, Argument, RowsUsed};
use crate::{
    aggregate::{Aggregate, Aggregator, Call, CombinerAggregator, Keeps, Kind, ReducerAggregator, UsersAggregate},
    base::{Error, Result, unknown_name},
    data::{Field, Fields, Type},
    expr::{AggregateCall, Expression, Scope, Sql},
    logical::Context,
    topology::{owned, owned_fields},
};

/// One aggregate of a step. A pair such as `("total", "sum(amount)")` converts into one.
///
/// Several in one step are Trident's chained aggregators.
#[derive(Clone)]
pub struct Agg(Given);

#[derive(Clone)]
enum Given {
    Sql { name: String, call: String },
    Rust { inputs: Vec<String>, aggregate: UsersAggregate, outputs: Vec<(String, Type)> },
}

impl<N: Into<String>, C: Into<String>> From<(N, C)> for Agg {
    fn from((name, call): (N, C)) -> Self {
        Self(Given::Sql { name: name.into(), call: call.into() })
    }
}

impl Agg {
    /// A combiner over some fields, and the name and type of its result.
    pub fn combiner(inputs: &[&str], combiner: impl CombinerAggregator, output: (&str, Type)) -> Self {
        Self::rust(inputs, crate::aggregate::combiner(combiner), &[output])
    }

    /// A reducer over some fields, and the name and type of its result.
    pub fn reducer(inputs: &[&str], reducer: impl ReducerAggregator, output: (&str, Type)) -> Self {
        Self::rust(inputs, crate::aggregate::reducer(reducer), &[output])
    }

    /// A general aggregator over some fields, and the fields of the rows that it emits.
    pub fn general(inputs: &[&str], aggregator: impl Aggregator, outputs: &[(&str, Type)]) -> Self {
        Self::rust(inputs, crate::aggregate::general(aggregator), outputs)
    }

    fn rust(inputs: &[&str], aggregate: UsersAggregate, outputs: &[(&str, Type)]) -> Self {
        Self(Given::Rust { inputs: owned(inputs), aggregate, outputs: owned_fields(outputs) })
    }

    fn describe(&self) -> String {
        match &self.0 {
            Given::Sql { name, call } => format!("{name} = {call}"),
            Given::Rust { inputs, outputs, .. } => {
                let names: Vec<&str> = outputs.iter().map(|(name, _)| name.as_str()).collect();
                format!("{} = a Rust aggregator of [{}]", names.join(", "), inputs.join(", "))
            }
        }
    }

    fn bind(&self, context: &Context<'_>) -> Result<AggregateField> {
        match &self.0 {
            Given::Sql { name, call } => bind_sql(name, call, context).map_err(|error| error.about(call)),
            Given::Rust { inputs, aggregate, outputs } => {
                let outputs = Fields::declared(outputs.clone())?;
                if outputs.is_empty() {
                    return Err(Error::invalid("an aggregator needs at least one field for its result"));
                }
                let (fields, columns) = context.fields().select(inputs)?;
                let aggregate = aggregate(&fields, &outputs);
                // Format 1's manifest holds this text, so it must never be reworded.
                let call = format!("a Rust aggregator of [{fields}]");
                Ok(AggregateField {
                    uses: RowsUsed::Each,
                    goes_by_arrival: aggregate.kind != Kind::Combiner,
                    names: outputs.names().map(str::to_owned).collect(),
                    meant_call: call.clone(),
                    call,
                    uncast: None,
                    wider_call: None,
                    arguments: columns.into_iter().map(Argument::Column).collect(),
                    filter: None,
                    aggregate,
                })
            }
        }
    }
}

/// What a user says of an aggregating step: its key and its aggregates.
pub(crate) struct GroupedAggs {
    key: Vec<String>,
    aggregates: Vec<Agg>,
}

impl GroupedAggs {
    pub fn new(key: &[String], aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        Self { key: key.to_vec(), aggregates: aggregates.into_iter().map(Into::into).collect() }
    }

    /// Fits them to the step's input.
    pub fn bind(&self, context: &Context<'_>) -> Result<Aggregation> {
        let members = self.aggregates.iter().map(|aggregate| aggregate.bind(context)).collect::<Result<Vec<_>>>()?;
        if members.is_empty() {
            return Err(Error::invalid("it needs at least one field, such as `count: count(*)`"));
        }
        if context.may_lack_fields() && context.fields().select(&self.key).is_err() {
            return Aggregation::new(context.fields(), &[], members);
        }
        Aggregation::new(context.fields(), &self.key, members)
    }

    /// For `tine validate --plan`.
    pub fn describe(&self) -> String {
        let aggregates: Vec<String> = self.aggregates.iter().map(Agg::describe).collect();
        if self.key.is_empty() {
            return aggregates.join(", ");
        }
        format!("{} by [{}]", aggregates.join(", "), self.key.join(", "))
    }
}

/// Whether the cast that makes `cast` of the arguments of `uncast` rounds no value.
fn keeps_all_places(uncast: &AggregateCall, cast: &[Expression], scope: &Scope) -> bool {
    let places = |value: &Expression| match value.ty {
        Type::Int => Some(0),
        Type::Decimal(_, scale) => Some(scale),
        _ => None,
    };
    let before = uncast.arguments.first().and_then(|value| places(&Expression::new(value, scope).ok()?));
    before.zip(cast.first().and_then(places)).is_some_and(|(before, after)| before <= after)
}

fn bind_sql(name: &str, text: &str, context: &Context<'_>) -> Result<AggregateField> {
    let scope = context.scope();
    let sql = Sql::parse(text, &scope.fields)?;
    let call = sql.aggregate_call()?;
    let registered = &context.vocabulary.aggregators;
    let (aggregate, arguments) = if let Some((make, ty)) = registered.get(&call.function) {
        bind_registered(&call, make, Field::new(name, ty.clone()), &scope)?
    } else if Aggregate::NAMES.contains(&&*call.function) {
        bind_builtin(&call, &scope)?
    } else if scope.functions.has(&call.function) {
        return Err(sql.not_an_aggregate());
    } else {
        let known = Aggregate::NAMES.into_iter().chain(registered.keys().map(String::as_str));
        return Err(Error::invalid(unknown_name("aggregate", &call.function, known)));
    };
    let filter = match &call.filter {
        Some(filter) => Some(Expression::new(filter, &scope)?),
        None => None,
    };
    if filter.as_ref().is_some_and(|filter| filter.ty != Type::Bool) {
        return Err(Error::invalid("its FILTER must be true or false"));
    }
    let is_sum_of_ints = aggregate.keeps == Keeps::Total && aggregate.outputs == [Type::Int];
    let keeps_order = matches!(&*call.function, "first_value" | "last_value" | "array_agg");
    let uncast = sql.uncast();
    let same_call = uncast.as_ref().filter(|uncast| keeps_all_places(uncast, &arguments, &scope)).unwrap_or(&call);
    Ok(AggregateField {
        meant_call: same_call.canonical.clone(),
        uses: rows_used(&call),
        goes_by_arrival: keeps_order && call.order.is_empty(),
        names: vec![name.to_owned()],
        call: call.canonical,
        uncast: uncast.map(|call| call.canonical),
        wider_call: if is_sum_of_ints { sql.widest_call() } else { None },
        arguments: arguments.into_iter().map(Argument::Computed).collect(),
        filter,
        aggregate,
    })
}

fn rows_used(call: &AggregateCall) -> RowsUsed {
    match &*call.function {
        "last_value" => RowsUsed::Last,
        "min" | "max" | "first_value" => RowsUsed::Extreme,
        function if call.is_distinct || function == "approx_distinct" => RowsUsed::EachValue,
        _ => RowsUsed::Each,
    }
}

fn plan_all(arguments: &[Sql], scope: &Scope) -> Result<Vec<Expression>> {
    arguments.iter().map(|argument| Expression::new(argument, scope)).collect()
}

fn bind_registered(
    call: &AggregateCall,
    make: &UsersAggregate,
    output: Field,
    scope: &Scope,
) -> Result<(Aggregate, Vec<Expression>)> {
    let arguments = plan_all(&call.arguments, scope)?;
    if call.is_distinct || !call.order.is_empty() {
        return Err(Error::invalid("a registered aggregator takes neither DISTINCT nor ORDER BY"));
    }
    let inputs = Fields::unnamed(arguments.iter().map(|argument| argument.ty.clone()));
    Ok((make(&inputs, &Fields::new([output])?), arguments))
}

/// Gives the aggregate, and its arguments: the value unless that is `*`, and then those of its `ORDER BY`.
fn bind_builtin(call: &AggregateCall, scope: &Scope) -> Result<(Aggregate, Vec<Expression>)> {
    // A percentile's fraction is a constant of the call, and no argument of each row.
    let (values, fraction) = match &call.arguments[..] {
        [value, _] if call.function == "approx_percentile" => (std::slice::from_ref(value), call.last_number),
        all => (all, None),
    };
    let mut arguments = plan_all(values, scope)?;
    if arguments.len() > 1 {
        return Err(Error::invalid(format!("{} takes one value", call.function)));
    }
    let value = arguments.first().map(|value| value.ty.clone());
    let mut order = Vec::new();
    for (sql, direction) in &call.order {
        let sorter = Expression::new(sql, scope)?;
        order.push((sorter.ty.clone(), *direction));
        arguments.push(sorter);
    }
    let builtin = Call { name: &call.function, value, is_distinct: call.is_distinct, fraction, order };
    Ok((Aggregate::builtin(&builtin)?, arguments))
}
