//! `process`: a user's function with a state of its own under each key.
//!
//! All that a key has, its values, the entries of its maps and its timers, is in one bag. So most keys are one cell, which is
//! read ahead, and a large map is read a page at a time. `entries` has that bag, `state` is what the function sees of it,
//! `calls` runs the function, and `node` adds the step.

mod calls;
mod entries;
mod map_key;
mod node;
mod state;

pub use calls::ProcessFunction;
pub use map_key::MapKey;
pub use state::{KeyMap, KeyState, KeyValue};
