//! The progress bar on a terminal's last line, shown while there is a backlog.
//!
//! Logs share standard error with the bar, so they must be written through [`suspend`].

use crate::engine::{Backlog, Estimate, Work};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use std::{io::IsTerminal, time::Duration};

const REDRAW: Duration = Duration::from_millis(200);

/// The bar that is on the screen now, if any.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Takes the bar away while something else is written to the terminal.
pub(super) fn suspend<T>(write: impl FnOnce() -> T) -> T {
    let bar = BAR.lock().clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Shows the backlog until `work` is done.
pub(super) async fn during<T>(backlog: &Backlog, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let showing = async {
        loop {
            tokio::time::sleep(REDRAW).await;
            match backlog.estimate() {
                Some(estimate) => show(estimate),
                None => hide(),
            }
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = showing => never,
    };
    hide();
    outcome
}

fn show(Estimate { work, percent, seconds_left }: Estimate) {
    let mut shown = BAR.lock();
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}% {msg}").expect("the template is valid");
    let bar = shown.get_or_insert_with(|| ProgressBar::new(100).with_style(style));
    bar.set_prefix(match work {
        Work::Resharding => "Resharding",
        Work::Rebuilding => "Rebuilding",
        Work::ReadingFiles => "Reading files",
        Work::CatchingUp => "Catching up",
    });
    bar.set_message(match seconds_left {
        Some(seconds) => format!("{} left", humantime::format_duration(Duration::from_secs(seconds))),
        None => String::new(),
    });
    bar.set_position(percent);
}

fn hide() {
    let mut shown = BAR.lock();
    if let Some(bar) = shown.take() {
        bar.finish_and_clear();
    }
}
