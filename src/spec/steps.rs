//! The steps of a stream or query, each a call of the builder.

use super::{
    grammar,
    node::{Node, Spec},
    stateful,
    streams::Streams,
};
use crate::topology::Stream;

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
        let (name, argument) = step.operation()?;
        let (operation, stream) = (name.text()?, self.stream.after_steps(index));
        let known = || grammar::STEP.names();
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
                let options = argument.table(&grammar::FIRST_N)?;
                stream.first_n(options.require("n")?.count()?, options.get("order").map(order).transpose()?.as_deref())
            }
            "partition_by" => stream.partition_by(&argument.texts()?),
            "partition" => stream.partition_sql(argument.text()?),
            "parallelism" => stream.parallelism_hint(argument.count()?),
            "group_by" => stream.group_by(&argument.texts()?).to_stream(),
            "partition_aggregate" => grouped.partition_aggregate(named_texts(argument)?).to_stream(),
            "aggregate" => grouped.aggregate(named_texts(argument)?),
            "persistent_aggregate" => stateful::persistent_aggregate(&grouped, argument)?,
            "window" => stateful::window(&grouped, argument)?,
            "partition_persist" => stateful::partition_persist(stream, argument)?,
            "state_query" => stream.lookup(stateful::state_query(&self.key, argument)?),
            "state_scan" => stream.scan(argument.table(&grammar::STATE_SCAN)?.require("state")?.text()?),
            "dedup" => stateful::dedup(stream, argument)?,
            _ => stateful::join(streams, stream, argument)?,
        })
    }
}

pub(super) fn named_texts(node: &Node) -> Spec<Vec<(&str, &str)>> {
    node.pairs()?.iter().map(|(name, text)| Ok((name.text()?, text.text()?))).collect()
}

/// An `ORDER BY` list, as one text or as a YAML list.
fn order(node: &Node) -> Spec<String> {
    Ok(node.texts()?.join(", "))
}
