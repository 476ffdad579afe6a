//! States of rows by key: what writes them, and what looks them up.

mod as_of;
mod dedup;
mod emit_final;
mod history;
mod lookup;

pub(crate) use as_of::AsOf;
pub(crate) use dedup::Dedup;
pub(crate) use emit_final::EmitFinal;
pub(crate) use history::{HEAD, History};
pub use lookup::OnMiss;
pub(crate) use lookup::{Lookup, LookupPlan, Scan};
