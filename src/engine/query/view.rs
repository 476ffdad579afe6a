//! Committed state, as queries see it: one whole batch, which no later write disturbs.

use crate::{
    base::{Error, Result, Txid},
    data::{Fields, Type, Value},
    format::{JsonEncoder, Scalar},
    operator::Totals,
    runtime::StateDef,
    state::{Cell, Checkpoint, Manifest, Pages, Snapshot, StateId, key},
};
use std::sync::Arc;

/// The text that stands for a null in a key.
const NULL: &str = "\\N";

#[derive(Clone)]
pub(crate) struct Committed {
    pub txid: Txid,
    pub manifest: Arc<Manifest>,
    pub snapshot: Arc<dyn Snapshot>,
}

/// The rows of a state whose first key fields have given values.
pub(crate) struct Query {
    state: Arc<StateDef>,
    prefix: Vec<u8>,
    /// Adds each cell's txid and previous value.
    pub with_cells: bool,
    pub limit: usize,
}

impl Query {
    pub fn new(state: &Arc<StateDef>, key: &[String]) -> Result<Self> {
        if let Some(content) = state.hidden_content() {
            return Err(Error::invalid(format!(
                "the state `{}` holds {content}, which can't be looked up. What comes out of its step shows in a sink, or in `tine tap`",
                state.name
            )));
        }
        if key.len() > state.key.len() {
            return Err(Error::invalid(format!(
                "the key of `{}` is [{}], and {} values were given",
                state.name,
                state.key,
                key.len()
            )));
        }
        let mut prefix = Vec::new();
        for (field, text) in state.key.iter().zip(key) {
            let value = match field.ty {
                _ if text == NULL => Ok(Value::Null),
                Type::List(_) => Err("a list can't be looked up. Read the whole state instead".to_owned()),
                _ => Scalar::of(&field.ty)?.read(text),
            };
            key::encode(
                &mut prefix,
                &value.map_err(|cause| Error::invalid(format!("key field `{}`: {cause}", field.name)))?,
            );
        }
        Ok(Self { state: state.clone(), prefix, with_cells: false, limit: usize::MAX })
    }
}

impl Committed {
    pub fn new(checkpoint: &Checkpoint, snapshot: Arc<dyn Snapshot>) -> Self {
        Self { txid: checkpoint.txid, manifest: checkpoint.manifest.clone(), snapshot }
    }

    /// Gives `each` the rows in key order, as JSON objects. True if there were more than the query's limit.
    pub async fn rows(&self, query: &Query, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        let mut writer = RowWriter::new(query, &self.manifest)?;
        let prefix = writer.id.key(&query.prefix);
        let (mut pages, mut left, mut json) = (Pages::new(&*self.snapshot, &prefix, 1024), query.limit, Vec::new());
        while let Some(page) = pages.next().await? {
            for (key, stored) in &page {
                let cell = Cell::decode(stored)?;
                let Some(value) = &cell.value else { continue };
                if left == 0 {
                    return Ok(true);
                }
                left -= 1;
                json.clear();
                writer.write(&mut json, key, value, &cell)?;
                each(&json)?;
            }
        }
        Ok(false)
    }
}

struct RowWriter {
    id: StateId,
    totals: Totals,
    row: JsonEncoder,
    key_len: usize,
    /// For the previous value, if it is wanted.
    values: Option<JsonEncoder>,
}

impl RowWriter {
    fn new(query: &Query, manifest: &Manifest) -> Result<Self> {
        let (state, mut fields) = (&query.state, query.state.fields.clone());
        for (name, ty) in [("txid", Type::Int), ("previous", Type::Json)].into_iter().filter(|_| query.with_cells) {
            let mut name = name.to_owned();
            while fields.names().any(|taken| taken == name) {
                name.insert(0, '_');
            }
            fields = fields.with([crate::data::Field::new(name, ty)])?;
        }
        let values = Fields::new(state.fields[state.key.len()..].iter().cloned())?;
        let (id, totals) = Totals::stored(state, manifest)?;
        Ok(Self {
            id,
            totals,
            row: JsonEncoder::new(&fields, false),
            key_len: state.key.len(),
            values: query.with_cells.then(|| JsonEncoder::new(&values, false)),
        })
    }

    fn write(&mut self, out: &mut Vec<u8>, key: &[u8], value: &[u8], cell: &Cell) -> Result<()> {
        let mut row = self.totals.read(key, value)?;
        if let Some(values) = &self.values {
            let mut previous = Vec::new();
            match &cell.previous {
                Some(stamped) => {
                    values.write(&mut previous, self.totals.read(key, &stamped.value)?.split_off(self.key_len))
                }
                None => previous.extend_from_slice(b"null"),
            }
            row.extend([
                Value::Int(cell.txid.0 as i64),
                Value::Json(String::from_utf8_lossy(&previous).into_owned().into()),
            ]);
        }
        self.row.write(out, row);
        Ok(())
    }
}
