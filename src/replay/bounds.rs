//! The values of `--from` and `--at`: where a user wants a replay to begin, or to end.

use crate::{
    base::{Error, Result, unknown_name},
    plan::Plan,
    runtime::SpoutNode,
    spout::{ResetTarget, Start},
};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    by_spout: BTreeMap<String, ResetTarget>,
    /// For the spouts that are not named, in the order given.
    unnamed: Vec<ResetTarget>,
}

impl Bounds {
    /// Each text is `POSITION` or `SPOUT=POSITION`.
    pub fn parse(texts: &[String], plan: &Plan) -> Result<Self> {
        let spouts = || plan.spouts.iter().map(|spout| &*spout.name);
        let mut bounds = Self::default();
        for text in texts {
            match text.split_once('=') {
                Some((spout, position)) if spouts().any(|known| known == spout) => {
                    bounds.by_spout.insert(spout.to_owned(), ResetTarget::parse(position)?);
                }
                Some((spout, _)) => return Err(Error::invalid(unknown_name("spout", spout, spouts()))),
                None => bounds.add_unnamed(ResetTarget::parse(text)?, plan)?,
            }
        }
        Ok(bounds)
    }

    /// Offsets go to the spouts that read their topics.
    fn add_unnamed(&mut self, target: ResetTarget, plan: &Plan) -> Result<()> {
        let of_kafka = Vec::from_iter(plan.spouts.iter().filter(|spout| spout.factory.kind().uses_kafka));
        if of_kafka.is_empty() {
            target.without_offsets(None)?;
        }
        let ResetTarget::Offsets(offsets) = target else {
            self.unnamed.push(target);
            return Ok(());
        };
        for offset in offsets {
            let reads_topic =
                |spout: &SpoutNode| offset.topic.as_ref().is_some_and(|topic| spout.factory.inputs().contains(topic));
            let readers = Vec::from_iter(of_kafka.iter().filter(|spout| of_kafka.len() == 1 || reads_topic(spout)));
            if readers.is_empty() {
                return Err(Error::invalid(
                    "the job has several Kafka spouts. Say which is meant, as SPOUT=PARTITION:OFFSET",
                ));
            }
            for spout in readers {
                let known = self.by_spout.entry(spout.name.to_string()).or_insert(ResetTarget::Offsets(Vec::new()));
                if let ResetTarget::Offsets(known) = known {
                    known.push(offset.clone());
                }
            }
        }
        Ok(())
    }

    /// Fails for a position that can be an end, and not a beginning.
    pub fn check_beginnings(&self) -> Result<()> {
        if self.by_spout.values().chain(&self.unnamed).any(|target| *target == ResetTarget::Committed) {
            return Err(Error::invalid("a replay ends at `committed`. Write earliest, a time or PARTITION:OFFSET"));
        }
        Ok(())
    }

    pub(super) fn names(&self, spout: &str) -> bool {
        self.by_spout.contains_key(spout)
    }

    pub(super) fn forget(&mut self, spout: &str) {
        self.by_spout.remove(spout);
    }

    /// Where a spout begins. A table needs the last record of each key however old that is, so a time passes it by.
    pub(super) fn beginning_of(&self, spout: &SpoutNode, is_table: bool) -> Option<&ResetTarget> {
        let takes_any = spout.factory.kind().uses_kafka && !is_table;
        let fits = |target: &&ResetTarget| takes_any || **target == ResetTarget::Start(Start::Earliest);
        self.by_spout.get(&*spout.name).or_else(|| self.unnamed.iter().find(fits))
    }

    pub(super) fn end_of(&self, spout: &SpoutNode) -> Option<&ResetTarget> {
        let unnamed = if spout.factory.kind().uses_kafka { self.unnamed.first() } else { None };
        self.by_spout.get(&*spout.name).or(unnamed).filter(|&target| *target != ResetTarget::Committed)
    }
}
