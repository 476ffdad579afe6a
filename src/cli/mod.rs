//! The `tine` command line.

mod ask;
mod backup;
mod commands;
mod demo;
mod entry;
mod graph;
mod init;
mod load;
mod logging;
mod open_files;
mod printer;
mod progress;
#[cfg(test)]
mod reference;
mod reset;
mod reshard;
mod run;
mod scratch;
mod settings;
mod signals;
mod starter;
mod state;
mod test;
mod validate;

pub use entry::{main, main_with};
