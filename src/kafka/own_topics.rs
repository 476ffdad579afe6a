//! The names of the topics that Tine makes for itself.

/// What follows a topology's name in those of its own topics.
pub(crate) const LEDGER_SUFFIX: &str = "-tine-ledger";
pub(crate) const EXCHANGE_SUFFIX: &str = "-tine-exchange";

/// Whether a topic is the ledger or the exchange of some topology.
pub(crate) fn is_tines(topic: &str) -> bool {
    topic.ends_with(LEDGER_SUFFIX) || topic.ends_with(EXCHANGE_SUFFIX)
}
