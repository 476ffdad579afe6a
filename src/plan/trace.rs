//! The plans of `tine explain`: a replay that collects the rows behind one key, and one that goes through those in turn.

use super::{
    job::Plan,
    replay::{ExtraStep, replay_of},
};
use crate::{
    base::{Error, Result},
    data::Fields,
    logical::{Graph, KeySource, Node, NodeId, NodeKind, Operation, RowTime, StateUse},
    operator::trace::collector,
    runtime::{ErrorPolicy, SpoutNode, StateDef},
    spout::{SpoutTime, StretchSpout},
};
use std::sync::Arc;

pub(crate) struct Trace {
    /// Keeps the rows in the state [`TRACED`](crate::operator::trace::TRACED).
    pub replay: Plan,
    /// The fields of those rows.
    pub fields: Fields,
    pub kept_as: KeptAs,
    /// Its one spout gives such rows, and its state is the one to explain. `None` if they are that state's own rows.
    pub fold: Option<Plan>,
}

pub(crate) enum KeptAs {
    /// Each row is a cell, and came out of this state unless it has its record.
    Chunks(Option<KeySource>),
    /// The rows are a view's, and have their sources before their fields.
    ViewRows,
}

impl Plan {
    /// `key` has a value for each field of the state's key.
    pub fn trace(&self, state: &str, key: &[String]) -> Result<Trace> {
        let id = self.writer(state)?;
        let node = &self.lowered.graph.nodes[id];
        let NodeKind::Operation(operation) = &node.kind else { unreachable!("only an operation writes a state") };
        let context = self.lowered.analysis.context(&self.lowered.graph, id);
        let sources = node.inputs.iter().map(|&input| self.key_source(input)).collect::<Result<Vec<_>>>()?;
        let replay = |operation| self.for_replay([], vec![ExtraStep { beside: id, label: None, operation }]);
        if let Some(view) = operation.trace(&context, key, sources.clone())? {
            let fold = view.fold.map(|fold| self.folding(id, fold, &view.fields, false)).transpose()?;
            return Ok(Trace { replay: replay(view.collect)?, fields: view.fields, kept_as: KeptAs::ViewRows, fold });
        }
        let definition = self.state(state)?;
        if let Some(content) = definition.hidden_content()
            && definition.open_windows.is_none()
        {
            return Err(Error::invalid(format!("the state `{state}` holds {content}, and has no value to explain")));
        }
        let fields = context.fields().clone();
        let has_time = matches!(context.input().time, RowTime::Event(_));
        Ok(Trace {
            replay: replay(collector(definition, &fields, key)?)?,
            fold: Some(self.folding(id, operation.clone(), &fields, has_time)?),
            fields,
            kept_as: KeptAs::Chunks(sources.into_iter().next().flatten()),
        })
    }

    /// The plan in which an operation stands in for the node `beside`, over a spout of these fields.
    fn folding(&self, beside: NodeId, operation: Arc<dyn Operation>, fields: &Fields, has_time: bool) -> Result<Self> {
        let own = &self.lowered.graph.nodes[beside];
        let is_finite = self.lowered.analysis.properties[beside].is_finite;
        let Some(like) = self.spouts.iter().find(|spout| spout.factory.kind().is_finite == is_finite) else {
            return Err(Error::invalid("it reads no input, so there is nothing to explain"));
        };
        // The rows come with their stamps, so no column is ever read for its time.
        let time =
            SpoutTime { clock: 0, column: 0, delay: Some(0), idle_after: None, max_future: i64::MAX, ceiling: None };
        let mut graph = Graph::new(&self.name);
        graph.options.parallelism = Some(1);
        graph.spouts.push(Arc::new(SpoutNode {
            name: "rows".into(),
            factory: Arc::new(StretchSpout { spout: like.factory.clone(), stretch: None }),
            fields: fields.clone(),
            decoder: None,
            on_error: ErrorPolicy::fixed("rows"),
            time: (has_time && !fields.is_empty()).then_some(time),
            loads_first: false,
        }));
        let spout =
            graph.add(Node { kind: NodeKind::Spout(0), inputs: Vec::new(), stream: "rows".into(), ..own.clone() })?;
        let folded = graph.add(Node { kind: NodeKind::Operation(operation), inputs: vec![spout], ..own.clone() })?;
        replay_of(graph, vec![folded])
    }

    /// The last state that a node's rows have come out of, if they still have all of its key.
    pub(super) fn key_source(&self, node: NodeId) -> Result<Option<KeySource>> {
        let Some((writer, state)) = self.last_state(node) else { return Ok(None) };
        let rows = &self.lowered.analysis.properties[writer];
        let mut key = match (&rows.relation, &rows.key) {
            (Some(_), Some(key)) => key.clone(),
            (Some(_), None) => rows.fields.names().map(str::to_owned).collect(),
            (None, _) => state.key.names().map(str::to_owned).collect(),
        };
        if state.open_windows.is_some() && rows.fields.index_of("window_start").is_ok() {
            key.push("window_start".to_owned());
        }
        let meanings = self.meanings()?;
        let fields = self.lowered.fields(node);
        let column_of = |name: &String| {
            let is_copy = |own: &str| meanings[node].field(own) == meanings[writer].field(name);
            fields.names().position(|own| own == name && is_copy(own)).or_else(|| fields.names().position(is_copy))
        };
        let columns = key.iter().map(column_of).collect::<Option<_>>();
        Ok(columns.map(|columns| KeySource { state: state.name.clone(), columns }))
    }

    /// Goes upstream from a node to the first that writes a state, unless rows of several streams meet on the way.
    fn last_state(&self, mut id: NodeId) -> Option<(NodeId, &Arc<StateDef>)> {
        loop {
            let node = &self.lowered.graph.nodes[id];
            if let Some(StateUse::Writes(name)) = node.state()
                && let Ok(state) = self.state(name)
            {
                return (state.view.is_some() || state.scanned_fields().is_some()).then_some((id, state));
            }
            let &[input] = &node.inputs[..] else { return None };
            id = input;
        }
    }
}
