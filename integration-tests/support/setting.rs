//! Numbers that the environment gives to a benchmark, a chaos run or the simulation.
//!
//! Each of those includes this file by `#[path]`, so it may use nothing but `std`.

/// The number in the environment variable `name`, or `None` if that is not set. Panics if it holds anything else.
pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    match text.parse() {
        Ok(number) => Some(number),
        Err(_) => panic!("{name} must be a number"),
    }
}
