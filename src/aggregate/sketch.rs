//! `approx_distinct` and `approx_percentile`. Neither depends on the order of rows or on how they were batched.
//!
//! They are written here because their bytes are stored, and so must never change with a library.

use super::{
    Aggregate, Kind,
    fold::{self, Fold},
};
use crate::{
    base::{Error, Result},
    data::{Type, Value},
    state::{Reader, put_signed, put_unsigned},
};
use std::collections::BTreeMap;

/// What an entry of a map takes, about.
const ENTRY_BYTES: usize = 24;

pub(super) fn distinct(input: &Type) -> Aggregate {
    fold::aggregate(Kind::Combiner, input, &[], Type::Int, HyperLogLog::default())
}

pub(super) fn percentile(input: &Type, fraction: Option<f64>) -> Result<Aggregate> {
    super::need_number(input)?;
    let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
    let fraction = fraction
        .ok_or_else(|| Error::invalid("it takes a fraction from 0 to 1, as in approx_percentile(amount, 0.95)"))?;
    Ok(fold::aggregate(Kind::Combiner, input, &[], Type::Float, Histogram { fraction, buckets: BTreeMap::new() }))
}

/// The registers that are not zero. 2^12 of them give a standard error of 1.6%.
#[derive(Clone, Default)]
struct HyperLogLog(BTreeMap<u16, u8>);

const INDEX_BITS: u32 = 12;

impl HyperLogLog {
    fn raise(&mut self, register: u16, rank: u8) {
        let known = self.0.entry(register).or_default();
        *known = rank.max(*known);
    }
}

impl Fold for HyperLogLog {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let (hash, before) = (xxhash_rust::xxh3::xxh3_64(&fold::encoded(value)), self.0.len());
        self.raise(
            (hash >> (64 - INDEX_BITS)) as u16,
            (hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) as u8 + 1,
        );
        (self.0.len() - before) * ENTRY_BYTES
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        while !reader.is_empty() {
            self.raise(reader.unsigned()?, reader.byte()?);
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        for (&register, &rank) in &self.0 {
            put_unsigned(out, register);
            out.push(rank);
        }
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        let registers = f64::from(1 << INDEX_BITS);
        let zeros = registers - self.0.len() as f64;
        let sum = zeros + self.0.values().map(|&rank| 0.5_f64.powi(rank.into())).sum::<f64>();
        let estimate = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / sum;
        // While many registers are still zero, their number says more.
        let is_small = estimate <= 2.5 * registers && zeros > 0.0;
        Ok(Value::Int(if is_small { registers * (registers / zeros).ln() } else { estimate }.round() as i64))
    }
}

/// Counts by bucket. A float's sign, exponent and first six bits are its bucket, whose middle is within 0.8% of it.
#[derive(Clone)]
struct Histogram {
    fraction: f64,
    buckets: BTreeMap<i32, u64>,
}

const DROPPED_BITS: u32 = 52 - 6;

impl Fold for Histogram {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let (number, before) = (fold::as_float(value), self.buckets.len());
        if !number.is_nan() {
            let bucket = (number.abs().min(f64::MAX).to_bits() >> DROPPED_BITS) as i32;
            *self.buckets.entry(if number < 0.0 { -bucket } else { bucket }).or_default() += 1;
        }
        (self.buckets.len() - before) * ENTRY_BYTES
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        while !reader.is_empty() {
            let count = self.buckets.entry(reader.signed()? as i32).or_default();
            *count = count.saturating_add(reader.unsigned()?);
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        for (&bucket, &count) in &self.buckets {
            put_signed(out, bucket.into());
            put_unsigned(out, count);
        }
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        let (rank, mut seen) = (self.fraction * self.buckets.values().map(|&count| count as f64).sum::<f64>(), 0.0);
        let bucket = self.buckets.iter().find(|(_, count)| {
            seen += **count as f64;
            seen >= rank
        });
        let middle =
            |bucket: i32| f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS | 1 << (DROPPED_BITS - 1));
        Ok(bucket.map(|(&bucket, _)| middle(bucket) * f64::from(bucket.signum())).into())
    }
}
