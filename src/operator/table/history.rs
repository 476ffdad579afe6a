//! A table's `history`: each row that a key has had, under its event time.
//!
//! A timeline lists the times of a key's rows, and a sorted map has the rows by time.

use super::stored_row::{RowCodec, TableColumns};
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result, put_signed, put_unsigned},
    data::{Chunk, NO_WATERMARK},
    runtime::{
        Access, Batch, Layout, MapCells, MapEntry, Operator, Output, StateDef, StepTime, TIMES, Time, Timeline,
        Timelines, Timer, ValueCells,
    },
    state::{Key, Manifest, Reader, sortable},
};
use async_trait::async_trait;
use smallvec::SmallVec;
use std::{collections::BTreeMap, sync::Arc};

/// What follows the table's name and a slash, in the name of the keyspace. No field's name starts with a slash.
const SUFFIX: &str = "/history";
const VERSIONS: Layout = Layout::tagged(4);
const ROWS: Layout = Layout::PLAIN;

/// The history of one table, opened for a batch.
pub(super) struct HistoryState {
    pub versions: ValueCells,
    rows: MapCells,
    /// That of the table: a row no longer holds so long after its time.
    pub ttl: Option<i64>,
}

impl HistoryState {
    pub fn keyspace(table: &str) -> String {
        format!("{table}/{SUFFIX}")
    }

    /// Declares that rows are kept for `kept` microseconds after they are replaced. Gives what the writing step needs.
    pub fn declare(table: &mut StateDef, kept: i64, time: &StepTime) -> Access {
        let keyspace = table.hidden_keyspace(SUFFIX, TIMES);
        table.value(keyspace, VERSIONS);
        table.sorted_map(keyspace, ROWS);
        let timers = table.timers(keyspace, time);
        timers.lag = kept;
        Access::writing(&timers.keyspace, Some(timers))
    }

    pub fn open(table: &StateDef, manifest: &Manifest) -> Result<Self> {
        let keyspace = Self::keyspace(&table.name);
        Ok(Self {
            versions: table.declared_value(&keyspace, VERSIONS).open(manifest)?,
            rows: table.declared_map(&keyspace, ROWS).open(manifest)?,
            ttl: table.ttl.as_ref().map(|ttl| ttl.length),
        })
    }

    /// The cell of the row that a key got at a time.
    pub fn row_cell(&self, key: &[u8], time: i64) -> Key {
        // The zero keeps the cells of a table with no key fields apart from the tagged ones.
        let mut entry = [0; 9];
        entry[1..].copy_from_slice(&time.to_be_bytes());
        self.rows.cell(key, &entry)
    }
}

/// When one key got its rows.
pub(super) struct Versions {
    /// What the key held before this time is forgotten.
    pub floor: i64,
    times: BTreeMap<i64, Version>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    Row,
    Delete,
}

/// When one version held. A delete holds for no time.
pub(super) struct Validity {
    pub since: i64,
    pub until: i64,
    pub is_delete: bool,
}

impl Timeline for Versions {
    fn empty() -> Self {
        Self { floor: NO_WATERMARK, times: BTreeMap::new() }
    }

    fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// After the floor, each number is the step from the time before, with a last bit that is set for a delete.
    fn encode(&self, out: &mut Vec<u8>) {
        put_signed(out, self.floor.into());
        let mut earlier = 0_i64;
        for (&time, &version) in &self.times {
            let step = u128::from(time.wrapping_sub(earlier).cast_unsigned());
            put_unsigned(out, step << 1 | u128::from(version == Version::Delete));
            earlier = time;
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let floor = reader.time()?;
        let mut times = BTreeMap::new();
        let mut time = 0_i64;
        while !reader.is_empty() {
            let number: u128 = reader.unsigned()?;
            time = time.wrapping_add((number >> 1) as i64);
            times.insert(time, if number & 1 == 0 { Version::Row } else { Version::Delete });
        }
        Ok(Self { floor, times })
    }

    /// A key is the time. The value is a byte, which is set for a delete.
    fn to_entries(&self, header: &mut Vec<u8>) -> Vec<MapEntry> {
        put_signed(header, self.floor.into());
        let entry = |(&time, &version): (&i64, &Version)| MapEntry {
            key: sortable(time)[..].into(),
            value: [u8::from(version == Version::Delete)][..].into(),
        };
        self.times.iter().map(entry).collect()
    }

    fn from_entries(header: &[u8], entries: &[MapEntry]) -> Result<Self> {
        let mut times = BTreeMap::new();
        for MapEntry { key, value } in entries {
            let version = if Reader(value).byte()? == 0 { Version::Row } else { Version::Delete };
            times.insert(Reader(key).sortable()?, version);
        }
        Ok(Self { floor: Reader(header).time()?, times })
    }
}

impl Versions {
    /// The time of the row that held at a time.
    pub fn at(&self, time: i64, ttl: Option<i64>) -> Option<i64> {
        let (&since, &version) = self.times.range(..=time).next_back()?;
        let has_expired = ttl.is_some_and(|ttl| time.saturating_sub(since) >= ttl);
        (version == Version::Row && !has_expired).then_some(since)
    }

    pub fn validities(&self, ttl: Option<i64>) -> impl Iterator<Item = Validity> {
        let replaced = self.times.keys().skip(1).chain([&i64::MAX]);
        self.times.iter().zip(replaced).map(move |((&since, &version), &replaced)| {
            let is_delete = version == Version::Delete;
            let expires = if is_delete { since } else { ttl.map_or(i64::MAX, |ttl| since.saturating_add(ttl)) };
            Validity { since, until: expires.min(replaced), is_delete }
        })
    }

    /// Adds a version, and gives the moments at which that lets something be forgotten.
    fn insert(&mut self, time: i64, version: Version, ttl: Option<i64>) -> SmallVec<[i64; 3]> {
        self.times.insert(time, version);
        let mut moments = SmallVec::new();
        let replaces_a_row = self.times.range(..time).next().is_some();
        if version == Version::Delete || replaces_a_row {
            moments.push(time);
        }
        if let Some((&replaced_at, _)) = self.times.range(time + 1..).next() {
            moments.push(replaced_at);
        }
        if let Some(ttl) = ttl {
            moments.push(time + ttl);
        }
        moments
    }

