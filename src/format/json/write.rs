//! Writes rows as JSON objects.

use crate::{
    data::{Chunk, Fields, Value},
    format::text::{serialize, write_json},
};
use std::borrow::Borrow;

/// Writes rows that have given fields, each as one object with a key for every field.
#[derive(Clone, Debug)]
pub(crate) struct JsonEncoder {
    /// Each field's `"name":`, escaped once.
    labels: Vec<Vec<u8>>,
    quote_decimals: bool,
}

impl JsonEncoder {
    pub fn new(fields: &Fields, quote_decimals: bool) -> Self {
        let mut labels = Vec::new();
        for name in fields.names() {
            let mut label = Vec::new();
            serialize(&mut label, name);
            label.push(b':');
            labels.push(label);
        }
        Self { labels, quote_decimals }
    }

    /// The object of each row of a chunk that has this encoder's fields.
    pub fn objects<'a>(&'a self, chunk: &'a Chunk, fields: &Fields) -> impl Iterator<Item = Vec<u8>> + use<'a> {
        let columns = chunk.views(fields);
        (0..chunk.len()).map(move |row| {
            let mut json = Vec::new();
            self.write(&mut json, columns.iter().map(|column| column.get(row)));
            json
        })
    }

    /// Appends the object of one row, whose values are in the order of the fields.
    pub fn write<'a>(&self, out: &mut Vec<u8>, row: impl IntoIterator<Item = impl Borrow<Value<'a>>>) {
        out.push(b'{');
        for (index, (label, value)) in self.labels.iter().zip(row).enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(label);
            write_json(out, value.borrow(), self.quote_decimals);
        }
        out.push(b'}');
    }
}
