//! Lists the rows of one state as JSON, from one committed batch.

use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type, Value},
    engine::committed::Committed,
    format::JsonEncoder,
    runtime::{RowReader, StateDef, encode_key_field, has_spilled},
    state::{Cell, KeyRange, KeySet, Manifest, RangePages, Reader, key},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use std::{fmt, sync::Arc};

/// A longer key is not put into a bookmark whole, since that must fit in a URL.
const MAX_BOOKMARK_BYTES: usize = 1024;
/// How many cells are read at a time.
const PAGE_CELLS: usize = 1024;

/// Asks for the rows of a state whose first key fields have given values.
pub(crate) struct Query {
    state: Arc<StateDef>,
    /// Those values, encoded as the start of a key.
    prefix: Vec<u8>,
    /// Adds each cell's txid and previous value to its row.
    pub with_cells: bool,
    /// The most rows to give.
    pub limit: usize,
    /// No row follows once those before have so many bytes.
    pub max_bytes: usize,
    /// Where an earlier page has ended.
    pub after: Option<Bookmark>,
}

/// A place in a state's rows. It goes by key, so it holds in any later batch.
pub(crate) struct Bookmark {
    /// The encoded key of the last row that was given. With no copies given, it is just enough of the next row's.
    key: Vec<u8>,
    /// How many copies of that row were given, if it has more.
    copies: Option<u64>,
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(&self.key))?;
        self.copies.map_or(Ok(()), |copies| write!(f, ".{copies}"))
    }
}

impl Bookmark {
    /// The place after a row of `last`, and before copy number `copy` of the row of `next`.
    fn between(last: Vec<u8>, next: &[u8], copy: u64) -> Self {
        if last == next {
            return Self { key: last, copies: Some(copy) };
        }
        if last.len() <= MAX_BOOKMARK_BYTES {
            return Self { key: last, copies: None };
        }
        let shared = last.iter().zip(next).take_while(|(one, other)| one == other).count();
        Self { key: next[..=shared].to_vec(), copies: Some(0) }
    }

    /// Reads what it prints as. `None` unless that is of a key of this state.
    pub fn parse(text: &str, state: &StateDef) -> Option<Self> {
        let (key, copies) = match text.split_once('.') {
            Some((key, copies)) => (key, Some(copies.parse().ok()?)),
            None => (text, None),
        };
        let key = URL_SAFE_NO_PAD.decode(key).ok()?;
        if copies == Some(0) {
            return Some(Self { key, copies });
        }
        let mut reader = Reader(&key);
        for field in state.key.iter() {
            key::decode(&mut reader, &field.ty).ok()?;
        }
        reader.is_empty().then_some(Self { key, copies })
    }
}

impl Query {
    /// `key` has the values of the first key fields, as text. With none, the query asks for the whole state.
    pub fn new(state: &Arc<StateDef>, key: &[String]) -> Result<Self> {
        if let Some(content) = state.hidden_content() {
            let cure = match state.open_windows {
                Some(_) => "Read them with `tine sql`, or POST /v1/sql",
                None => "What comes out of its step shows in a sink, or in `tine tap`",
            };
            return Err(Error::invalid(format!(
                "the state `{}` holds {content}, which can't be looked up",
                state.name
            ))
            .advise(cure));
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
            encode_key_field(&mut prefix, field, text)?;
        }
        Ok(Self {
            state: state.clone(),
            prefix,
            with_cells: false,
            limit: usize::MAX,
            max_bytes: usize::MAX,
            after: None,
        })
    }

    /// The keys that start with the prefix, from the bookmark's on.
    fn keys(&self) -> KeySet {
        let prefix = self.prefix.clone();
        let from = match &self.after {
            Some(Bookmark { key, .. }) if key.starts_with(&prefix) => key[prefix.len()..].to_vec(),
            Some(Bookmark { key, .. }) if *key > prefix => return KeySet::Listed(Vec::new()),
            _ => Vec::new(),
        };
        KeySet::Ranges(vec![KeyRange { prefix, from, to: None }])
    }

