//! A count of a check's rows, with the first few to show.

use crate::{
    data::{Chunk, Fields},
    format::JsonEncoder,
};

const EXAMPLES: usize = 5;
const EXAMPLE_CHARACTERS: usize = 500;

#[derive(Default)]
pub(crate) struct CheckRows {
    /// For a batch it is the change, and so may be negative.
    pub count: i64,
    /// Rows that were added, as JSON.
    pub examples: Vec<String>,
}

impl CheckRows {
    pub fn add(&mut self, chunk: &Chunk, fields: &Fields) {
        let columns = chunk.views(fields);
        for row in 0..chunk.len() {
            self.count += chunk.weight(row);
            if chunk.weight(row) > 0 && self.examples.len() < EXAMPLES {
                let mut json = Vec::new();
                JsonEncoder::new(fields, false).write(&mut json, columns.iter().map(|column| column.get(row)));
                self.examples.push(String::from_utf8_lossy(&json).chars().take(EXAMPLE_CHARACTERS).collect());
            }
        }
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.count += later.count;
        self.examples.extend(later.examples);
        self.examples.truncate(EXAMPLES);
    }
}
