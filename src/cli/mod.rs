//! The `tine` command line. It needs the cargo feature `cli`, which is on by default.
//!
//! Data goes to standard output, and logs and errors go to standard error. The exit status is 0 when a command is done,
//! 1 if it failed while running, and 2 for a bad topology, setting or usage.

// `commands` declares the commands, and `entry` hands each to the file of its name. clap prints the doc comments of
// commands and arguments as their help, so those are text for users.

mod ask;
mod audit;
mod backup;
mod commands;
mod demo;
mod entry;
mod explain;
mod from;
mod graph;
mod init;
mod load;
mod logging;
mod open_files;
mod printer;
mod progress;
mod recompute;
#[cfg(test)]
mod reference;
mod reset;
mod reshard;
mod resident;
mod run;
mod scratch;
mod settings;
mod signals;
mod sql;
mod starter;
mod state;
mod test;
mod validate;

pub use entry::{main, main_with};
