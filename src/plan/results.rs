//! A job's *results*, which are its states and its sinks: what each means, and what it rests on.

use super::{job::Plan, wider_doubts::deals_apart};
use crate::{
    base::Result,
    logical::{Cause, ChangeKind, Digest, KeySource, Meaning, NodeId, NodeKind, Reordering, Repeats, StateUse},
    runtime::{InnerScan, OnError, SinkInput, SpoutNode, ToSink},
    sink::Sink,
    state::StoredMeaning,
};
use serde_json::json;
use std::{collections::BTreeMap, sync::Arc};
use xxhash_rust::xxh3::xxh3_64;

/// A sink that has a key, and so may hold one row for each.
#[derive(Clone)]
pub(crate) struct KeyedSink {
    pub node: NodeId,
    /// With the key that it has from its view, if it has none of its own.
    pub sink: Sink,
    /// The fields that say which row a later one replaces.
    pub key: Vec<String>,
    /// Its rows replace each other, or have a key each. Otherwise it is a mere log, unless its topic is compacted.
    pub is_table: bool,
    /// The state that has just the rows which the sink should have, if one does.
    pub rows_in: Option<String>,
    /// The last row of each key is the same wherever batches ended.
    pub is_repeatable: bool,
    /// The job stops at a row that the sink can't take.
    pub stops: bool,
}

impl Plan {
    /// The node that writes a state.
    pub fn writer(&self, state: &str) -> Result<NodeId> {
        Ok(self.lowered.writers[&self.state(state)?.name])
    }

    pub fn meaning_of_state(&self, state: &str) -> Result<Meaning> {
        let meaning = self.meanings()?[self.writer(state)?].clone();
        Ok(match self.state(state)?.scanned_fields() {
            Some(fields) => meaning.keeping(fields),
            None => meaning,
        })
    }

    pub fn meaning_of_sink(&self, keyed: &KeyedSink) -> Result<Meaning> {
        let Sink { delete_when, .. } = &keyed.sink;
        let choice = Digest::of(&keyed.sink.definition_of_key()).with(delete_when.as_deref().unwrap_or_default());
        Ok(self.meanings()?[keyed.node].clone().choosing_by(choice.with(&keyed.sink.definition_of_values())))
    }

    /// `None` if there is no such spout.
    pub fn meaning_of_spout(&self, spout: &str) -> Result<Option<&Meaning>> {
        let meanings = self.meanings()?;
        let mut nodes = self.lowered.graph.nodes.iter().zip(meanings);
        let found = nodes.find(|(node, _)| matches!(node.kind, NodeKind::Spout(_)) && *node.stream == *spout);
        Ok(found.map(|(_, meaning)| meaning))
    }

    /// The node and the meaning of each result that a checkpoint records, by its name there.
    pub fn results(&self) -> Result<BTreeMap<String, (NodeId, StoredMeaning)>> {
        let mut results = BTreeMap::new();
        for (state, &node) in &self.lowered.writers {
            results.insert(state.clone(), (node, self.meaning_of_state(state)?.stored()));
        }
        for (name, sink) in self.keyed_sinks() {
            results.insert(name, (sink.node, self.meaning_of_sink(&sink)?.stored()));
        }
        Ok(results)
    }

    /// A hash of what all results mean, and of the files that they are made of. Checkpoints hold it.
    pub fn signature(&self) -> Result<u32> {
        let meanings = BTreeMap::from_iter(self.results()?.into_iter().map(|(name, (_, meaning))| (name, meaning)));
        let globs = BTreeMap::from_iter(self.spouts.iter().map(|spout| (&*spout.name, spout.factory.glob())));
        Ok(xxh3_64(json!([meanings, globs]).to_string().as_bytes()) as u32)
    }

    /// The sinks that have a key, by their labels. Of several with one label, all but the first have a number after it.
    pub fn keyed_sinks(&self) -> BTreeMap<String, KeyedSink> {
        let mut sinks = BTreeMap::<String, KeyedSink>::new();
        let of_rows = self.lowered.flow.sinks.iter().filter(|sink| matches!(sink.takes, SinkInput::Rows));
        for keyed in of_rows.filter_map(|sink| self.keyed_sink(sink.logical_node)) {
            let label = keyed.sink.label();
            let name = match sinks.values().filter(|known| known.sink.label() == label).count() {
                0 => label,
                earlier => format!("{label} ({})", earlier + 1),
            };
            sinks.insert(name, keyed);
        }
        sinks
    }

