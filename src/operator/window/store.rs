//! Where windows live: for each key a head that lists its panes, the panes' entries, and when it is next due.

use crate::{
    data::Result,
    state::{Cell, Key, Reader, Snapshot, StateId, put_signed, put_unsigned},
};

const HEAD: u8 = 0;
const ENTRY: u8 = 1;
const DUE: u8 = 2;

/// The keys of one state's cells.
#[derive(Clone, Copy)]
pub(super) struct WindowStore(pub StateId);

#[derive(Clone, Default)]
pub(super) struct Head {
    /// How many rows a count window has seen.
    pub rows: i64,
    /// The end of the next window to fire.
    pub next_end: i64,
    /// Each pane's start, and its number of entries: one of totals, or one a row.
    pub panes: Vec<(i64, u32)>,
}

impl Head {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        [self.rows, self.next_end].into_iter().for_each(|number| put_signed(&mut out, number.into()));
        for &(start, entries) in &self.panes {
            put_signed(&mut out, (start - self.next_end).into());
            put_unsigned(&mut out, entries);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut head = Self { rows: reader.signed()? as i64, next_end: reader.signed()? as i64, panes: Vec::new() };
        while !reader.is_empty() {
            head.panes.push((head.next_end.wrapping_add(reader.signed()? as i64), reader.unsigned()?));
        }
        Ok(head)
    }
}

fn sortable(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

impl WindowStore {
    pub fn head(self, key: &[u8]) -> Key {
        self.0.key(&[&[HEAD], key].concat())
    }

    pub fn entry(self, key: &[u8], pane: i64, index: u32) -> Key {
        self.0.key(&[&[ENTRY], key, &sortable(pane), &index.to_be_bytes()].concat())
    }

    pub fn due(self, key: &[u8], time_ms: i64) -> Key {
        self.0.key(&[&[DUE], &sortable(time_ms)[..], key].concat())
    }

    /// Up to `limit` keys that are due by a time, the earliest first, each with when it is due.
    pub async fn due_by(self, snapshot: &dyn Snapshot, time_ms: i64, limit: usize) -> Result<Vec<(i64, Vec<u8>)>> {
        let (prefix, mut after, mut found) = (self.0.key(&[DUE]), None::<Key>, Vec::new());
        // Most batches find nothing due, so the first look is short.
        for page_len in (0..).map(|page: u32| 4 << (2 * page.min(5))) {
            let page = snapshot.scan(&prefix, after.as_deref(), page_len).await?;
            for (key, stored) in &page {
                let mut reader = Reader(&key[prefix.len()..]);
                let due = i64::from_be_bytes(reader.array()?) ^ i64::MIN;
                if due > time_ms || found.len() == limit {
                    return Ok(found);
                }
                found.extend(Cell::decode(stored)?.value.map(|_| (due, reader.0.to_vec())));
            }
            after = page.into_iter().next_back().map(|(key, _)| key);
            if after.is_none() {
                break;
            }
        }
        Ok(found)
    }
}

/// When a state's first window is due.
pub(crate) async fn next_due(state: StateId, snapshot: &dyn Snapshot) -> Result<Option<i64>> {
    Ok(WindowStore(state).due_by(snapshot, i64::MAX, 1).await?.first().map(|(due, _)| *due))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let store = WindowStore(StateId::FIRST_USER);
        assert_eq!(&store.head(b"k")[4..], b"\0k");
        assert_eq!(&store.entry(b"k", 1, 2)[4..], b"\x01k\x80\0\0\0\0\0\0\x01\0\0\0\x02");
        assert_eq!(&store.due(b"k", 1)[4..], b"\x02\x80\0\0\0\0\0\0\x01k");
        assert_eq!(Head { rows: 5, next_end: 6, panes: vec![(4, 1)] }.encode(), [10, 12, 3, 1]);
    }
}
