//! Feeds a reader mutations of good input. It must give a value or an error, and never panic.
//!
//! Every run of the tests tries a few thousand from a fixed seed. `make fuzz` has libFuzzer choose them by coverage.

#[cfg(fuzzing)]
mod libfuzzer;
#[cfg(not(fuzzing))]
mod mutations;

#[cfg(fuzzing)]
use libfuzzer::search;
#[cfg(not(fuzzing))]
use mutations::search;

/// Feeds `read` mutations of the samples. `read` says whether it accepted an input. A test may call this just once.
pub(crate) fn fuzz(samples: &[&[u8]], mut read: impl FnMut(&[u8]) -> bool) {
    for sample in samples {
        assert!(read(sample), "a sample is refused");
    }
    search(samples, &mut read);
}
