//! Output for targets outside Kafka. It commits as cells of its batch, is applied afterwards, and the next batch
//! deletes it. So a target sees only committed rows, and by its recorded txid sees them once.

use super::{Committed, Engine};
use crate::{
    data::{Error, ErrorKind, Result, Txid, planted},
    operator::Batch,
    sink::{self, Job, Lines},
    state::{Cell, Key, Reader, StateId, Update, scan_all},
    topology::LedgerKind,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const PIECE_BYTES: usize = 256 << 10;
/// How long a target that is away is left alone.
pub(super) const PAUSE: Duration = Duration::from_millis(500);

/// One batch's output for one target.
#[derive(Default)]
struct Parcel {
    content: Arc<[u8]>,
    rows: u64,
    keys: Vec<Key>,
}

pub(super) struct Outbox {
    job: Job,
    /// Oldest first.
    waiting: BTreeMap<(Txid, String), Parcel>,
    /// The cells of those that were applied since the last batch.
    applied: Vec<Key>,
    /// Why a target was away, and when.
    away: Option<(String, Instant)>,
    /// With more bytes than this waiting, no further batch commits.
    limit: usize,
}

fn key(txid: Txid, target: &str, piece: u32) -> Key {
    StateId::OUTBOX.key(&[&txid.0.to_be_bytes(), target.as_bytes(), &[0], &piece.to_be_bytes()].concat())
}

fn parse_key(key: &[u8]) -> Result<(Txid, String)> {
    let mut reader = Reader(&key[StateId::LEN..]);
    let txid = Txid(u64::from_be_bytes(reader.array()?));
    let target = reader.take(reader.0.len().saturating_sub(5))?;
    Ok((txid, String::from_utf8_lossy(target).into_owned()))
}

impl Outbox {
    /// Applies what the committed state still holds: a crash may have come between its commit and that.
    pub async fn recover(engine: &Engine, committed: &Committed) -> Result<Self> {
        let (lineage, is_alone) = (committed.manifest.lineage, engine.plan.ledger == LedgerKind::Local);
        let job = Job { lineage, shard: engine.environment.shard.index, is_alone, folder: engine.folder.clone() };
        for sink in &engine.plan.sinks {
            sink.prepare().await?;
        }
        for target in engine.plan.targets.values() {
            target.prepare(&job, committed.txid).await?;
        }
        let mut found = BTreeMap::<_, (Vec<u8>, Vec<Key>)>::new();
        let gather = |key: &Key, stored: &[u8]| {
            if let Some(piece) = Cell::decode(stored)?.value {
                let (content, keys) = found.entry(parse_key(key)?).or_default();
                content.extend_from_slice(&piece);
                keys.push(key.clone());
            }
            Ok(())
        };
        scan_all(&*committed.snapshot, &StateId::OUTBOX.key(&[]), 16, gather).await?;
        for (txid, name) in found.keys().filter(|(_, name)| !engine.plan.targets.contains_key(name)) {
            for target in engine.plan.targets.values() {
                if target.neighbour_lacks(&job, name, *txid).await? {
                    let cause =
                        format!("the sink {name} is no longer in the topology, and has yet to take batch {txid}");
                    return Err(Error::invalid(cause).advise("Undo the edit until `tine_outbox_rows` is 0"));
                }
            }
        }
        let parcel = |(name, (content, keys)): (_, (Vec<u8>, _))| {
            (name, Parcel { rows: memchr::memchr_iter(b'\n', &content).count() as u64, content: content.into(), keys })
        };
        let (waiting, limit) = (found.into_iter().map(parcel).collect(), engine.share().cluster.memory.outbox);
        let mut outbox = Self { job, waiting, applied: Vec::new(), away: None, limit };
        if planted!(OutboxNotRecovered) {
            outbox.waiting.clear();
        }
        outbox.apply(engine).await.map(|()| outbox)
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Deletes the cells that were applied, and adds the batch's own.
    pub async fn stage(&mut self, batch: &Batch, outputs: Vec<Lines>) -> Result<()> {
        batch.cells.delete(std::mem::take(&mut self.applied)).await.map_err(|error| error.in_step("the outbox"))?;
        let mut targets = BTreeMap::<String, (Vec<u8>, u64)>::new();
        for Lines { target, content, rows } in outputs {
            let (all, count) = targets.entry(target.name().to_owned()).or_default();
            all.extend(content);
            *count += rows;
        }
        for (target, (content, rows)) in targets {
            let pieces: Vec<&[u8]> = content.chunks(PIECE_BYTES).collect();
            let keys: Vec<Key> = (0..pieces.len() as u32).map(|piece| key(batch.txid, &target, piece)).collect();
            let staged = batch.cells.update(keys.clone(), |index, key, _| Update::put(key, pieces[index])).await;
            staged.map_err(|error| error.in_step(&format!("the sink {target}")))?;
            self.waiting.insert((batch.txid, target), Parcel { content: content.into(), rows, keys });
        }
        Ok(())
    }

    /// Hands each target that is there its batches. Call it only once all that was staged has committed.
    pub async fn apply(&mut self, engine: &Engine) -> Result<()> {
        let show = |outbox: &Self| {
            engine.monitor.metrics.outbox_rows.set(outbox.waiting.values().map(|parcel| parcel.rows as i64).sum())
        };
        show(self);
        if self.away.as_ref().is_some_and(|(_, since)| since.elapsed() < PAUSE) {
            return Ok(());
        }
        let (mut absent, was_away) = (BTreeSet::new(), self.away.take().is_some());
        for ((txid, name), parcel) in std::mem::take(&mut self.waiting) {
            let outcome = match engine.plan.targets.get(&name).cloned().or_else(|| sink::former_target(&name)) {
                _ if absent.contains(&name) => Ok(()),
                Some(target) => target.apply(&self.job, txid, parcel.content.clone()).await,
                None => {
                    tracing::warn!("The former sink {name} is gone, so it may lack its last batch, {txid}");
                    Ok(())
                }
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    self.away = Some((error.to_string(), Instant::now()));
                    absent.insert(name.clone());
                }
                other => other?,
            }
            if absent.contains(&name) {
                self.waiting.insert((txid, name), parcel);
            } else {
                self.applied.extend(parcel.keys);
            }
        }
        show(self);
        if was_away || self.away.is_some() {
            engine.monitor.note(self.away.as_ref().map(|(cause, _)| format!("Output waits in the outbox: {cause}")));
        }
        Ok(())
    }

    /// Waits until the outbox has room, or with `is_last` until it is empty. The next start applies what `stop` leaves.
    pub async fn drain(&mut self, engine: &Engine, is_last: bool, stop: &CancellationToken) -> Result<()> {
        let limit = if is_last { 0 } else { self.limit };
        while self.waiting.values().map(|parcel| size_of::<Parcel>() + parcel.content.len()).sum::<usize>() > limit
            && stop.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_some()
        {
            self.apply(engine).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn keys() {
        let key = key(Txid(258), "stdout", 1);
        assert_eq!(&key[..], b"\0\0\0\x01\0\0\0\0\0\0\x01\x02stdout\0\0\0\0\x01");
        assert_eq!(parse_key(&key).unwrap(), (Txid(258), "stdout".to_owned()));
    }
}
