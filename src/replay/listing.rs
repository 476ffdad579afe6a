//! Reads two tables side by side in the order of their keys, with little of either in memory.

use super::{table::Table, workspace::Workspace};
use crate::{
    base::{Budget, Result},
    data::{Fields, Value},
    engine::Committed,
    format::write_json,
    runtime::{Patience, RowScan, Wanted},
    state::{Key, OverlayStore, Reader, Snapshot, WriteBatch, key, put_signed},
};
use std::{cmp::Ordering, collections::VecDeque, sync::Arc};

/// Rows that must be sorted are written to a store each time they take so many bytes. Fewer stay in memory.
const SORTED_BYTES_A_WRITE: usize = 4 << 20;
const SORTED_ROWS_A_READ: usize = 1024;

pub(super) struct Row {
    /// What it is sorted and paired by.
    pub key: Vec<u8>,
    pub values: Vec<Value<'static>>,
    /// A view with no key may have a row several times.
    pub copies: i64,
}

/// What two tables have under one key.
pub(super) enum Pair {
    Old(Row),
    New(Row),
    Both(Row, Row),
}

/// The rows of one table, in the order of their keys.
pub(super) struct Listing {
    /// One for each shard, or one with all rows.
    sources: Vec<Source>,
}

impl Listing {
    pub async fn new(table: &Table, workspace: &Workspace) -> Result<Self> {
        Ok(Self { sources: sources(table, KeyForm::Encoded, "sorted", workspace).await? })
    }

    pub async fn next(&mut self) -> Result<Option<Row>> {
        Ok(least(&mut self.sources).await?.and_then(VecDeque::pop_front))
    }
}

pub(super) struct Pairs {
    old: Vec<Source>,
    new: Vec<Source>,
}

