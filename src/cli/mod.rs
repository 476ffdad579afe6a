//! The `tine` command line.

mod demo;
mod logging;
mod query;
mod reset;
mod reshard;
mod run;
mod settings;
mod state;
mod validate;

use crate::{
    data::{Error, ErrorKind, Result},
    plan::Plan,
    spec::Document,
    topology::Registry,
};
use clap::{Parser, Subcommand};
use std::{io::Write, path::Path, process::ExitCode};

/// Expressions and chains of steps recurse. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// An exactly-once stream processor for Kafka.
#[derive(Parser)]
#[command(
    name = "tine",
    version,
    after_help = "Try `tine demo`. Exit status: 0 done, 1 failed while running, 2 bad topology or usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: settings::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a topology, until its files end or SIGTERM comes
    Run(run::Arguments),
    /// Show live payment totals on an in-process broker, with nothing to set up
    Demo,
    /// Check a topology, and print each stream's fields and guarantee
    Validate(validate::Arguments),
    /// Ask a running daemon's DRPC query, and print its rows as JSON
    Query(query::Arguments),
    /// Print committed state as JSON lines, whether or not the daemon runs
    #[command(subcommand)]
    State(state::Command),
    /// Drop state or move a spout, for a job that is stopped
    Reset(reset::Arguments),
    /// Change the number of shards, for a job that is stopped
    Reshard(reshard::Arguments),
}

/// Runs the command line on this process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    main_with(Registry::default())
}

/// As [`main`], where topology files may also use the words of a registry.
pub fn main_with(registry: Registry) -> ExitCode {
    let cli = Cli::parse();
    let thread = std::thread::Builder::new()
        .name("main".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || execute(cli, &registry));
    let outcome = thread.ok().and_then(|thread| thread.join().ok());
    match outcome.unwrap_or_else(|| Err(Error::failed("Tine ended unexpectedly. Nothing is lost: start it again"))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report(&error);
            ExitCode::from(if error.kind() == ErrorKind::Invalid { 2 } else { 1 })
        }
    }
}

fn execute(cli: Cli, registry: &Registry) -> Result<()> {
    let layers = settings::Layers::read(&cli.flags)?;
    logging::start(
        &layers,
        if matches!(cli.command, Command::Run(_) | Command::Reshard(_)) { "info" } else { "warn" },
    )?;
    let settings = layers.settings()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(|cause| Error::failed(format!("can't start threads: {cause}")))?;
    let outcome = match cli.command {
        Command::Run(arguments) => runtime
            .block_on(run::execute(&arguments, settings, registry))
            .map_err(|error| error.for_topology(&arguments.topology)),
        Command::Demo => runtime.block_on(demo::execute(settings, layers.text("listen").is_some())),
        Command::Validate(arguments) => runtime
            .block_on(validate::execute(&arguments, settings, registry))
            .map_err(|error| error.for_topology(&arguments.topology)),
        Command::Reset(arguments) => runtime
            .block_on(reset::execute(&arguments, settings, registry))
            .map_err(|error| error.for_topology(&arguments.topology)),
        Command::Reshard(arguments) => runtime
            .block_on(reshard::execute(&arguments, settings, registry))
            .map_err(|error| error.for_topology(&arguments.topology)),
        Command::Query(arguments) => query::execute(&arguments, &settings),
        Command::State(command) => runtime.block_on(state::execute(&command, &settings, registry)),
    };
    // A call that waits for an absent broker must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    outcome
}

fn load_plan(path: &Path, registry: &Registry) -> Result<Plan> {
    let document = Document::load(path, registry)?;
    Plan::new(&document.topology).map_err(|error| document.locate(&error))
}

/// Standard output. A reader that has had enough, such as `head`, is no error.
struct Printer {
    out: std::io::BufWriter<std::io::Stdout>,
    is_closed: bool,
}

impl Printer {
    fn new() -> Self {
        Self { out: std::io::BufWriter::new(std::io::stdout()), is_closed: false }
    }

    fn line(&mut self, line: impl AsRef<[u8]>) -> Result<()> {
        let written = self.out.write_all(line.as_ref()).and_then(|()| self.out.write_all(b"\n"));
        self.judge(written)
    }

    fn judge(&mut self, written: std::io::Result<()>) -> Result<()> {
        self.is_closed |= written.as_ref().is_err_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Error::failed(format!("can't write to stdout: {cause}")))
    }

    /// Flushes, and gives the outcome of the work that printed.
    fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        let flushed = self.out.flush();
        let outcome = outcome.and(self.judge(flushed));
        if self.is_closed { Ok(()) } else { outcome }
    }
}
