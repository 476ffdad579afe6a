//! The steps of a stream or query, each a call of the builder.

use super::{
    node::{Node, Spec},
    streams::Streams,
};
use crate::{
    operator::{OnMiss, WindowConfig},
    topology::{GroupedStream, JoinSide, StateQuery, Stream},
};

type Add = fn(&Stream) -> Stream;

/// The steps that take no argument.
const BARE: [(&str, Add); 6] = [
    ("shuffle", Stream::shuffle),
    ("local_or_shuffle", Stream::local_or_shuffle),
    ("broadcast", Stream::broadcast),
    ("global", Stream::global),
    ("batch_global", Stream::batch_global),
    ("identity", Stream::identity_partition),
];
const KEEP_GROUPING: [&str; 5] = ["each", "filter", "peek", "parallelism", "partition_aggregate"];
const USE_GROUPING: [&str; 5] = ["partition_aggregate", "aggregate", "persistent_aggregate", "window", "state_query"];
const OTHERS: [&str; 14] = [
    "project",
    "map",
    "flat_map",
    "min_by",
    "max_by",
    "min",
    "max",
    "first_n",
    "partition_by",
    "partition",
    "group_by",
    "partition_persist",
    "state_scan",
    "join",
];

pub(super) struct Steps<'a> {
    pub stream: Stream,
    key: Vec<&'a str>,
    /// A `group_by` that no step has used yet.
    unused: Option<&'a Node>,
}

impl<'a> Steps<'a> {
    pub fn new(stream: Stream) -> Self {
        Self { stream, key: Vec::new(), unused: None }
    }

    pub fn finish(self) -> Spec<Stream> {
        self.check_grouping().map(|()| self.stream)
    }

    fn check_grouping(&self) -> Spec<()> {
        let message = "this `group_by` groups nothing. Follow it with an aggregate or a window, or use `partition_by`";
        self.unused.map_or(Ok(()), |step| Err(step.fault(message)))
    }

    pub fn add(&mut self, streams: &Streams<'_>, index: usize, step: &'a Node) -> Spec<()> {
        let (name, argument) = match step.pairs() {
            Ok([(name, argument)]) => (name, Some(argument).filter(|argument| !argument.is_empty())),
            Ok([_, (second, _), ..]) => {
                return Err(second.fault("a step has one operation. Start this line with `- `, or indent it further"));
            }
            _ => (step, None),
        };
        let (operation, stream) = (name.text()?, self.stream.after_steps(index));
        let known = || BARE.map(|(name, _)| name).into_iter().chain(KEEP_GROUPING).chain(USE_GROUPING).chain(OTHERS);
        let next =
            match (BARE.iter().find(|(name, _)| *name == operation), streams.registry.steps.get(operation), argument) {
                (_, Some(add), _) => add(&stream, &argument.map(Node::json).unwrap_or_default())
                    .map_err(|error| step.blame(&error.within(operation)))?,
                (Some((_, add)), _, None) => add(&stream),
                (Some(_), _, Some(argument)) => return Err(argument.fault(format!("`{operation}` takes no argument"))),
                _ if !known().any(|name| name == operation) => {
                    let registered = streams.registry.steps.keys().map(String::as_str);
                    return Err(name.unknown(
                        "step",
                        known().collect::<std::collections::BTreeSet<&str>>().into_iter().chain(registered),
                    ));
                }
                (.., None) => return Err(name.fault(format!("`{operation}` needs its argument, after a colon"))),
                (.., Some(argument)) => self.call(streams, &stream, operation, argument)?,
            };
        argument.unwrap_or(step).check(streams.topology)?;
        self.stream = next;
        if USE_GROUPING.contains(&operation) {
            self.unused = None;
        }
        if !KEEP_GROUPING.contains(&operation) {
            self.check_grouping()?;
            self.key.clear();
        }
        if let ("group_by", Some(argument)) = (operation, argument) {
            (self.key, self.unused) = (argument.texts()?, Some(step));
        }
        Ok(())
    }

