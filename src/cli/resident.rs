//! Keeps the memory that the process has freed from adding to what it holds.
//!
//! mimalloc keeps freed memory for four seconds, since to take it from the system again costs as much as to fill it.
//! Batches free and take so much that this may double the process's size. So near the limit, it is given back at once:
//! all of it while the limit is reached, and before that each buffer that is large beside the room that is left.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_generic_collect, mi_option_remap_threshold};
use std::{ffi::c_long, ops::RangeInclusive, time::Duration};

/// The program's code, which the limit does not count, takes this much at least. Where it takes more, the heap must give way.
const CODE_BYTES: usize = 56 << 20;
/// No job is expected to take memory faster, in bytes a second.
const FASTEST_GROWTH: f64 = 2e9;
/// The bounds of a large buffer. A batch takes too many smaller ones, and the upper bound is mimalloc's own choice.
const LARGE_BUFFER_BYTES: RangeInclusive<usize> = 1 << 20..=32 << 20;
/// A thread takes back what others have freed of its pages after so many slow allocations. This is mimalloc's own choice.
const USUAL_COLLECT_INTERVAL: c_long = 10_000;
/// The shortest that mimalloc heeds. At the usual one, the pages of dozens of threads hold about 6 MiB more.
const SHORT_COLLECT_INTERVAL: c_long = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Watches the process for the rest of its life, on a system that tells its size.
pub(super) fn keep_near(memory: usize) {
    let Some(mut earlier) = resident_bytes() else { return };
    std::thread::spawn(move || {
        let mut pause = SHORTEST_PAUSE;
        loop {
            // A read fails while the process has no file to spare.
            let resident = resident_bytes().unwrap_or(earlier);
            let room = (memory + CODE_BYTES).saturating_sub(resident);
            if room == 0 {
                give_back_all();
            } else {
                give_back_large_buffers(room / 8);
            }
            // A process that stays the same size has little to do, and must not be kept busy by this.
            let shortest = if resident == earlier { 2 * pause } else { SHORTEST_PAUSE };
            pause = Duration::from_secs_f64(room as f64 / FASTEST_GROWTH).max(shortest).min(LONGEST_PAUSE);
            earlier = resident;
            std::thread::sleep(pause);
        }
    });
}

/// Gives back the pages that are free, and from now on each page as it is freed.
///
/// To do that only now and then is not enough: a new page that is cut from freed memory is resident whole, however little it holds.
fn give_back_all() {
    mimalloc::option_set(mi_option_arena_purge_immediate_size, 0);
    mimalloc::option_set(mi_option_remap_threshold, (LARGE_BUFFER_BYTES.start() >> 10) as c_long);
    mimalloc::option_set(mi_option_generic_collect, SHORT_COLLECT_INTERVAL);
    mimalloc::collect(true);
}

/// Has a buffer of about this size or more be given back as it is freed, and grow without a second copy.
fn give_back_large_buffers(bytes: usize) {
    let kibibytes = bytes.clamp(*LARGE_BUFFER_BYTES.start(), *LARGE_BUFFER_BYTES.end()) >> 10;
    mimalloc::option_set(mi_option_arena_purge_immediate_size, kibibytes as c_long);
    mimalloc::option_set(mi_option_remap_threshold, kibibytes as c_long);
    mimalloc::option_set(mi_option_generic_collect, USUAL_COLLECT_INTERVAL);
}

fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: usize = size.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_counts_what_the_process_has_filled() {
        let filled = std::hint::black_box(vec![1_u8; 64 << 20]);
        assert!(resident_bytes().unwrap() > filled.len());
    }
}
