//! `approx_distinct` and `approx_percentile`. Neither depends on the order of rows or on how they were batched.
//!
//! They are written here because their bytes are stored, and so must never change with a library.

use super::{
    fold::{self, Fold},
    function::{Aggregate, Kind, need_number},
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
    fold::aggregate(Kind::Combiner, input, &[], Type::Int, HyperLogLog::default()).sketching()
}

pub(super) fn percentile(input: &Type, fraction: Option<f64>) -> Result<Aggregate> {
    need_number(input)?;
    let Some(fraction @ 0.0..=1.0) = fraction else {
        return Err(Error::invalid("it takes a fraction from 0 to 1, as in approx_percentile(amount, 0.95)"));
    };
    Ok(fold::aggregate(Kind::Combiner, input, &[], Type::Float, Histogram { fraction, buckets: BTreeMap::new() })
        .sketching())
}

/// Flajolet's HyperLogLog, with sparse registers. 2^12 of them give a standard error of 1.6%.
#[derive(Clone, Default)]
struct HyperLogLog {
    /// The greatest rank of each register that is not zero.
    ranks: BTreeMap<u16, u8>,
}

/// The first bits of a hash choose its register. Its *rank* is the place of the first one among the other bits.
const INDEX_BITS: u32 = 12;

impl HyperLogLog {
    fn raise(&mut self, register: u16, rank: u8) {
        let known = self.ranks.entry(register).or_default();
        *known = rank.max(*known);
    }
}

impl Fold for HyperLogLog {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let hash = xxhash_rust::xxh3::xxh3_64(&fold::encoded(value));
        let register = (hash >> (64 - INDEX_BITS)) as u16;
        let rank = (hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) as u8 + 1;
        let before = self.ranks.len();
        self.raise(register, rank);
        (self.ranks.len() - before) * ENTRY_BYTES
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        while !reader.is_empty() {
            self.raise(reader.unsigned()?, reader.byte()?);
        }
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        for (&register, &rank) in &self.ranks {
            put_unsigned(out, register);
            out.push(rank);
        }
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        let registers = f64::from(1 << INDEX_BITS);
        let zeros = registers - self.ranks.len() as f64;
        let sum = zeros + self.ranks.values().map(|&rank| 0.5_f64.powi(rank.into())).sum::<f64>();
        // The published correction for the bias of the harmonic mean.
        let alpha = 0.7213 / (1.0 + 1.079 / registers);
        let mut estimate = alpha * registers * registers / sum;
        // While many registers are still zero, their number gives a better estimate. This is called linear counting.
        if estimate <= 2.5 * registers && zeros > 0.0 {
            estimate = registers * (registers / zeros).ln();
        }
        Ok(Value::Int(estimate.round() as i64))
    }
}

/// Counts by bucket. A float's sign, exponent and first six bits are its bucket, whose middle is within 0.8% of it.
#[derive(Clone)]
struct Histogram {
    fraction: f64,
    buckets: BTreeMap<i32, u64>,
}

/// A float has 52 bits after its exponent, of which a bucket keeps six.
const DROPPED_BITS: u32 = 52 - 6;

/// A number's bucket. Buckets sort as their numbers do.
fn bucket_of(number: f64) -> i32 {
    let magnitude = (number.abs().min(f64::MAX).to_bits() >> DROPPED_BITS) as i32;
    if number < 0.0 { -magnitude } else { magnitude }
}

/// The number that stands for a bucket. The bucket around zero gives zero itself.
fn middle_of(bucket: i32) -> f64 {
    let start = u64::from(bucket.unsigned_abs()) << DROPPED_BITS;
    let half_width = 1 << (DROPPED_BITS - 1);
    f64::from_bits(start | half_width) * f64::from(bucket.signum())
}

impl Fold for Histogram {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        let number = fold::as_float(value);
        if number.is_nan() {
            return 0;
        }
        let before = self.buckets.len();
        *self.buckets.entry(bucket_of(number)).or_default() += 1;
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
        let total: f64 = self.buckets.values().map(|&count| count as f64).sum();
        let rank = self.fraction * total;
        let mut seen = 0.0;
        for (&bucket, &count) in &self.buckets {
            seen += count as f64;
            if seen >= rank {
                return Ok(Value::Float(middle_of(bucket)));
            }
        }
        Ok(Value::Null)
    }
}