    fn keyed_sink(&self, id: NodeId) -> Option<KeyedSink> {
        let node = &self.lowered.graph.nodes[id];
        let mut sink = node.operation()?.sink()?.clone();
        let rows = &self.lowered.analysis.properties[node.inputs[0]];
        if rows.changes == ChangeKind::Weighted && sink.can_delete() {
            let key = if sink.key_names().is_empty() { rows.key.clone()? } else { sink.key_names().to_vec() };
            sink = sink.of_view(&key);
        } else if sink.key_names().is_empty() {
            return None;
        }
        let mut key = sink.key_names().to_vec();
        if let Some(field) = sink.topic_field().filter(|field| !key.contains(field)) {
            key.push(field.clone());
        }
        // Either bound of a window tells it from its key's others.
        let is_bound = |field: &String| field == "window_start" || field == "window_end";
        let covers = |own: &Vec<String>| {
            let has_bound = own.iter().any(|field| is_bound(field) && key.contains(field));
            own.iter().all(|field| key.contains(field) || (has_bound && is_bound(field)))
        };
        let is_unique =
            rows.key.as_ref().is_some_and(covers) || self.window_key(node.inputs[0]).as_ref().is_some_and(covers);
        let has_same_key = is_unique && rows.are_of_key(key.iter().map(String::as_str));
        let stored = match &rows.relation {
            Some(facts) if facts.is_stored && !facts.forgets_rows => Some(facts.name.clone()),
            _ => rows.restated_from.clone(),
        };
        Some(KeyedSink {
            node: id,
            is_table: sink.keeps_last_rows() || rows.changes != ChangeKind::Appends || is_unique,
            rows_in: if has_same_key && sink.delete_when.is_none() { stored } else { None },
            is_repeatable: rows.depends_on_batches.is_none() || (rows.reads_as_table && is_unique),
            stops: matches!(node.on_error, OnError::Stop),
            key,
            sink,
        })
    }

    /// If a node's rows are windows of time, the fields that have their key and their start, under whichever names.
    fn window_key(&self, node: NodeId) -> Option<Vec<String>> {
        let KeySource { state, columns } = self.key_source(node).ok()??;
        self.state(&state).ok()?.open_windows.as_ref()?.index_of("window_start").ok()?;
        Some(columns.into_iter().map(|column| self.lowered.fields(node)[column].name.clone()).collect())
    }

    /// Fits a sink to its rows, as the job does.
    pub fn encoder(&self, keyed: &KeyedSink) -> Result<ToSink> {
        let context = self.lowered.analysis.context(&self.lowered.graph, keyed.node);
        context.sink(&keyed.sink, context.fields())
    }

    /// The node and the label of each sink, those of dead letters and of late rows included.
    pub fn sink_nodes(&self) -> impl Iterator<Item = (NodeId, &Arc<str>)> {
        self.lowered.flow.sinks.iter().map(|sink| (sink.logical_node, &sink.writer.label))
    }

