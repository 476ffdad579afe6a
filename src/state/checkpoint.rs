//! What a batch leaves behind besides cells. The ledger's last checkpoint is the truth about a shard.

use super::{
    exchanged::Exchanged,
    extent::Extent,
    floors::Floors,
    history::History,
    key::StateId,
    manifest::{LedgerId, Manifest},
    migrate,
    position::Positions,
    shape::users_name,
    switch::Switch,
};
use crate::base::{Error, Result, Txid, planted};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A *checkpoint* is all that a shard needs, besides its cells, to go on after one batch.
///
/// Each batch makes one. It is written to the store with the batch's cells, and committed to the ledger with the
/// batch's output. So the ledger's last checkpoint tells recovery all that it needs, however large the state is. A
/// checkpoint may be committed again with changes, as by a reset, and is then still of the same batch.
///
/// It is stored as JSON under these field names, so that an operator can read it with any consumer. A field that "the
/// first release drops" is one that Tine's first release does not know, and leaves out of the checkpoints it writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub txid: Txid,
    /// A random id. Two owners may each write a batch of the same txid, and only this tells them apart.
    pub attempt: u64,
    /// The batch's processing time, in milliseconds since 1970.
    pub time_ms: i64,
    /// The last time that a reset set the job's clock back. The first release drops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_back: Option<SetBack>,
    /// Where the ledger stood before this batch: a store at this checkpoint rolls forward from here.
    pub ledger_offset: i64,
    /// How many cells all batches have changed. In format 1, the count tells a replay whether it met them all.
    pub changes: u64,
    /// Which blocks the changelog has. Format 1 has none, and neither has the local ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changelog: Option<Extent>,
    /// Where each spout stands after this batch.
    pub positions: Positions,
    /// By Kafka spout, the topics or the pattern that it was set to read. The first release drops it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, BTreeSet<String>>,
    /// How far each spout that has event time has come, by the spout's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub watermarks: BTreeMap<String, Watermarks>,
    /// Later batches whose input is already fixed, in order.
    pub planned: Vec<Planned>,
    pub closing: Closing,
    /// The fills of new views that are under way.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fills: Fills,
    /// The failing rows of views that are yet to be judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_failures: Option<HeldFailures>,
    /// Which cells have expired, though the store may still have them. Format 1 has no floors.
    #[serde(default, skip_serializing_if = "Floors::is_empty")]
    pub floors: Floors,
    /// What each Postgres target is known to have taken. The first release drops it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipts: Receipts,
    /// States that were reset, and whose cells later batches have yet to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<StateId>,
    /// Where the ledger stood when all states were last reset. No present state needs a record before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_from: Option<i64>,
    /// Where the shard stands in the exchange, if the job has several shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Exchanged>,
    /// The address at which the daemon that wrote this checkpoint answers queries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A reshard has begun, and no daemon may run the shard until one has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_resharding: bool,
    /// A recompute is switching the job over. Format 1 has no such mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<Switch>,
    /// What the states were made of. The first release drops it.
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: Arc<History>,
    pub manifest: Arc<Manifest>,
}

/// A *fill* gives a new view the rows that one of its inputs has stored. By `VIEW/INPUT`, this has the key of the last cell
/// that each has read.
pub(crate) type Fills = BTreeMap<String, Vec<u8>>;

/// The views that have yet to get all the stored rows of their inputs.
pub(crate) fn filling_views(fills: &Fills) -> BTreeSet<String> {
    fills.keys().map(|fill| users_name(fill).to_owned()).collect()
}

/// Failing rows that are *held* as cells, since they may fail only because a view has had just a part of some change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldFailures {
    pub rows: u64,
    /// The time of the batch since which some have been held.
    pub since_ms: i64,
}

/// Each target's receipt, by the target's name.
pub(crate) type Receipts = BTreeMap<String, Receipt>;

/// A *receipt* is what a Postgres table is known to have taken. A table that later has less has lost rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The last of the table's batches that the outbox no longer holds.
    pub txid: Txid,
    pub oids: Option<TableOids>,
}

impl Receipt {
    /// The receipt that a reset leaves, which holds the table to nothing.
    pub const BLANK: Self = Self { txid: Txid(0), oids: None };
}

/// The object ids of a target's table and of `tine_sinks`.
///
/// Postgres gives a table a new oid when it is made again. If both are new, the whole database has moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableOids {
    pub table: u32,
    pub tine_sinks: u32,
}

