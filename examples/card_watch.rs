//! `tine` with the step `watch_cards`, a process function: `cargo run --example card_watch -- run cards.yaml`.
//!
//! It flags a card that spends more than a limit within an hour, and one that has made no payment for a day.

use serde::{Deserialize, Serialize};
use tine::{
    Collector, Decimal, Error, Json, KeyMap, KeyState, KeyValue, ProcessFunction, Registry, Result, Stream, Tuple, Type,
};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

/// The cents that the card has spent at each time of its last hour.
const SPENT: KeyMap<i64, i128> = KeyMap::new("spent");
/// The time of the card's timer.
const QUIET_AT: KeyValue<i64> = KeyValue::new("quiet_at");

#[derive(Deserialize)]
struct Payment<'a> {
    card: &'a str,
    amount: Decimal,
}

#[derive(Serialize)]
struct Alert<'a> {
    card: &'a str,
    reason: &'a str,
    at: i64,
}

struct WatchCards {
    limit_cents: i128,
}

impl ProcessFunction for WatchCards {
    fn process(&self, row: &Tuple, state: &mut KeyState, out: &mut Collector) -> Result<()> {
        let Payment { card, amount } = row.deserialize()?;
        let now = state.time()?;
        let at_same_time = SPENT.get(state, &now)?.unwrap_or(0);
        SPENT.insert(state, &now, &(at_same_time + amount.units))?;
        forget_until(state, now - HOUR)?;

        let mut spent = 0;
        for entry in SPENT.range(state, ..=now) {
            let (_, cents) = entry?;
            spent += cents;
        }
        if spent > self.limit_cents {
            out.serialize(&Alert { card, reason: "over the limit", at: now })?;
        }

        let earlier = QUIET_AT.get(state)?;
        if let Some(earlier) = earlier {
            state.cancel_timer(earlier)?;
        }
        let quiet_at = earlier.unwrap_or(now).max(now + DAY);
        state.set_timer(quiet_at)?;
        QUIET_AT.set(state, &quiet_at)
    }

    fn on_timer(&self, state: &mut KeyState, out: &mut Collector) -> Result<()> {
        let now = state.time()?;
        out.emit((state.key()[0].clone(), "quiet", tine::Value::Timestamp(now)));
        forget_until(state, now)?;
        QUIET_AT.remove(state)
    }
}

fn forget_until(state: &mut KeyState, last: i64) -> Result<()> {
    let old: Vec<(i64, i128)> = SPENT.range(state, ..=last).collect::<Result<_>>()?;
    for (time, _) in old {
        SPENT.remove(state, &time)?;
    }
    Ok(())
}

/// The stream has the fields `card` and `amount`, a decimal of two places. `options` is what the topology file gives the step.
fn watch_cards(stream: &Stream, options: &Json) -> Result<Stream> {
    let usage = || Error::failed("write it as `watch_cards: {state: cards, limit: 500}`");
    let state = options["state"].as_str().ok_or_else(usage)?;
    let limit = options["limit"].as_i64().ok_or_else(usage)?;
    let outputs = [("card", Type::String), ("reason", Type::String), ("at", Type::Timestamp)];
    Ok(stream.group_by(&["card"]).process(state, WatchCards { limit_cents: 100 * i128::from(limit) }, &outputs))
}

/// The step `watch_cards: {state, limit}`.
pub fn words() -> Registry {
    Registry::default().step("watch_cards", watch_cards)
}

fn main() -> std::process::ExitCode {
    tine::cli::main_with(words())
}
