//! Which shard a cell belongs to, told from its key. A reshard moves cells by it, and a query finds them.

use super::{
    state_def::{Holds, StateDef},
    time::TimerCell,
};
use crate::{
    operator::window,
    state::{Reader, TTL_MARK, key},
};

#[derive(Debug, PartialEq)]
pub(crate) enum Placement {
    Shard(u32),
    Timers(TimerCell),
    /// The bytes end inside the key's fields.
    Unknown,
}

impl StateDef {
    /// `stored` names this state or a hidden one of it, and `rest` is a key of that without its id, or the start of one.
    pub fn place(&self, stored: &str, rest: &[u8], shards: u32) -> Placement {
        let is_history = self.history().as_deref() == Some(stored);
        let has_tags = !stored.contains(TTL_MARK) && matches!(self.holds, Holds::Windows(..) | Holds::Rows(_));
        if let Some(cell) = TimerCell::of(rest).filter(|_| has_tags || is_history || stored.contains(TTL_MARK)) {
            return Placement::Timers(cell);
        }
        let mut reader = Reader(rest);
        let mut fields = || {
            if has_tags || (is_history && rest.first() == Some(&crate::operator::HEAD)) {
                let tag = reader.take(1).ok()?;
                if matches!(self.holds, Holds::Windows(..)) && tag != window::WINDOW_HEAD {
                    // A bucket's span.
                    reader.signed().and_then(|_| reader.unsigned::<u64>()).ok()?;
                }
            }
            let start = reader.0;
            self.key.iter().try_for_each(|field| key::decode(&mut reader, &field.ty).map(drop)).ok()?;
            Some(&start[..start.len() - reader.0.len()])
        };
        fields().map_or(Placement::Unknown, |fields| Placement::Shard(key::shard_of(fields, shards as usize) as u32))
    }
}