    /// How many copies of a key's row earlier pages have had.
    fn copies_given(&self, key: &[u8]) -> u64 {
        match &self.after {
            Some(after) if after.key == key => after.copies.unwrap_or(u64::MAX),
            _ => 0,
        }
    }
}

impl Committed {
    /// Hands `each` the rows in key order, as JSON objects. If there were more than the query's limits, gives where they go on.
    pub async fn rows(&self, query: &Query, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<Option<Bookmark>> {
        self.check_filled(query.state.views())?;
        let mut writer = RowWriter::new(query, &self.manifest)?;
        let cells = writer.reader.cells;
        let mut pages = RangePages::new(cells.prefix(), Arc::new(query.keys()));
        let mut rows_left = query.limit;
        let mut bytes = 0;
        let mut json = Vec::new();
        let mut last_key = Vec::new();
        while let Some(page) = pages.next(&*self.snapshot, PAGE_CELLS).await? {
            for (stored_key, stored) in &page {
                let cell = Cell::decode(stored)?;
                let Some(value) = cell.value else { continue };
                let Some((row, copies)) = writer.reader.read_scanned(&*self.snapshot, stored_key, value).await? else {
                    continue;
                };
                let key = cells.key_of(stored_key);
                json.clear();
                writer.write(&mut json, row, cell)?;
                for copy in query.copies_given(key)..copies {
                    if rows_left == 0 || bytes >= query.max_bytes {
                        return Ok(Some(Bookmark::between(last_key, key, copy)));
                    }
                    rows_left -= 1;
                    bytes += json.len();
                    each(&json)?;
                    key.clone_into(&mut last_key);
                }
            }
        }
        Ok(None)
    }
}

/// Turns a state's cells into JSON objects.
struct RowWriter {
    reader: RowReader,
    row_encoder: JsonEncoder,
    /// Writes a cell's previous value, if the query wants it.
    previous_encoder: Option<JsonEncoder>,
}

impl RowWriter {
    fn new(query: &Query, manifest: &Manifest) -> Result<Self> {
        let state = &query.state;
        let mut fields = state.fields.clone();
        if query.with_cells {
            fields = with_extra_field(fields, "txid", Type::Int)?;
            fields = with_extra_field(fields, "previous", Type::Json)?;
        }
        let value_fields = Fields::new(state.fields[state.key.len()..].iter().cloned())?;
        Ok(Self {
            reader: state.reader(manifest)?,
            row_encoder: JsonEncoder::new(&fields, false),
            previous_encoder: query.with_cells.then(|| JsonEncoder::new(&value_fields, false)),
        })
    }

    fn write(&mut self, out: &mut Vec<u8>, mut row: Vec<Value<'static>>, cell: Cell<'_>) -> Result<()> {
        if let Some(encoder) = &self.previous_encoder {
            let mut json = Vec::new();
            // Of a value in pieces, only those that the batch changed have their previous bytes.
            match cell.previous.filter(|previous| !has_spilled(previous.value)) {
                Some(previous) if self.reader.copies(previous.value)? > 0 => {
                    let mut values = Vec::new();
                    self.reader.read_value(previous.value, &mut values)?;
                    encoder.write(&mut json, values);
                }
                _ => json.extend_from_slice(b"null"),
            }
            row.push(Value::Int(cell.txid.0 as i64));
            row.push(Value::Json(String::from_utf8_lossy(&json).into_owned().into()));
        }
        self.row_encoder.write(out, row);
        Ok(())
    }
}

/// Appends a field, with as many underscores before its name as set it apart from the state's own fields.
fn with_extra_field(fields: Fields, name: &str, ty: Type) -> Result<Fields> {
    let mut name = name.to_owned();
    while fields.names().any(|taken| taken == name) {
        name.insert(0, '_');
    }
    fields.with([Field::new(name, ty)])
}
