//! How much memory a process has had, and how much a daemon may have.

/// What a daemon may take on top of `--memory`, for its code, its threads and the allocator.
pub const ALLOWANCE_MIB: f64 = 100.0;

/// The most that was ever resident. `None` once the process has ended.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, peak) = status.split_once("VmHWM:")?;
    let kib = peak.split_whitespace().next().unwrap();
    Some(kib.parse::<f64>().unwrap() / 1024.0)
}
