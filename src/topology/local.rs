//! Operations within a partition.

use super::{
    stream::{Stream, Tip},
    strings,
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Tuple, Type, Value},
    expr::{Expression, Sql},
    format::JsonEncoder,
    operator::{
        Best, Call, CallColumns, ColumnFunction, Each, Emits, Filter, FirstN, Function, Keep, Project, Ranking,
        SqlFilter,
    },
    runtime::{Access, Routing},
    state::key::Direction,
};
use std::{cmp::Ordering, sync::Arc};

impl Tip<'_> {
    fn call(
        &mut self,
        input: (Fields, Vec<usize>),
        function: impl Function,
        outputs: &[(&str, Type)],
        shape: Emits,
    ) -> Result<()> {
        let output = if outputs.is_empty() && shape != Emits::Append {
            self.fields()
        } else {
            Fields::declared(outputs.to_vec())?
        };
        let fields = if shape == Emits::Append { self.fields().with(output.iter().cloned())? } else { output.clone() };
        self.add_stateless(fields, Call { function: Arc::new(function), input, output, shape })
    }

    fn all(&self) -> (Fields, Vec<usize>) {
        (self.fields(), (0..self.fields().len()).collect())
    }

    fn order(&self, text: &str) -> Result<Vec<(Expression, Direction)>> {
        let (scope, items) = (self.scope(), Sql::parse_order(text, &self.fields())?);
        items.iter().map(|(sql, direction)| Ok((Expression::new(sql, &scope)?, *direction))).collect()
    }

    /// Each expression sees the input's fields alone, so a result may take the name of one.
    fn replace(&mut self, fields: &[(&str, &str)], may_unnest: bool) -> Result<()> {
        let (scope, mut output) = (self.scope(), Vec::new());
        for (name, text) in fields {
            let mut each = Each::new(text, &scope)?;
            if each.unnests && !may_unnest {
                return Err(Error::invalid("a map gives one row for each. For unnest, use flat_map").about(text));
            }
            output.push(Field::new(*name, each.ty.clone()));
            if output.len() == fields.len() {
                each.drops = scope.fields.len();
                return self.add_stateless(Fields::new(output)?, each);
            }
            self.add_stateless(scope.fields.clone(), each)?;
        }
        Err(Error::invalid("it needs at least one field"))
    }
}

impl Stream {
    /// Calls a function with some fields of each row. Each row that it emits follows all the fields of that row.
    ///
    /// ```
    /// # use tine::{Collector, FixedBatchSpout, Source, Topology, Tuple, Type};
    /// # let numbers = Source::spout(FixedBatchSpout::new(1, [[3]]), &[("n", Type::Int)]);
    /// let below = |tuple: &Tuple, out: &mut Collector| {
    ///     (0..tuple.get::<i64>(0)?).for_each(|smaller| out.emit([smaller]));
    ///     Ok(())
    /// };
    /// Topology::new("t").new_stream("numbers", numbers).each(&["n"], below, &[("smaller", Type::Int)]);
    /// ```
    pub fn each(&self, inputs: &[&str], function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step("each", |tip| tip.call(tip.select(inputs)?, function, outputs, Emits::Append))
    }