impl Pairs {
    pub async fn new(old: &Table, new: &Table, workspace: &Workspace) -> Result<Self> {
        let form = if old.has_key_types_of(new) { KeyForm::Encoded } else { KeyForm::Text };
        Ok(Self {
            old: sources(old, form, "sorted-old", workspace).await?,
            new: sources(new, form, "sorted-new", workspace).await?,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Pair>> {
        let old = least(&mut self.old).await?;
        let new = least(&mut self.new).await?;
        let order = match (&old, &new) {
            (Some(old), Some(new)) => old[0].key.cmp(&new[0].key),
            _ => Ordering::Equal,
        };
        let old = if order.is_le() { old.and_then(VecDeque::pop_front) } else { None };
        let new = if order.is_ge() { new.and_then(VecDeque::pop_front) } else { None };
        Ok(match (old, new) {
            (Some(old), Some(new)) => Some(Pair::Both(old, new)),
            (Some(old), None) => Some(Pair::Old(old)),
            (None, Some(new)) => Some(Pair::New(new)),
            (None, None) => None,
        })
    }
}

/// The rows in hand of the source whose next key is the least. `None` once all have ended.
async fn least(sources: &mut [Source]) -> Result<Option<&mut VecDeque<Row>>> {
    for source in sources.iter_mut() {
        while source.in_hand.is_empty()
            && let Some(pages) = &mut source.pages
        {
            match pages.next().await? {
                Some(rows) => source.in_hand = rows.into(),
                None => source.pages = None,
            }
        }
    }
    let with_rows = sources.iter_mut().map(|source| &mut source.in_hand).filter(|rows| !rows.is_empty());
    Ok(with_rows.min_by(|one, other| one[0].key.cmp(&other[0].key)))
}

/// Rows in the order of their keys.
struct Source {
    in_hand: VecDeque<Row>,
    /// `None` once it has ended.
    pages: Option<RowPages>,
}

enum RowPages {
    Scanned(Box<Scan>),
    Sorted(Sorted),
}

impl RowPages {
    async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        match self {
            Self::Scanned(scan) => scan.next().await,
            Self::Sorted(sorted) => sorted.next().await,
        }
    }
}

/// `store` names the store in which the rows are sorted, if they must be and are many.
async fn sources(table: &Table, form: KeyForm, store: &str, workspace: &Workspace) -> Result<Vec<Source>> {
    let mut scans = Vec::new();
    for (start, cells) in &table.scans {
        let rows = start(&cells.manifest, Wanted::all(&table.fields))?;
        scans.push(Scan { rows, cells: cells.clone(), table: table.emptied(), form, workspace: workspace.clone() });
    }
    let all_pages = if table.is_sorted && form == KeyForm::Encoded {
        scans.into_iter().map(Box::new).map(RowPages::Scanned).collect()
    } else {
        vec![RowPages::Sorted(Sorted::new(scans, &table.fields, store, workspace).await?)]
    };
    Ok(all_pages.into_iter().map(|pages| Source { in_hand: VecDeque::new(), pages: Some(pages) }).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum KeyForm {
    Encoded,
    /// As JSON, since an edit has changed the key's types.
    Text,
}

/// The rows of one shard, as its state has them.
struct Scan {
    rows: Box<dyn RowScan>,
    cells: Committed,
    table: Table,
    form: KeyForm,
    workspace: Workspace,
}

impl Scan {
    async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        self.workspace.check_stop()?;
        let memory = Arc::new(Budget::new(self.workspace.environment.cluster.memory.batches).reserve());
        let batch = self.cells.batch(Arc::default(), 0, memory, Patience::until(None));
        let Some(chunk) = self.rows.next(&batch).await? else { return Ok(None) };
        let columns = chunk.views(&self.table.fields);
        let mut rows = Vec::with_capacity(chunk.len());
        for row in 0..chunk.len() {
            let values = Vec::from_iter(columns.iter().map(|column| column.get(row).into_owned()));
            let mut key = Vec::new();
            for &index in &self.table.key {
                match self.form {
                    KeyForm::Encoded => key::encode(&mut key, &values[index]),
                    KeyForm::Text => {
                        write_json(&mut key, &values[index], false);
                        key.push(0);
                    }
                }
            }
            rows.push(Row { key, values, copies: chunk.weight(row) });
        }
        Ok(Some(rows))
    }
}

/// Rows that have been sorted by a store. An entry's key is the row's and then a serial number.
struct Sorted {
    entries: Arc<dyn Snapshot>,
    fields: Fields,
    after: Option<Key>,
}

impl Sorted {
    async fn new(scans: Vec<Scan>, fields: &Fields, name: &str, workspace: &Workspace) -> Result<Self> {
        let mut on_disk = None;
        let mut entries = WriteBatch::default();
        let mut serial = 0_u64;
        for mut scan in scans {
            while let Some(rows) = scan.next().await? {
                for Row { mut key, values, copies } in rows {
                    serial += 1;
                    key.extend(serial.to_be_bytes());
                    entries.put(&key, |out| {
                        put_signed(out, copies.into());
                        for value in &values {
                            key::encode(out, value);
                        }
                    });
                }
                if entries.memory() >= SORTED_BYTES_A_WRITE {
                    if on_disk.is_none() {
                        on_disk.insert(workspace.open_store(name).await?).clear().await?;
                    }
                    if let Some(store) = &on_disk {
                        store.write(std::mem::take(&mut entries), false).await?;
                    }
                }
            }
        }
        let store = on_disk.unwrap_or_else(|| Arc::new(OverlayStore::default()));
        store.write(entries, false).await?;
        Ok(Self { entries: store.snapshot().await?, fields: fields.clone(), after: None })
    }

    async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        let page = self.entries.scan(&[], self.after.as_deref(), SORTED_ROWS_A_READ).await?;
        let Some((last, _)) = page.last() else { return Ok(None) };
        self.after = Some(last.clone());
        let mut rows = Vec::with_capacity(page.len());
        for (key, value) in &page {
            let mut reader = Reader(value);
            let copies = reader.time()?;
            let mut values = Vec::new();
            key::decode_row(reader.0, &self.fields, &mut values)?;
            rows.push(Row { key: key[..key.len() - size_of::<u64>()].to_vec(), values, copies });
        }
        Ok(Some(rows))
    }
}
