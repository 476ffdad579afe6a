//! The process's limit on open files. The usual soft limit of 1,024 is too low for many shards.

use crate::plan::Plan;

/// About how many descriptors a shard's store and Kafka clients take, with one spout and one broker.
const FILES_PER_SHARD: u64 = 48;

/// Raises the soft limit to the hard one.
pub(super) fn raise_limit() {
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("Can't raise the limit on open files: {cause}");
    }
}

/// Warns at the start, since Kafka's client does not always say so when it runs out of descriptors.
pub(super) fn warn_if_too_few(plan: &Plan) {
    let Ok(limit) = rlimit::Resource::NOFILE.get_soft() else { return };
    // HTTP may take a quarter of the descriptors.
    let needed = FILES_PER_SHARD * u64::from(plan.shards()) * 4 / 3;
    if limit < needed {
        tracing::warn!(
            "This process may open {limit} files, and {} shards need about {needed}, or more with several brokers or \
             spouts. Raise the hard limit, with `ulimit -n` or systemd's LimitNOFILE",
            plan.shards()
        );
    }
}
