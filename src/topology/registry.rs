//! A program's own functions, aggregators and steps, by name.

use super::{builder::Topology, stream::Stream};
use crate::{
    aggregate::{self, Aggregator, CombinerAggregator, ReducerAggregator, UsersAggregate},
    base::Result,
    data::{Fields, Tuple, Type, Value},
    expr::Functions,
};
use std::{collections::BTreeMap, sync::Arc};

/// Adds a registered step to a stream, given the step's argument.
pub(crate) type MakeStep = dyn Fn(&Stream, &serde_json::Value) -> Result<Stream> + Send + Sync;

/// Words that a program adds to SQL and to topology files. Hand it to [`cli::main_with`](crate::cli::main_with), and
/// the program is `tine` with those words.
///
/// ```
/// use tine::{Registry, Type};
///
/// let registry = Registry::default()
///     .function("initial", &[Type::String], Type::String, |tuple| Ok(tuple.get::<&str>(0)?.get(..1).into()))
///     .step("at_least", |stream, least| Ok(stream.filter_sql(&format!("amount >= {}", least.as_i64().unwrap_or(0)))));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Registry {
    functions: Functions,
    aggregators: BTreeMap<String, (UsersAggregate, Type)>,
    pub(crate) steps: BTreeMap<String, Arc<MakeStep>>,
}

impl Registry {
    /// Adds a SQL function. For several rows, give a list and `unnest` it. An error follows the stream's `on_error`.
    ///
    /// It may be called more than once for a row, so it must depend on its arguments alone.
    pub fn function(
        mut self,
        name: &str,
        inputs: &[Type],
        output: Type,
        function: impl for<'a> Fn(&Tuple<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        self.functions.register(name, Fields::unnamed(inputs.iter().cloned()), output, function);
        self
    }

    /// Adds a combiner as a SQL aggregate. Its tuples are the arguments of the call.
    pub fn combiner(self, name: &str, output: Type, combiner: impl CombinerAggregator) -> Self {
        self.aggregate(name, output, aggregate::combiner(combiner))
    }

    /// Adds a reducer as a SQL aggregate.
    pub fn reducer(self, name: &str, output: Type, reducer: impl ReducerAggregator) -> Self {
        self.aggregate(name, output, aggregate::reducer(reducer))
    }

    /// Adds a general aggregator, whose rows have one field, as a SQL aggregate.
    pub fn aggregator(self, name: &str, output: Type, aggregator: impl Aggregator) -> Self {
        self.aggregate(name, output, aggregate::general(aggregator))
    }

    fn aggregate(mut self, name: &str, output: Type, aggregate: UsersAggregate) -> Self {
        self.aggregators.insert(name.to_lowercase(), (aggregate, output));
        self
    }

    /// Adds a step for topology files. It is given the stream, and what follows the step's name as JSON.
    pub fn step(
        mut self,
        name: &str,
        add: impl Fn(&Stream, &serde_json::Value) -> Result<Stream> + Send + Sync + 'static,
    ) -> Self {
        self.steps.insert(name.to_owned(), Arc::new(add));
        self
    }
}

impl Topology {
    /// Lets the SQL of the steps that are added from now on use a program's own functions and aggregators.
    pub fn registry(&self, registry: &Registry) -> &Self {
        self.edit_vocabulary(|vocabulary| {
            vocabulary.functions = registry.functions.clone();
            vocabulary.aggregators = registry.aggregators.clone();
        });
        self
    }
}
