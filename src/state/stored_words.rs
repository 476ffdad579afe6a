//! The words of stored format 1 that Tine reads back out of a manifest.
//!
//! **Never reword these.** They look like messages, but users' manifests hold them, and each start compares those with
//! what the topology gives now. One changed letter would refuse a job's state, or misread its cells.
//!
//! The same holds for the text that is compared whole: each [`StateShape::kind`](super::shape::StateShape::kind), such
//! as `a table`, the canonical text of each aggregate's call, and the names of types. `migrations/README.md` describes
//! the format, and golden tests pin it.

/// Parts a user's state from the rest of the name of one of its hidden keyspaces, as in `totals/ids`.
pub(super) const KEYSPACE_SEPARATOR: char = '/';

/// Marks the name of a hidden keyspace that holds when keys were last written. It comes and goes with a `ttl`.
pub(crate) const TTL_MARK: &str = "//ttl";

/// Starts the kind of a hidden keyspace that holds a distinct count's elements. Their type follows.
pub(crate) const ELEMENTS_OF: &str = "elements of ";

/// Ends the `field` of a part that was retired because its field was widened.
pub(super) const WIDENED_FIELD_SUFFIX: &str = " (widened)";
/// Starts the `call` of such a part.
pub(super) const WIDENED_CALL_PREFIX: &str = "widened: ";

/// Ends the `field` of a part that was retired because its field was removed.
pub(super) const REMOVED_FIELD_SUFFIX: &str = " (removed)";
/// Starts the `call` of such a part.
pub(super) const REMOVED_CALL_PREFIX: &str = "removed: ";

// The functions that have their own rules for widening, as a part's `call` names them.
pub(super) const SUM: &str = "sum";
pub(super) const AVG: &str = "avg";
pub(super) const ARRAY_AGG: &str = "array_agg";

// The types that have their own rules for widening, as `Type` prints them.
pub(super) const INT: &str = "int";
pub(super) const FLOAT: &str = "float";
/// Starts the name of a decimal type, wherever it stands in a kind or a type. `18,2)` or the like follows.
pub(super) const DECIMAL_PREFIX: &str = "decimal(";

/// Starts the kind of a view's state. The fingerprint of its query follows.
pub(crate) const VIEW_KIND: &str = "view ";

/// Starts the kind of the keyspace in which a table with a `version` keeps those of its deleted keys.
pub(crate) const VERSIONS_KIND: &str = "the versions of deleted keys, by";