/// A reset of the job's clock: the batches up to `txid` all ran before `time_ms`, whatever times they were given.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetBack {
    pub txid: Txid,
    pub time_ms: i64,
}

/// How far a spout has come in event time, in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watermarks {
    /// The spout's own watermark, which never goes back.
    pub watermark: Option<i64>,
    /// The greatest time that the spout has read.
    pub greatest: Option<i64>,
    /// What `greatest` was when the end of the spout's input last closed every window.
    pub closed: Option<i64>,
    /// The greatest time of each Kafka partition, and of each file that is being read.
    pub origins: BTreeMap<String, i64>,
}

/// The input of a batch that has not committed yet, as far as it comes from transactional spouts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Planned {
    pub txid: Txid,
    pub time_ms: i64,
    /// Where each spout's part of the batch ends. That part starts where the batch before ended.
    pub until: Positions,
    /// How many records each spout gives the batch.
    pub records: BTreeMap<String, usize>,
}

/// How far the states with `emit: final` have come in emitting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Closing {
    NotBegun,
    /// The next batch emits the keys of `state` that follow the key `after`.
    Emitting {
        state: StateId,
        after: Option<Vec<u8>>,
    },
    Done,
}

impl Checkpoint {
    /// The checkpoint before the first batch.
    pub fn first(manifest: Manifest, time_ms: i64) -> Self {
        Self {
            txid: Txid(0),
            attempt: Self::new_attempt(),
            time_ms,
            set_back: None,
            ledger_offset: 0,
            changes: 0,
            changelog: None,
            positions: Positions::new(),
            inputs: BTreeMap::new(),
            watermarks: BTreeMap::new(),
            planned: Vec::new(),
            closing: Closing::NotBegun,
            fills: Fills::new(),
            held_failures: None,
            floors: Floors::default(),
            receipts: Receipts::new(),
            dropped: Vec::new(),
            needed_from: None,
            exchange: None,
            owner: None,
            is_resharding: false,
            switch: None,
            history: Arc::default(),
            manifest: Arc::new(manifest),
        }
    }

    /// Has the batches after this one written in this build's format, which earlier releases refuse.
    pub fn upgrade(&mut self) {
        Arc::make_mut(&mut self.manifest).format = migrate::FORMAT;
        if self.changelog.is_none() && self.manifest.identity.ledger != LedgerId::Local {
            self.changelog = Some(Extent::new(self.changes > 0));
        }
    }

    /// Notes that no present state needs a record before this offset, which is where the ledger stands.
    pub fn need_nothing_before(&mut self, offset: i64) {
        self.needed_from = Some(offset);
        if let Some(extent) = &mut self.changelog {
            extent.needed_block = extent.next_block;
        }
    }

    /// A new id for an attempt. It has 53 bits, so that any JSON tool shows it exactly.
    pub fn new_attempt() -> u64 {
        fastrand::u64(..1 << 53)
    }

    /// How many cells the changelog has been given, by changes and by copies.
    pub fn logged_cells(&self) -> u64 {
        self.changes + self.changelog.as_ref().map_or(0, |extent| extent.copied_cells)
    }

    /// Whether both are checkpoints of one attempt of one batch, and so describe the same cells.
    pub fn is_same_batch(&self, other: &Self) -> bool {
        self.txid == other.txid && (self.attempt == other.attempt || planted!(NoAttemptIds))
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("every map of a checkpoint has text for keys");
    }

    /// Reads a checkpoint. One of a newer format is refused as such, and not taken for damage.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let read = serde_json::from_slice::<Self>(bytes);
        if !read.as_ref().is_ok_and(|checkpoint| checkpoint.manifest.format <= migrate::FORMAT) {
            Self::check_format(bytes)?;
        }
        read.map_err(|cause| Error::damaged(format!("a checkpoint can't be read ({cause})")).caused_by(cause))
    }

    /// Fails if a checkpoint, or a patch of one, states a newer format than this release's.
    pub fn check_format(bytes: &[u8]) -> Result<()> {
        match stated_format(bytes) {
            Some(format) if format > migrate::FORMAT => Err(migrate::too_new("the ledger", format)),
            _ => Ok(()),
        }
    }
}

/// The format that a checkpoint states, even if the rest of it is too new to parse.
fn stated_format(bytes: &[u8]) -> Option<usize> {
    let json: serde_json::Value = serde_json::from_slice(bytes).ok()?;
    let format = json["manifest"]["format"].as_u64()?;
    Some(format as usize)
}
