//! The one interface through which steps run any aggregate.

use crate::{
    base::Result,
    data::{Chunk, Value},
};

/// An *accumulator* holds the running values of one aggregate, for many groups at once.
///
/// A *group* is the rows of one key, or of one key and window. Groups are known only by their index, from 0, so one
/// dynamic call can fold a whole chunk.
///
/// An implementer may assume that [`Self::resize`] has made room for every group that it is given, and that arguments
/// have the types that its aggregate was fitted to. It must not trust saved bytes, which may be damaged: they give an
/// error, and never a panic.
///
/// A caller may assume that merging what a group saved into an empty group restores it. Whether saved bytes also merge
/// into a group that has rows depends on the aggregate's [`Kind`](super::function::Kind).
pub(crate) trait Accumulator: Send {
    /// Sets the number of groups, by adding empty ones or dropping the last ones.
    fn resize(&mut self, groups: usize);

    /// Folds row `n` of `arguments` into the group `groups[n]`, for each row in order.
    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()>;

    /// Folds in what [`Self::save`] wrote, as if those rows came after the group's own.
    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()>;

    /// Appends the group's running value, in its stored form.
    fn save(&self, group: usize, out: &mut Vec<u8>);

    /// Appends the group's answer. A general aggregator gives any number of rows, and all others one value.
    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()>;

    /// About how many bytes all groups hold, for the memory budget.
    fn memory(&self) -> usize;

    /// The digits of a group's sum, even if it is too large for its type. Other aggregates give `None`.
    fn digits(&self, _group: usize) -> Option<String> {
        None
    }

    /// The group whose total was too large, if that is why the last call failed.
    fn take_overflow(&mut self) -> Option<usize> {
        None
    }

    /// Takes the elements of a distinct count out, to be stored a cell each. They no longer count.
    fn take_elements(&mut self, _group: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Counts one of the elements that were taken out, which proved to be new.
    fn count_element(&mut self, _group: usize) {}
}
