//! The first step of an aggregate: works out each row's key and arguments.

use super::aggregation::{Aggregation, Argument};
use crate::{
    base::Result,
    data::{Chunk, Fields},
    runtime::{Operator, Output, RowLimit},
};
use std::{ops::Range, sync::Arc};

#[derive(Clone)]
pub(crate) struct Prepare {
    aggregation: Arc<Aggregation>,
    /// Columns of the input that follow the prepared ones.
    extra: Range<usize>,
    /// Where the rows are for a state.
    limit: Option<RowLimit>,
}

impl Prepare {
    /// `input` has the stream's own fields.
    pub fn new(aggregation: &Arc<Aggregation>, input: &Fields) -> Self {
        Self { aggregation: aggregation.clone(), extra: 0..0, limit: aggregation.row_limit(input) }
    }

    /// Also passes on these columns of the input, after the prepared ones.
    pub fn keeping(self, extra: Range<usize>) -> Self {
        Self { extra, ..self }
    }
}

impl Operator for Prepare {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        // Each argument joins the chunk, so that a row which fails in one is left out of all.
        let mut selected = self.aggregation.key_columns.clone();
        for member in &self.aggregation.members {
            for argument in &member.arguments {
                match argument {
                    Argument::Column(column) => selected.push(*column),
                    Argument::Computed(expression) => {
                        selected.push(chunk.columns.len());
                        chunk = out.append(expression, chunk)?;
                    }
                }
            }
            if let Some(filter) = &member.filter {
                selected.push(chunk.columns.len());
                chunk = out.append(filter, chunk)?;
            }
        }
        selected.extend(self.extra.clone());
        let mut prepared = chunk.select(&selected);
        if let Some(limit) = &self.limit {
            prepared = limit.keep(&chunk, prepared, out)?;
        }
        out.emit(prepared)
    }
}
