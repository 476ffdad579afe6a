//! The builder: the handles through which a program, or a topology file, makes a logical plan.
//!
//! A call only adds a node. It returns no error, so that calls can be chained: [`Daemon::new`](crate::Daemon::new)
//! reports the first mistake. Each operation's own methods of [`Stream`] stand beside that operation, in `operator`.

mod builder;
mod grouped;
mod names;
mod options;
mod registry;
mod source;
mod states;
mod stream;

pub(crate) use builder::MAX_PARTITIONS;
pub use builder::Topology;
pub use grouped::GroupedStream;
pub(crate) use names::{owned, owned_fields};
pub(crate) use options::StateOption;
pub use options::StateOptions;
pub(crate) use registry::MakeStep;
pub use registry::Registry;
pub use source::Source;
pub(crate) use source::TableOptions;
pub use states::TridentState;
pub use stream::Stream;
