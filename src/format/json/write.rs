//! Writes rows as JSON objects.

use crate::{
    data::{Chunk, Fields, Value},
    format::text::{serialize, write_json},
};

/// Writes rows as JSON objects.
#[derive(Clone, Debug)]
pub(crate) struct JsonEncoder {
    /// Each field's `"name":`, escaped once.
    labels: Vec<Vec<u8>>,
    quote_decimals: bool,
}

impl JsonEncoder {
    pub fn new(fields: &Fields, quote_decimals: bool) -> Self {
        let label = |name| {
            let mut label = Vec::new();
            serialize(&mut label, name);
            label.push(b':');
            label
        };
        Self { labels: fields.names().map(label).collect(), quote_decimals }
    }

    /// Each row of a chunk that has this encoder's fields.
    pub fn objects<'a>(&'a self, chunk: &'a Chunk, fields: &Fields) -> impl Iterator<Item = Vec<u8>> + use<'a> {
        let columns = chunk.views(fields);
        (0..chunk.len()).map(move |row| {
            let mut json = Vec::new();
            self.write(&mut json, columns.iter().map(|column| column.get(row)));
            json
        })
    }

    pub fn write<'a>(&self, out: &mut Vec<u8>, row: impl IntoIterator<Item = Value<'a>>) {
        out.push(b'{');
        for (index, (label, value)) in self.labels.iter().zip(row).enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(label);
            write_json(out, &value, self.quote_decimals);
        }
        out.push(b'}');
    }
}