    fn call(&self, streams: &Streams<'_>, stream: &Stream, operation: &str, argument: &Node) -> Spec<Stream> {
        let grouped = stream.regroup(&self.key.iter().map(|&name| name.to_owned()).collect::<Vec<_>>());
        Ok(match operation {
            "each" => stream.each_sql(&named_texts(argument)?),
            "map" => stream.map_sql(&named_texts(argument)?),
            "flat_map" => stream.flat_map_sql(&named_texts(argument)?),
            "filter" => stream.filter_sql(argument.text()?),
            "project" => stream.project(&argument.texts()?),
            "peek" => stream.peek_log(argument.text()?),
            "min_by" => stream.min_by(argument.text()?),
            "max_by" => stream.max_by(argument.text()?),
            "min" => stream.min_sql(&order(argument)?),
            "max" => stream.max_sql(&order(argument)?),
            "first_n" => {
                let options = argument.table(&["n", "order"])?;
                stream.first_n(options.require("n")?.count()?, options.get("order").map(order).transpose()?.as_deref())
            }
            "partition_by" => stream.partition_by(&argument.texts()?),
            "partition" => stream.partition_sql(argument.text()?),
            "parallelism" => stream.parallelism_hint(argument.count()?),
            "group_by" => stream.group_by(&argument.texts()?).to_stream(),
            "partition_aggregate" => grouped.partition_aggregate(named_texts(argument)?).to_stream(),
            "aggregate" => grouped.aggregate(named_texts(argument)?),
            "persistent_aggregate" => persistent_aggregate(&grouped, argument)?,
            "window" => window(&grouped, argument)?,
            "partition_persist" => {
                let options = argument.table(&["state", "key", "delete_when"])?;
                let (state, key) = (options.require("state")?.text()?, options.require("key")?.texts()?);
                stream
                    .partition_persist(state, &key, options.get("delete_when").map(Node::text).transpose()?)
                    .new_values_stream()
            }
            "state_query" => stream.lookup(state_query(&self.key, argument)?),
            "state_scan" => stream.scan(argument.table(&["state"])?.require("state")?.text()?),
            _ => join(streams, stream, argument)?,
        })
    }
}

fn named_texts(node: &Node) -> Spec<Vec<(&str, &str)>> {
    node.pairs()?.iter().map(|(name, text)| Ok((name.text()?, text.text()?))).collect()
}

/// An `ORDER BY` list, as one text or as a YAML list.
fn order(node: &Node) -> Spec<String> {
    Ok(node.texts()?.join(", "))
}

fn persistent_aggregate(grouped: &GroupedStream, node: &Node) -> Spec<Stream> {
    let options = node.table(&["state", "fields", "emit"])?;
    let is_final = options.get("emit").map_or(Ok(false), |emit| emit.choice(&[("updates", false), ("final", true)]))?;
    let state =
        grouped.persistent_aggregate(options.require("state")?.text()?, named_texts(options.require("fields")?)?);
    Ok(if is_final { state.final_values_stream() } else { state.new_values_stream() })
}

fn window(grouped: &GroupedStream, node: &Node) -> Spec<Stream> {
    let options = node.table(&["state", "tumbling", "sliding", "fields"])?;
    let (length, slide) = match options.one_of(&["tumbling", "sliding"])? {
        ("tumbling", size) => (size, size),
        (_, sizes) => sizes
            .table(&["length", "slide"])
            .and_then(|sizes| Ok((sizes.require("length")?, sizes.require("slide")?)))?,
    };
    let config = match (length.count(), slide.count()) {
        (Ok(length), Ok(slide)) => WindowConfig::sliding_count(length, slide),
        (Err(_), Err(_)) => WindowConfig::sliding_time(length.duration()?, slide.duration()?),
        _ => return Err(slide.fault("length and slide must both be numbers of rows, or both be durations such as 10s")),
    };
    Ok(grouped.window(options.require("state")?.text()?, config, named_texts(options.require("fields")?)?))
}

fn state_query(group_key: &[&str], node: &Node) -> Spec<StateQuery> {
    let options = node.table(&["state", "key", "fields", "on_miss"])?;
    let key = options.get("key").map_or(Ok(group_key.to_vec()), Node::texts)?;
    let mut query = StateQuery::new(options.require("state")?.text()?, key.into_iter().map(str::to_owned).collect());
    if let Some(fields) = options.get("fields") {
        let same_names = |_| fields.texts().map(|names| names.into_iter().map(|name| (name, name)).collect());
        query = named_texts(fields)
            .or_else(same_names)?
            .into_iter()
            .fold(query, |query, (name, field)| query.field(field, name));
    }
    let choices = [("keep", OnMiss::Keep), ("drop", OnMiss::Drop), ("error", OnMiss::Error)];
    Ok(query.on_miss(options.get("on_miss").map_or(Ok(OnMiss::Keep), |node| node.choice(&choices))?))
}

fn join(streams: &Streams<'_>, stream: &Stream, node: &Node) -> Spec<Stream> {
    let options = node.table(&["with", "key", "with_key", "type", "as"])?;
    let (key, other) = (options.require("key")?, streams.find(options.require("with")?)?);
    // Whether a joined row may lack this stream's side, and the other's.
    let types = [("inner", [false, false]), ("left", [false, true]), ("right", [true, false]), ("full", [true, true])];
    let outer = options.get("type").map_or(Ok([false, false]), |node| node.choice(&types))?;
    let side = |stream, key: &Node, is_outer| {
        Ok(if is_outer { JoinSide::outer } else { JoinSide::inner }(stream, &key.texts()?))
    };
    let sides = [side(stream, key, outer[0])?, side(other, options.get("with_key").unwrap_or(key), outer[1])?];
    Ok(streams.topology.join(&sides, &options.get("as").map_or(Ok(Vec::new()), Node::texts)?))
}
