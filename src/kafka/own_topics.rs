//! The names of the topics that Tine makes for itself.

/// What follows a topology's name in the name of its ledger topic.
pub(crate) const LEDGER_SUFFIX: &str = "-tine-ledger";
/// What follows a topology's name in the name of its exchange topic.
pub(crate) const EXCHANGE_SUFFIX: &str = "-tine-exchange";

/// Whether a topic is the ledger or the exchange of some topology.
pub(crate) fn is_tines(topic: &str) -> bool {
    topic.ends_with(LEDGER_SUFFIX) || topic.ends_with(EXCHANGE_SUFFIX)
}
