//! A bar on a terminal's last line, while work is long.

use crate::engine::{Backlog, Estimate, Work};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use std::{io::IsTerminal, time::Duration};

const REDRAW: Duration = Duration::from_millis(200);

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Takes the bar away while something else is written to the terminal.
pub(super) fn aside<T>(write: impl FnOnce() -> T) -> T {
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
            show(backlog.estimate());
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = showing => never,
    };
    show(None);
    outcome
}

fn show(estimate: Option<Estimate>) {
    let mut bar = BAR.lock();
    let Some(Estimate { work, percent, seconds_left }) = estimate else {
        return bar.take().iter().for_each(ProgressBar::finish_and_clear);
    };
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}% {msg}").expect("the template is valid");
    let bar = bar.get_or_insert_with(|| ProgressBar::new(100).with_style(style));
    bar.set_prefix(match work {
        Work::Resharding => "Resharding",
        Work::Rebuilding => "Rebuilding",
        Work::ReadingFiles => "Reading files",
        Work::CatchingUp => "Catching up",
    });
    let left = |seconds| format!("{} left", humantime::format_duration(Duration::from_secs(seconds)));
    bar.set_message(seconds_left.map(left).unwrap_or_default());
    bar.set_position(percent);
}
