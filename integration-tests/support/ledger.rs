//! Looks into a ledger topic, and writes to it as no one but Tine should.

use super::{json, kafka};
use rdkafka::producer::BaseRecord;
use std::collections::BTreeSet;

const BLOCK: &[u8] = b"\0\0\0\0block";

/// The keys of the blocks that compaction would keep.
pub fn live_blocks(ledger: &str) -> BTreeSet<Vec<u8>> {
    let mut live = BTreeSet::new();
    for record in kafka::read_committed(ledger) {
        let key = record.key.unwrap();
        if key.starts_with(BLOCK) && record.payload.is_some() {
            live.insert(key);
        } else {
            live.remove(&key);
        }
    }
    live
}

/// Writes the next block before the job does, so that a rebuild takes this one. A key is a text of the first state.
pub fn forge_next_block(ledger: &str, cells: &[(&str, Option<&[u8]>)]) {
    let checkpoint = json(kafka::read_committed(ledger).pop().unwrap().payload.unwrap());
    let number = checkpoint["changelog"]["next_block"].as_u64().unwrap();
    // Every number is so small that it takes one byte.
    let mut block = vec![checkpoint["txid"].as_u64().unwrap() as u8];
    for (text, value) in cells {
        let key = [b"\0\0\0\x10\x01", text.as_bytes(), b"\0\0"].concat();
        block.extend([0, key.len() as u8]);
        block.extend(key);
        match value {
            Some(value) => block.extend([&[value.len() as u8 + 1], *value, &[0]].concat()),
            None => block.push(0),
        }
    }
    let sender = kafka::Sender::new(&[]);
    sender.send_record(BaseRecord::to(ledger).key(&[BLOCK, &number.to_be_bytes()].concat()[..]).payload(&block[..]));
    sender.flush();
}
