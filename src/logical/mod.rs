//! The logical plan: what a topology says, as plain data.
//!
//! ```text
//! YAML ─► Rust builder ─► nodes ─► derive ─► properties ─► lower ─► dataflow ─► stages
//! ```
//!
//! A front end only adds [`Node`]s to a [`Graph`]. A node has an [`Operation`] with the user's own arguments, its
//! inputs, and its place in the user's file. Nothing is checked or built then. Two passes follow:
//!
//! 1. [`derive_properties`] checks each node against its inputs, and works out the [`Properties`] of its rows.
//! 2. Lowering has each operation add the steps that carry it out, through a [`Lowering`].
//!
//! A node's inputs come before it, so both passes take the nodes in order. Only a lookup may depend on a later node: the
//! one that writes its state. `inference` finds out such a state's fields first.

mod analysis;
mod catalog;
mod context;
mod derive;
mod doubt;
mod graph;
mod inference;
mod lowered;
mod lowering;
mod meaning;
mod operation;
mod options;
mod order;
mod properties;

pub(crate) use analysis::{Analysis, Mistake};
pub(crate) use catalog::{RowSchema, RowSchemas, StateKind, WrittenState};
pub(crate) use context::{Context, Vocabulary};
pub(crate) use derive::{Preview, derive_properties, infer_schemas, looks_ahead};
pub(crate) use doubt::{Doubt, DoubtKind};
pub(crate) use graph::{
    Allowance, FileDoubt, FilePlace, ForwardDeclaration, Graph, NamedStream, Node, NodeKind, SqlQuery,
};
pub(crate) use inference::MAX_ROUNDS;
pub(crate) use lowered::{LoweredNodes, lower_alone};
pub(crate) use lowering::{InputSide, Lowering, Pairing, Tip};
pub(crate) use meaning::{Digest, Meaning};
pub(crate) use operation::{
    Derived, KeySource, NodeRole, Operation, OrderNeed, Repeats, RowOrder, StateUse, ViewTrace,
};
pub use options::LedgerKind;
pub(crate) use options::Options;
pub(crate) use order::{Cause, Reordering, reorderings};
pub(crate) use properties::{ChangeKind, NodeId, Partitioning, Properties, RelationFacts, RowTime};