    /// Forgets the rows that no longer held at `reach`. Gives their times.
    fn forget(&mut self, reach: i64, ttl: Option<i64>) -> Vec<i64> {
        let Some((&last, &version)) = self.times.range(..=reach).next_back() else { return Vec::new() };
        let still_holds = self.at(reach, ttl).is_some();
        let kept = self.times.split_off(&if still_holds { last } else { last + 1 });
        let forgotten: Vec<i64> = std::mem::replace(&mut self.times, kept).into_keys().collect();
        if !forgotten.is_empty() {
            let known_from = match ttl {
                Some(ttl) if version == Version::Row && !still_holds => last + ttl,
                _ => last,
            };
            self.floor = self.floor.max(known_from);
        }
        forgotten
    }
}

pub(super) struct HistoryPlan {
    pub table: Arc<StateDef>,
    pub columns: TableColumns,
}

/// Records its rows, and passes them on to the table's own step.
pub(super) struct History {
    plan: Arc<HistoryPlan>,
    input: Vec<Chunk>,
    held: HeldMemory,
}

/// By the group of the key and by time, the stored form of a row. `None` deletes the cell.
type RowChanges = BTreeMap<(usize, i64), Option<Vec<u8>>>;

impl History {
    pub fn new(plan: &Arc<HistoryPlan>, batch: &Batch) -> Self {
        Self { plan: plan.clone(), input: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Encodes the batch's rows. Of two with one key and time, the later counts.
    fn encode_rows(&self, keys: &mut Groups, batch: &Batch) -> Result<RowChanges> {
        let HistoryPlan { table, columns } = &*self.plan;
        let mut codec = RowCodec::new(columns, &batch.manifest.state(&table.name)?.shape)?;
        let mut changes = RowChanges::new();
        let mut groups = Vec::new();
        for chunk in &self.input {
            let views = chunk.views(&columns.fields);
            keys.assign(&views[..columns.key.len()], chunk.len(), &mut groups);
            let stamps = Time::Event.stamps(chunk, batch.time_ms)?;
            for (row, &group) in groups.iter().enumerate() {
                let mut stored = None;
                if !columns.is_delete(chunk, row) {
                    codec.encode(&views, row, stored.insert(Vec::new()));
                }
                changes.insert((group as usize, stamps.get(row).time), stored);
            }
        }
        Ok(changes)
    }
}

#[async_trait]
impl Operator for History {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(2 * chunk.memory())?;
        self.input.push(chunk.clone());
        out.emit(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let due = std::mem::take(&mut out.task.due);
        let table = &self.plan.table;
        let history = HistoryState::open(table, &batch.manifest)?;
        let mut keys = Groups::default();
        let mut changes = self.encode_rows(&mut keys, &batch)?;
        for timer in &due.timers {
            keys.intern(&timer.key);
        }

        let mut stored = Timelines::new(history.versions.load(&keys, &batch.cells).await?, &batch).await?;
        for &(group, time) in changes.keys() {
            stored.want(group, &[], time..=time);
        }
        stored.want_of_all(&[], i64::MIN..=due.reach);
        let mut all: Vec<Versions> = stored.read_all(&batch).await?;
        for (&(group, time), row) in &changes {
            let version = if row.is_some() { Version::Row } else { Version::Delete };
            for moment in all[group].insert(time, version, history.ttl) {
                if moment > due.reach {
                    out.task.effects.timers.push(Timer::new(moment, keys.key(group)));
                }
            }
        }
        for (group, versions) in all.iter_mut().enumerate() {
            for time in versions.forget(due.reach, history.ttl) {
                changes.insert((group, time), None);
            }
            stored.set(group, versions).map_err(|error| table.blame_key(keys.key(group), error))?;
        }
        stored.store(&batch).await?;

        let row_cells = changes.keys().map(|&(group, time)| history.row_cell(keys.key(group), time)).collect();
        let mut rows = batch.cells.load(row_cells).await?;
        for (index, ((group, _), row)) in changes.into_iter().enumerate() {
            table.set(&mut rows, index, keys.key(group), row.as_deref())?;
        }
        batch.cells.store(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        data::Fields,
        state::{Identity, LedgerId, StateId},
    };

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let versions = Versions { floor: 1, times: [(3, Version::Row), (5, Version::Delete)].into() };
        let mut compact = Vec::new();
        versions.encode(&mut compact);
        assert_eq!(compact, [2, 6, 5]);
        let mut header = Vec::new();
        let entries = versions.to_entries(&mut header);
        assert_eq!([&entries[1].key[..], &entries[1].value].concat(), b"\x80\0\0\0\0\0\0\x05\x01");
        assert_eq!(Versions::from_entries(&header, &entries).unwrap().times, versions.times);
        assert_eq!(Versions::decode(&[2, 6, 5]).unwrap().times, versions.times);

        let mut table = StateDef::new("t", Fields::default(), String::new(), Vec::new());
        HistoryState::declare(&mut table, 0, &StepTime { kind: Time::Event, clocks: Vec::new() });
        let empty = Manifest::new(Identity { shards: 1, deployment: String::new(), ledger: LedgerId::Local });
        let manifest = empty.edited(&table.shapes(&empty).into_iter().collect()).unwrap();
        assert_eq!(manifest.states.keys().collect::<Vec<_>>(), ["t", "t//history"]);
        let history = HistoryState::open(&table, &manifest).unwrap();
        assert_eq!(&history.versions.cell(&b"k"[..])[StateId::LEN..], b"\x04k");
        assert_eq!(&history.row_cell(b"k", 1)[StateId::LEN..], b"k\0\0\0\0\0\0\0\0\x01");
    }

    #[test]
    fn fuzz_history() {
        crate::base::fuzz(&[&[2, 6, 5]], |bytes| Versions::decode(bytes).is_ok());
    }
}
