//! The aggregates that a step is given, in SQL or in Rust.

use super::{stream::Tip, strings};
use crate::{
    aggregate::{self, Aggregate, Aggregator, Call, CombinerAggregator, Keeps, ReducerAggregator, UsersAggregate},
    base::{Error, Result, unknown_name},
    data::{Field, Fields, Type},
    expr::{Expression, Sql},
    operator::{Aggregation, Argument, Combine, Feed, Member, Prepare, Totals},
    runtime::{Routing, RowLimit, StateDef},
};
use std::{ops::Range, sync::Arc};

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
        Self::rust(inputs, aggregate::combiner(combiner), &[output])
    }

    /// A reducer over some fields, and the name and type of its result.
    pub fn reducer(inputs: &[&str], reducer: impl ReducerAggregator, output: (&str, Type)) -> Self {
        Self::rust(inputs, aggregate::reducer(reducer), &[output])
    }

    /// A general aggregator over some fields, and the fields of the rows that it emits.
    pub fn general(inputs: &[&str], aggregator: impl Aggregator, outputs: &[(&str, Type)]) -> Self {
        Self::rust(inputs, aggregate::general(aggregator), outputs)
    }

    fn rust(inputs: &[&str], aggregate: UsersAggregate, outputs: &[(&str, Type)]) -> Self {
        let outputs = outputs.iter().map(|(name, ty)| ((*name).to_owned(), ty.clone())).collect();
        Self(Given::Rust { inputs: strings(inputs.iter().copied()), aggregate, outputs })
    }

    fn member(self, tip: &Tip<'_>) -> Result<Member> {
        let (inputs, aggregate, outputs) = match self.0 {
            Given::Sql { name, call } => return sql_member(name, &call, tip).map_err(|error| error.about(&call)),
            Given::Rust { inputs, aggregate, outputs } => (inputs, aggregate, Fields::declared(outputs)?),
        };
        if outputs.is_empty() {
            return Err(Error::invalid("an aggregator needs at least one field for its result"));
        }
        let (fields, columns) = tip.fields().select(&inputs)?;
        Ok(Member {
            names: strings(outputs.names()),
            call: format!("a Rust aggregator of [{fields}]"),
            uncast: None,
            wider_call: None,
            arguments: columns.into_iter().map(Argument::Column).collect(),
            filter: None,
            aggregate: aggregate(&fields, &outputs),
        })
    }
}

fn sql_member(name: String, text: &str, tip: &Tip<'_>) -> Result<Member> {
    let scope = tip.scope();
    let sql = Sql::parse(text, &scope.fields)?;
    let mut call = sql.aggregate_call()?;
    let registered = tip.graph.registry.aggregators.get(&call.function);
    if registered.is_none() && !Aggregate::NAMES.contains(&&*call.function) {
        let known = Aggregate::NAMES.into_iter().chain(tip.graph.registry.aggregators.keys().map(String::as_str));
        return Err(Error::invalid(unknown_name("aggregate", &call.function, known)));
    }
    let fraction = (call.function == "approx_percentile" && call.arguments.len() == 2)
        .then(|| call.arguments.pop().and(call.last_number));
    let plan = |sql: &Sql| Expression::new(sql, &scope);
    let mut arguments = call.arguments.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let aggregate = match registered {
        Some(_) if call.is_distinct || !call.order.is_empty() => {
            return Err(Error::invalid("a registered aggregator takes neither DISTINCT nor ORDER BY"));
        }
        Some((make, ty)) => make(
            &Fields::unnamed(arguments.iter().map(|each| each.ty.clone())),
            &Fields::new([Field::new(&name, ty.clone())])?,
        ),
        None if arguments.len() > 1 => return Err(Error::invalid(format!("{} takes one value", call.function))),
        None => {
            let (value, mut order) = (arguments.first().map(|value| value.ty.clone()), Vec::new());
            for (sql, direction) in &call.order {
                arguments.push(plan(sql)?);
                order.extend(arguments.last().map(|sorter| (sorter.ty.clone(), *direction)));
            }
            Aggregate::builtin(&Call {
                name: &call.function,
                value,
                is_distinct: call.is_distinct,
                fraction: fraction.flatten(),
                order,
            })?
        }
    };
    let filter = call.filter.as_ref().map(plan).transpose()?;
    if filter.as_ref().is_some_and(|filter| filter.ty != Type::Bool) {
        return Err(Error::invalid("its FILTER must be true or false"));
    }
    let is_sum_of_ints = aggregate.keeps == Keeps::Total && aggregate.outputs == [Type::Int];
    Ok(Member {
        names: vec![name],
        call: call.canonical,
        uncast: sql.uncast(),
        wider_call: if is_sum_of_ints { sql.widest_call() } else { None },
        arguments: arguments.into_iter().map(Argument::Computed).collect(),
        filter,
        aggregate,
    })
}

impl Tip<'_> {
    /// Fits aggregates to the stream's fields.
    pub(super) fn aggregation(
        &self,
        key: &[String],
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Result<Arc<Aggregation>> {
        let members =
            aggregates.into_iter().map(|aggregate| aggregate.into().member(self)).collect::<Result<Vec<_>>>()?;
        if members.is_empty() {
            return Err(Error::invalid("it needs at least one field, such as `count: count(*)`"));
        }
        Aggregation::new(&self.fields(), key, members)
    }

    /// Adds the step that works out the arguments of aggregates that no cell of Tine's holds.
    pub(super) fn prepare(
        &mut self,
        key: &[String],
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Result<Arc<Aggregation>> {
        let aggregation = self.aggregation(key, aggregates)?;
        let prepare = Prepare { aggregation: aggregation.clone(), extra: 0..0, limit: None };
        self.add_stateless(aggregation.prepared.clone(), prepare)?;
        Ok(aggregation)
    }

    /// Adds the step that works out what a state takes, and rejects the rows that are too large for it.
    ///
    /// The `extra` columns of the input follow the prepared ones.
    pub(super) fn prepare_for(&mut self, def: &StateDef, extra: Range<usize>) -> Result<()> {
        let aggregation = def.aggregation.clone();
        let limit = Some(RowLimit::of_prepared(def, &self.fields()));
        self.add_stateless(aggregation.prepared.clone(), Prepare { aggregation, extra, limit })
    }

    /// Brings each key's prepared rows to one partition, combining them first if asked.
    ///
    /// `keyless` says where they go if there is no key.
    pub(super) fn gather(&mut self, aggregation: &Arc<Aggregation>, combines: bool, keyless: Routing) -> Result<Feed> {
        if combines {
            let aggregation = aggregation.clone();
            let state = self.graph.states.iter().find(|def| Arc::ptr_eq(&def.aggregation, &aggregation)).cloned();
            self.add(Combine::fields(), Default::default(), move |_| {
                Ok(Combine::new(state.as_ref().map_or_else(|| Totals::new(&aggregation), Totals::partial)))
            })?;
        }
        let feed = if combines { Feed::Partials } else { Feed::Rows };
        self.repartition_for(
            aggregation,
            feed,
            match aggregation.key.len() {
                0 => keyless,
                _ if combines => Routing::EncodedKey,
                length => Routing::Keys(aggregation.key.clone(), (0..length).collect()),
            },
        )?;
        Ok(feed)
    }
}
