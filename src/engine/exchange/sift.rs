//! Finds the rows from the exchange that a batch fails on, after `tine reset --set-aside`.
//!
//! The batch is tried on ever fewer of its rows, and nothing of a trial is kept. So sifting works for any step and any
//! failure, and leaves out no row that the job can take.

use super::rows::{EdgeChunk, Rows, SetAside};
use crate::base::{Error, ErrorKind, Result};
use arrow::array::UInt32Array;
use std::ops::Range;

/// Whether the same rows would fail in the same way again. A failure that `on_error` can take does not count, since
/// `on_error` loses less than setting a row aside does.
pub(crate) fn is_about_rows(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Failed | ErrorKind::Step) && !error.follows_on_error()
}

/// The rows in `range`, which numbers the rows through all chunks.
fn slice(rows: &Rows, range: Range<usize>) -> Result<Rows> {
    let mut taken = Rows::new();
    let mut first = 0;
    for EdgeChunk { edge, chunk } in rows {
        let start = range.start.saturating_sub(first);
        let end = range.end.saturating_sub(first).min(chunk.len());
        if start < end {
            let indices = UInt32Array::from_iter_values(start as u32..end as u32);
            taken.push(EdgeChunk { edge: *edge, chunk: chunk.take(&indices)? });
        }
        first += chunk.len();
    }
    Ok(taken)
}

/// Gives the rows to keep, in order, and those to set aside. `trial` processes some rows as if they were the batch.
pub(crate) async fn sift<F: Future<Output = Result<()>>>(
    rows: &Rows,
    trial: impl Fn(Rows) -> F,
) -> Result<(Rows, Vec<SetAside>)> {
    let total: usize = rows.iter().map(|each| each.chunk.len()).sum();
    let mut kept = Rows::new();
    let mut set_aside = Vec::new();
    // A batch that fails with no rows fails on a timer, and leaving rows out would not help.
    if trial(Rows::new()).await.is_err() {
        return Ok((rows.clone(), set_aside));
    }
    // The number of rows to try next halves after a failure, and doubles after a success.
    let mut step = total;
    let mut next = 0;
    while next < total {
        let end = total.min(next + step);
        let candidates = slice(rows, next..end)?;
        match trial([kept.clone(), candidates.clone()].concat()).await {
            Err(cause) if is_about_rows(&cause) && end - next > 1 => {
                step = (end - next) / 2;
                continue;
            }
            Err(cause) if is_about_rows(&cause) => {
                let EdgeChunk { edge, chunk } = candidates[0].clone();
                set_aside.push(SetAside { edge, row: chunk, cause });
            }
            // Any other failure befalls the batch itself too, which has a remedy for it.
            Ok(()) | Err(_) => {
                kept.extend(candidates);
                step *= 2;
            }
        }
        next = end;
    }
    Ok((kept, set_aside))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Chunk;
    use arrow::{
        array::{AsArray, Int64Array},
        datatypes::Int64Type,
    };
    use std::sync::Arc;

    fn numbers<'a>(chunks: impl Iterator<Item = &'a Chunk>) -> Vec<i64> {
        chunks.flat_map(|chunk| chunk.columns[0].as_primitive::<Int64Type>().values().to_vec()).collect()
    }

    #[tokio::test]
    async fn only_the_rows_that_make_the_batch_fail_are_set_aside() {
        let chunk = |values: &[i64]| EdgeChunk {
            edge: 0,
            chunk: Chunk::new(vec![Arc::new(Int64Array::from(values.to_vec()))], values.len()),
        };
        let rows = vec![chunk(&[1, 2, 90, 3]), chunk(&[20]), chunk(&[200, 1, 4, 3])];
        let at_most_100 = async |rows: Rows| {
            let sum: i64 = numbers(rows.iter().map(|each| &each.chunk)).iter().sum();
            if sum > 100 { Err(Error::failed("too large")) } else { Ok(()) }
        };
        let (kept, set_aside) = sift(&rows, at_most_100).await.unwrap();
        assert_eq!(numbers(kept.iter().map(|each| &each.chunk)), [1, 2, 90, 3, 1, 3]);
        assert_eq!(numbers(set_aside.iter().map(|each| &each.row)), [20, 200, 4]);
    }
}