    /// The spouts whose rows reach any of these nodes.
    pub fn spouts_upstream(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<&Arc<SpoutNode>> {
        let graph = &self.lowered.graph;
        let spout = |id: NodeId| match graph.nodes[id].kind {
            NodeKind::Spout(spout) => Some(&graph.spouts[spout]),
            NodeKind::Request | NodeKind::Operation(_) => None,
        };
        graph.upstream(nodes).into_iter().filter_map(spout).collect()
    }

    /// The states whose rows reach a node, and the one that it writes itself.
    pub fn states_upstream(&self, node: NodeId) -> Vec<&str> {
        let upstream = self.lowered.graph.upstream([node]);
        let writers = self.lowered.writers.iter();
        writers.filter(|(_, writer)| upstream.contains(writer)).map(|(state, _)| state.as_str()).collect()
    }

    /// The nodes that messages and metrics know by a label.
    pub fn nodes_labelled(&self, label: &str) -> Vec<NodeId> {
        let nodes = self.lowered.graph.nodes.iter().enumerate();
        nodes.filter(|(_, node)| *node.label == *label).map(|(id, _)| id).collect()
    }

    /// Why the same input could leave a state with other rows another time, in words that follow "because".
    pub fn why_unrepeatable(&self, state: &str) -> Result<Option<String>> {
        let id = self.writer(state)?;
        let properties = &self.lowered.analysis.properties;
        let input = self.lowered.analysis.context(&self.lowered.graph, id).input();
        if properties[id].relation.is_none()
            && let Some(step) = &input.depends_on_batches
        {
            return Ok(Some(format!("its rows depend on where batches ended or on when they ran, since {step}")));
        }
        if self.meaning_of_state(state)?.reads_clock() {
            return Ok(Some("it goes by the clock, through processing time or now()".to_owned()));
        }
        Ok(None)
    }

    /// A state whose keys or windows go by the clock, so that a replay would file all history under today.
    pub fn keyed_by_clock(&self) -> Result<Option<&str>> {
        for state in self.states.iter() {
            let meaning = self.meaning_of_state(&state.name)?;
            if state.key.names().chain(["window_start"]).any(|field| meaning.field(field).reads_clock) {
                return Ok(Some(&state.name));
            }
        }
        Ok(None)
    }

    pub fn inner_scan(&self, state: &str) -> Option<&InnerScan> {
        self.lowered.flow.inner_scans.get(state)
    }

    /// Of the states that show rows, only a table with a history has inner ones too.
    pub fn has_history(&self, state: &str) -> bool {
        self.inner_scan(state).is_some() && self.state(state).is_ok_and(|state| state.hidden_content().is_none())
    }

    /// The step that deals a key's rows to different shards or partitions on their way to a state. They then come in any order.
    pub fn dealer_before(&self, state: &str) -> Result<Option<&Arc<str>>> {
        let writer = self.writer(state)?;
        let deals = |lost: &&Reordering| {
            lost.victim == writer
                && lost.cause == Cause::Dealing
                && deals_apart(&self.lowered, &self.program, lost.culprit)
        };
        Ok(self.lowered.reorderings.iter().find(deals).map(|lost| &self.lowered.graph.nodes[lost.culprit].label))
    }

    /// The nearest step upstream of a node whose result may depend on the order in which rows of different partitions came.
    pub fn step_by_arrival(&self, node: NodeId) -> Option<&Arc<str>> {
        let upstream = self.lowered.graph.upstream([node]);
        let nodes = &self.lowered.graph.nodes;
        // A history needs no order, but the last rows of its table do.
        let has_history =
            |step: NodeId| matches!(nodes[step].state(), Some(StateUse::Writes(table)) if self.has_history(table));
        let needs = self.lowered.analysis.needs_order.iter().filter(|(step, _)| upstream.contains(step));
        let by_arrival = needs.filter(|(step, need)| need.repeats != Repeats::Unlikely || has_history(*step));
        by_arrival.map(|(step, _)| *step).max().map(|step| &nodes[step].label)
    }

    /// A step that touches a user's own store, upstream of any of these nodes.
    pub fn step_of_users_store(&self, nodes: impl IntoIterator<Item = NodeId>) -> Option<&Arc<str>> {
        let graph = &self.lowered.graph;
        let touches_store = |&id: &NodeId| match graph.nodes[id].state() {
            Some(StateUse::ReadsExternal(_)) => true,
            Some(StateUse::Writes(state)) => self.users_state_names().any(|name| name == state),
            Some(StateUse::Reads(_)) | None => false,
        };
        graph.upstream(nodes).into_iter().find(touches_store).map(|id| &graph.nodes[id].label)
    }

    fn users_state_names(&self) -> impl Iterator<Item = &String> {
        let steps = self.program.stages.iter().flat_map(|stage| &stage.steps);
        steps.filter(|step| step.access.store.is_some()).filter_map(|step| step.access.writes.as_ref())
    }
}
