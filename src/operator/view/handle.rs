//! How a program adds a view.

use super::{node::ViewNode, output::ViewSinkNode, time_options::TimeOptions};
use crate::{
    base::{Error, Result, check_name, unknown_name},
    runtime::{Late, OnError, OnFailure},
    sink::Sink,
    sql::{Purpose, ViewSql},
    topology::{Stream, Topology, TridentState, owned},
};
use std::time::Duration;

/// A view's query with options, for [`Topology::view`]. A plain text converts to one.
#[derive(Clone, Debug)]
pub struct ViewOptions {
    sql: String,
    key: Option<Vec<String>>,
    store: Option<bool>,
    on_error: OnError,
    time: TimeOptions,
    on_failure: Option<OnFailure>,
}

impl ViewOptions {
    /// The query's `FROM` takes the names of the spouts, named streams and views that have been added so far.
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            key: None,
            store: None,
            on_error: OnError::Stop,
            time: TimeOptions::default(),
            on_failure: None,
        }
    }

    /// States the fields in which no two rows agree. By default the key follows from the query, if any does.
    pub fn key(mut self, fields: &[&str]) -> Self {
        self.key = Some(owned(fields));
        self
    }

    /// Sets whether its rows are kept, as a state of its name. By default they are if they can change.
    pub fn store(mut self, store: bool) -> Self {
        self.store = Some(store);
        self
    }

    /// Sets what becomes of a row for which an expression fails.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.on_error = on_error;
        self
    }

    /// Makes it a check, which must have no rows. `on_failure` says what becomes of the job while it has some.
    pub fn check(mut self, on_failure: OnFailure) -> Self {
        self.on_failure = Some(on_failure);
        self
    }

    /// Makes a window, a row of `OVER` or a join that is bounded in time final, once the watermark is so far past it.
    ///
    /// Its working state then goes. Every input must only append, and have event time. By default nothing closes.
    pub fn close_after(mut self, length: Duration) -> Self {
        self.time.close_after = Some(length);
        self
    }

    /// Sets what becomes of a record that would change what is closed. A view over endless input must choose.
    pub fn late(mut self, late: Late) -> Self {
        self.time.late = Some(late);
        self
    }

    /// Has each row come out once, when it is final. The view then only appends.
    pub fn emit_closed(mut self) -> Self {
        self.time.emits_closed = true;
        self
    }

    /// Has rows leave the view's state so long after they have closed. No delete is sent for them.
    pub fn retain(mut self, length: Duration) -> Self {
        self.time.retain = Some(length);
        self
    }
}

impl<T: Into<String>> From<T> for ViewOptions {
    fn from(sql: T) -> Self {
        Self::new(sql)
    }
}

/// A query that is kept up. After every batch, it has the rows that the query gives over all committed input.
#[derive(Clone)]
pub struct View {
    rows: Stream,
}

impl Topology {
    /// Adds a view.
    ///
    /// ```
    /// # use tine::{Format, Sink, Source, Topology, Type};
    /// let topology = Topology::new("shop");
    /// let format = Format::json().field("id", Type::Int).field("country", Type::String);
    /// topology.new_stream("customers", Source::file("customers.jsonl", format).primary_key(&["id"]));
    /// let view = topology.view("countries", "SELECT country, count(*) AS n FROM customers GROUP BY country");
    /// assert_eq!(view.changes().to(Sink::stdout()).output_fields(), ["country", "n", "diff"]);
    /// ```
    pub fn view(&self, name: &str, query: impl Into<ViewOptions>) -> View {
        let rows = self.add_view(name, query.into());
        View { rows: rows.unwrap_or_else(|mistake| self.refuse(name, mistake.within(format!("view {name}")))) }
    }

    fn add_view(
        &self,
        name: &str,
        ViewOptions { sql, key, store, on_error, time, on_failure }: ViewOptions,
    ) -> Result<Stream> {
        check_name("view", name, 200)?;
        let sql = ViewSql::parse(&sql, Purpose::View)?;
        let known = self.named_nodes();
        if known.contains_key(name) {
            return Err(Error::invalid("a spout, a stream or a view has this name already. Use another").about(name));
        }
        let mut inputs = Vec::new();
        for input in sql.inputs() {
            let unknown = || sql.refuse_input(&input, unknown_name("spout, stream or view", &input.name, known.keys()));
            inputs.push(*known.get(&input.name).ok_or_else(unknown)?);
        }
        Ok(self.start_relation(
            name,
            inputs,
            on_error,
            ViewNode { name: name.to_owned(), sql, key, store, time, on_failure },
        ))
    }
}

impl View {
    /// Writes the view to a sink.
    ///
    /// Where rows change, Kafka and Postgres get an upsert or a delete for each key that a batch has changed. A file or
    /// stdout gets the [changes](Self::changes).
    pub fn to(&self, sink: Sink) -> Self {
        Self { rows: self.rows.unnumbered(ViewSinkNode { sink }) }
    }

    /// Each row that is inserted or deleted, with the field `diff`: 1 or -1.
    pub fn changes(&self) -> Stream {
        self.rows.changes()
    }

    /// The rows of a view that only appends.
    pub fn stream(&self) -> Stream {
        self.rows.branch("rows")
    }

    /// The state of a view that is stored, for [`Stream::state_query`].
    pub fn state(&self) -> TridentState {
        TridentState::written(self.rows.own_name(), self.stream())
    }
}
