//! Whether `--memory` is the bound that it claims to be.

/// What `--memory` is unless it is set.
pub const DEFAULT_MIB: f64 = 512.0;
/// What a daemon may take on top of `--memory`, for its code, its threads and the allocator.
const ALLOWANCE_MIB: f64 = 100.0;

/// Says so if a peak is higher than a daemon with this `--memory` may have.
pub fn report_excess(peak_mib: f64, memory_mib: f64) {
    let excess = peak_mib - memory_mib - ALLOWANCE_MIB;
    if excess > 0.0 {
        println!("  EXCESS: {peak_mib:.0} MiB is {excess:.0} more than --memory {memory_mib}MiB allows");
    }
}
