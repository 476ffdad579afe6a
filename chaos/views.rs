//! Holds what the job's views have written to the books.

use crate::{
    bank::{Balances, Books},
    daemon::BalanceRow,
    kafka,
};
use std::cmp::Reverse;

/// The topics of the views' sinks.
pub const TOPICS: [&str; 2] = ["netted", "richest"];
const RICHEST: usize = 10;

pub fn check(job: &str, books: &Books) {
    assert!(last_rows(&format!("{job}-netted")) == books.balances, "the view of balances differs from the books");
    let mut richest = Vec::from_iter(books.balances.clone());
    richest.sort_by_key(|(_, balance)| Reverse(balance.cents));
    let richest: Balances = richest.into_iter().take(RICHEST).collect();
    assert!(last_rows(&format!("{job}-richest")) == richest, "the view of the richest differs from the books");
}

/// What is left once a topic's upserts and deletes are applied. Each must change something.
fn last_rows(topic: &str) -> Balances {
    let mut rows = Balances::new();
    for kafka::Record { key, payload, .. } in kafka::read_committed(topic) {
        let account = String::from_utf8(key.unwrap()).unwrap();
        let new = payload.map(|payload| serde_json::from_slice::<BalanceRow>(&payload).unwrap().balance());
        let old = rows.remove(&account);
        assert!(old != new, "a record of {account} in {topic} is no news");
        rows.extend(new.map(|balance| (account, balance)));
    }
    rows
}
