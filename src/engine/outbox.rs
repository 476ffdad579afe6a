//! Output for targets outside Kafka. It commits as cells of its batch, is applied afterwards, and the next batch
//! deletes it. So a target sees only committed rows, and by its recorded txid sees them once.

use super::{Committed, Engine};
use crate::{
    data::{Result, Txid, planted},
    operator::Batch,
    sink::{self, Job, Lines},
    state::{Cell, Key, Reader, StateId, Update, scan_all},
};
use std::collections::BTreeMap;

const PIECE_BYTES: usize = 256 << 10;

pub(super) struct Outbox {
    job: Job,
    /// Each batch's content for each target, oldest first.
    waiting: BTreeMap<(Txid, String), Vec<u8>>,
    waiting_rows: u64,
    /// The cells that hold `waiting`, or held it before it was applied.
    keys: Vec<Key>,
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
        let job = Job { lineage: committed.manifest.lineage, folder: engine.folder.clone() };
        for target in engine.plan.targets.values() {
            target.prepare(&job, committed.txid).await?;
        }
        let mut outbox = Self { job, waiting: BTreeMap::new(), waiting_rows: 0, keys: Vec::new() };
        let gather = |key: &Key, stored: &[u8]| {
            if let Some(piece) = Cell::decode(stored)?.value {
                outbox.waiting_rows += memchr::memchr_iter(b'\n', &piece).count() as u64;
                outbox.waiting.entry(parse_key(key)?).or_default().extend_from_slice(&piece);
                outbox.keys.push(key.clone());
            }
            Ok(())
        };
        scan_all(&*committed.snapshot, &StateId::OUTBOX.key(&[]), 16, gather).await?;
        if planted!(OutboxNotRecovered) {
            outbox.waiting.clear();
        }
        outbox.apply(engine).await.map(|()| outbox)
    }

    /// Deletes the cells that were applied, and adds the batch's own.
    pub async fn stage(&mut self, batch: &Batch, outputs: Vec<Lines>) -> Result<()> {
        let applied = std::mem::take(&mut self.keys);
        batch.cells.delete(applied).await.map_err(|error| error.in_step("the outbox"))?;
        for Lines { target, content, rows } in outputs {
            self.waiting.entry((batch.txid, target.name().to_owned())).or_default().extend(content);
            self.waiting_rows += rows;
        }
        for ((txid, target), content) in &self.waiting {
            let pieces: Vec<&[u8]> = content.chunks(PIECE_BYTES).collect();
            let keys: Vec<Key> = (0..pieces.len() as u32).map(|piece| key(*txid, target, piece)).collect();
            self.keys.extend(keys.iter().cloned());
            let staged = batch.cells.update(keys, |index, key, _| Update::put(key, pieces[index])).await;
            staged.map_err(|error| error.in_step(&format!("the sink {target}")))?;
        }
        Ok(())
    }

    /// Call it only once all that was staged has committed.
    pub async fn apply(&mut self, engine: &Engine) -> Result<()> {
        let gauge = &engine.monitor.metrics.outbox_rows;
        gauge.set(std::mem::take(&mut self.waiting_rows) as i64);
        for ((txid, name), content) in std::mem::take(&mut self.waiting) {
            match engine.plan.targets.get(&name).cloned().or_else(|| sink::former_target(&name)) {
                Some(target) => target.apply(&self.job, txid, content).await?,
                None => tracing::info!("The former sink {name} is gone, so its batch {txid} is not checked for"),
            }
        }
        gauge.set(0);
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