    /// Appends fields, each a name and a SQL expression that may use the fields before it.
    ///
    /// One of them may be `unnest(LIST)`, which makes a row of each item, and none of an empty list.
    pub fn each_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step("each", |tip| {
            fields.iter().try_for_each(|(name, expression)| {
                let each = Each::new(expression, &tip.scope())?;
                tip.add_stateless(tip.fields().with([Field::new(*name, each.ty.clone())])?, each)
            })
        })
    }

    /// Appends fields that a function works out from whole columns.
    pub fn each_columns(&self, inputs: &[&str], function: impl ColumnFunction, outputs: &[(&str, Type)]) -> Self {
        self.step("each", |tip| {
            let (input, output) = (tip.select(inputs)?.1, Fields::declared(outputs.to_vec())?);
            tip.add_stateless(
                tip.fields().with(output.iter().cloned())?,
                CallColumns { function: Arc::new(function), input, output },
            )
        })
    }

    /// Keeps the rows that a filter keeps. It sees all their fields.
    pub fn filter(&self, filter: impl Filter) -> Self {
        self.step("filter", |tip| tip.add_stateless(tip.fields(), Keep { filter: Arc::new(filter), input: tip.all() }))
    }

    /// As [`Self::filter`], but it sees only these fields.
    pub fn filter_on(&self, inputs: &[&str], filter: impl Filter) -> Self {
        self.step("filter", |tip| {
            tip.add_stateless(tip.fields(), Keep { filter: Arc::new(filter), input: tip.select(inputs)? })
        })
    }

    /// Keeps the rows for which a SQL condition is true.
    pub fn filter_sql(&self, condition: &str) -> Self {
        self.step("filter", |tip| {
            tip.add_stateless(tip.fields(), SqlFilter(Expression::condition(condition, &tip.scope())?))
        })
    }

    /// Replaces each row by the one row that a function emits. With no `outputs`, the fields stay as they are.
    pub fn map(&self, function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step("map", |tip| tip.call(tip.all(), function, outputs, Emits::ReplaceOne))
    }

    /// Replaces all fields by these, each a name and a SQL expression.
    pub fn map_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step("map", |tip| tip.replace(fields, false))
    }

    /// As [`Self::map`], for a function that emits any number of rows.
    pub fn flat_map(&self, function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step("flat_map", |tip| tip.call(tip.all(), function, outputs, Emits::Replace))
    }

    /// As [`Self::map_sql`], where an expression may be `unnest(LIST)`.
    pub fn flat_map_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step("flat_map", |tip| tip.replace(fields, true))
    }

    /// Shows each row to a function. A replayed batch is shown again.
    pub fn peek(&self, look: impl Fn(&Tuple<'_>) + Send + Sync + 'static) -> Self {
        self.step("peek", |tip| tip.peek(look))
    }

    /// Logs each row as JSON, after a label. A replayed batch is logged again.
    pub fn peek_log(&self, label: &str) -> Self {
        self.step("peek", |tip| {
            let (encoder, label) = (JsonEncoder::new(&tip.fields(), false), label.escape_debug().to_string());
            tip.peek(move |tuple| {
                let mut json = Vec::new();
                encoder.write(&mut json, tuple.values());
                tracing::info!("{label}: {}", String::from_utf8_lossy(&json));
            })
        })
    }

    /// Keeps these fields, in this order.
    pub fn project(&self, fields: &[&str]) -> Self {
        self.step("project", |tip| {
            let (fields, indices) = tip.fields().select(&strings(fields.iter().copied()))?;
            if fields.is_empty() {
                return Err(Error::invalid("it needs at least one field"));
            }
            tip.add_stateless(fields, Project(indices))
        })
    }

    /// Keeps the row with the least value of a field, in each partition of each batch.
    ///
    /// Here and in its kin, nulls are skipped, and the last of a tie wins.
    pub fn min_by(&self, field: &str) -> Self {
        self.best("min_by", |tip| tip.by_field(field))
    }

    /// Keeps the row with the greatest value of a field, in each partition of each batch.
    pub fn max_by(&self, field: &str) -> Self {
        self.best("max_by", |tip| tip.by_field(field))
    }

    /// As [`Self::min_by`], with a comparator of the field's values.
    pub fn min_by_with(
        &self,
        field: &str,
        compare: impl Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.best("min_by", |tip| tip.by_values(field, compare))
    }

    /// As [`Self::max_by`], with a comparator of the field's values.
    pub fn max_by_with(
        &self,
        field: &str,
        compare: impl Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.best("max_by", |tip| tip.by_values(field, compare))
    }

    /// Keeps the least row by a comparator, in each partition of each batch.
    pub fn min(&self, compare: impl Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync + 'static) -> Self {
        self.best("min", |_| Ok(Ranking::Comparator(Arc::new(compare), None)))
    }

    /// Keeps the greatest row by a comparator, in each partition of each batch.
    pub fn max(&self, compare: impl Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync + 'static) -> Self {
        self.best("max", |_| Ok(Ranking::Comparator(Arc::new(compare), None)))
    }

    /// As [`Self::min`], by an `ORDER BY` list such as `amount DESC, id`.
    pub fn min_sql(&self, order: &str) -> Self {
        self.best("min", |tip| tip.order(order).map(Ranking::Order))
    }

    /// As [`Self::max`], by an `ORDER BY` list.
    pub fn max_sql(&self, order: &str) -> Self {
        self.best("max", |tip| tip.order(order).map(Ranking::Order))
    }

    fn best(&self, operation: &str, ranking: impl FnOnce(&Tip<'_>) -> Result<Ranking>) -> Self {
        self.step(operation, |tip| {
            tip.add_stateless(tip.fields(), Best::new(ranking(tip)?, tip.fields(), operation.starts_with("max")))
        })
    }

    /// Keeps the first `n` rows of each whole batch, by an `ORDER BY` list or else as they came.
    pub fn first_n(&self, n: usize, order: Option<&str>) -> Self {
        self.step("first_n", |tip| {
            let (order, fields) = (order.map(|order| tip.order(order)).transpose()?.unwrap_or_default(), tip.fields());
            let start = move |_: &_| Ok(FirstN::new(n, order.clone(), fields.clone()));
            tip.add(tip.fields(), Access::default(), start.clone())?;
            tip.repartition(Routing::Global)?;
            tip.add(tip.fields(), Access::default(), start)
        })
    }
}

impl Tip<'_> {
    fn peek(&mut self, look: impl Fn(&Tuple<'_>) + Send + Sync + 'static) -> Result<()> {
        let filter = move |tuple: &Tuple<'_>| {
            look(tuple);
            Ok(true)
        };
        self.add_stateless(self.fields(), Keep { filter: Arc::new(filter), input: self.all() })
    }

    fn by_field(&self, field: &str) -> Result<Ranking> {
        self.fields().index_of(field)?;
        self.order(&format!("\"{}\"", field.replace('"', "\"\""))).map(Ranking::Order)
    }

    fn by_values(
        &self,
        field: &str,
        compare: impl Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync + 'static,
    ) -> Result<Ranking> {
        let index = self.fields().index_of(field)?;
        let compare = move |a: &Tuple<'_>, b: &Tuple<'_>| Ok(compare(&a.get(index)?, &b.get(index)?));
        Ok(Ranking::Comparator(Arc::new(compare), Some(index)))
    }
}
