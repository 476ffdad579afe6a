//! What a batch leaves behind besides cells. The ledger's last checkpoint is the truth about a shard.

use super::{exchanged::Exchanged, key::StateId, manifest::Manifest, migrate};
use crate::base::{Error, Result, THIS_SPOUT, Txid, planted, reset_command};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Where a spout stands, in the spout's own terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position(serde_json::Value);

impl Position {
    pub fn new(position: &impl Serialize) -> Result<Self> {
        serde_json::to_value(position)
            .map(Self)
            .map_err(|cause| Error::failed(format!("can't store a position: {cause}")))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0).map_err(|_| {
            Error::invalid(format!(
                "its stored position is of another kind of spout. Undo the edit, or forget that position with {}",
                reset_command(THIS_SPOUT)
            ))
        })
    }
}

/// By the name of the spout.
pub(crate) type Positions = BTreeMap<String, Position>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub txid: Txid,
    /// Random. Two owners may each write a batch of the same txid, and only this tells them apart.
    pub attempt: u64,
    pub time_ms: i64,
    /// The last time that a reset set the job's clock back. The first release drops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_back: Option<SetBack>,
    /// Where the ledger stood before this batch: a store at this checkpoint rolls forward from here.
    pub ledger_offset: i64,
    /// How many cells all batches have changed. It tells a reader of the changelog whether it saw them all.
    pub changes: u64,
    pub positions: Positions,
    /// By Kafka spout, the topics or the pattern that it was set to read. The first release drops it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, BTreeSet<String>>,
    /// Of the spouts that have event time, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub watermarks: BTreeMap<String, Watermarks>,
    /// Later batches whose input is already fixed, in order.
    pub planned: Vec<Planned>,
    pub closing: Closing,
    /// The first release drops it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub receipts: Receipts,
    /// States that were reset, and whose cells later batches have yet to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<StateId>,
    /// Where the ledger stood when all states were last reset. No present state needs a record before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_from: Option<i64>,
    /// Where there are several shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Exchanged>,
    /// The address at which the daemon that wrote it answers queries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A reshard has begun, and no daemon may run the shard until one has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_resharding: bool,
    pub manifest: Arc<Manifest>,
}

/// By the name of the target.
pub(crate) type Receipts = BTreeMap<String, Receipt>;

/// What a Postgres table is known to have taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The last of its batches that the outbox no longer holds.
    pub txid: Txid,
    pub oids: Option<TableOids>,
}

impl Receipt {
    /// What a reset leaves: it holds the table to nothing.
    pub const BLANK: Self = Self { txid: Txid(0), oids: None };
}

/// Postgres gives a table a new oid when it is made again. If `tine_sinks` has a new one too, the whole database has moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableOids {
    pub table: u32,
    pub tine_sinks: u32,
}

/// The batches up to `txid` all ran before `time_ms`, whatever times they were stamped with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetBack {
    pub txid: Txid,
    pub time_ms: i64,
}

/// How far a spout has come in event time, in microseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watermarks {
    /// The spout's own. It never goes back.
    pub watermark: Option<i64>,
    /// The greatest time that it has read.
    pub greatest: Option<i64>,
    /// What that was when the end of its input last closed every window.
    pub closed: Option<i64>,
    /// The greatest time of each Kafka partition, and of each file that is being read.
    pub origins: BTreeMap<String, i64>,
}

/// The input of a batch that has not committed yet, as far as it comes from transactional spouts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Planned {
    pub txid: Txid,
    pub time_ms: i64,
    /// Where each spout ends. It starts where the batch before ended.
    pub until: Positions,
    pub records: BTreeMap<String, usize>,
}

/// How far the states with `emit: final` have come in emitting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Closing {
    NotBegun,
    Emitting { state: StateId, after: Option<Vec<u8>> },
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
            positions: Positions::new(),
            inputs: BTreeMap::new(),
            watermarks: BTreeMap::new(),
            planned: Vec::new(),
            closing: Closing::NotBegun,
            receipts: Receipts::new(),
            dropped: Vec::new(),
            needed_from: None,
            exchange: None,
            owner: None,
            is_resharding: false,
            manifest: Arc::new(manifest),
        }
    }

    /// 53 bits, so that any JSON tool shows it exactly.
    pub fn new_attempt() -> u64 {
        fastrand::u64(..1 << 53)
    }

    pub fn is_same_batch(&self, other: &Self) -> bool {
        self.txid == other.txid && (self.attempt == other.attempt || planted!(NoAttemptIds))
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("every map of a checkpoint has text for keys");
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let read = serde_json::from_slice::<Self>(bytes);
        // One of a newer format may not parse at all.
        let loosely = || serde_json::from_slice::<serde_json::Value>(bytes).ok()?["manifest"]["format"].as_u64();
        match read.as_ref().map_or_else(|_| loosely().unwrap_or(0) as usize, |checkpoint| checkpoint.manifest.format) {
            format if format > migrate::FORMAT => Err(migrate::too_new("the ledger", format)),
            _ => read.map_err(|cause| Error::damaged(format!("a checkpoint can't be read ({cause})"))),
        }
    }
}
