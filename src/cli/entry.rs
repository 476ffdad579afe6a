//! The way in and out: parses the arguments, runs the command, and turns its outcome into an exit status.

use super::{
    ask, audit, backup,
    commands::{Cli, Command},
    demo, explain, graph, init, logging, open_files,
    printer::print_lines,
    recompute, reset, reshard, resident, run,
    settings::Layers,
    sql, state, test, validate,
};
use crate::{
    base::{Error, ErrorKind, Result, excerpt, suggest},
    spec::{TOPOLOGY, json_schema},
    testkit::TESTS,
    topology::Registry,
};
use clap::{CommandFactory, Parser, error::ContextKind};
use std::{path::Path, process::ExitCode, time::Duration};
use tracing::Level;

/// The stack of each thread. Expressions and chains of steps recurse, and only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// The exit status of a command that failed while running.
const EXIT_FAILED: u8 = 1;
/// The exit status for a bad topology, setting or usage.
const EXIT_INVALID: u8 = 2;

/// Runs the command line on this process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    main_with(Registry::default())
}

/// As [`main`], where topology files may also use the words of a registry.
pub fn main_with(registry: Registry) -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(refusal) => return print_usage(&refusal),
    };
    match execute_on_large_stack(cli, registry) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report(&error);
            ExitCode::from(if error.kind() == ErrorKind::Invalid { EXIT_INVALID } else { EXIT_FAILED })
        }
    }
}

/// Prints the help that was asked for, or what is wrong with the arguments.
fn print_usage(refusal: &clap::Error) -> ExitCode {
    if refusal.kind() == clap::error::ErrorKind::InvalidSubcommand
        && let Some(name) = refusal.get(ContextKind::InvalidSubcommand)
    {
        logging::report(&unknown_command(&name.to_string()));
    } else {
        refusal.print().ok();
    }
    if refusal.use_stderr() { ExitCode::from(EXIT_INVALID) } else { ExitCode::SUCCESS }
}

fn unknown_command(name: &str) -> Error {
    let cli = Cli::command();
    // clap's error does not name the parent command, and only `state` has commands of its own.
    let is_under_state = std::env::args_os().any(|argument| argument == "state");
    let parent = match cli.find_subcommand("state") {
        Some(state) if is_under_state => state,
        _ => &cli,
    };
    let nearest = suggest(name, parent.get_subcommands().map(clap::Command::get_name));
    Error::invalid(format!("unknown command {}. {nearest}", excerpt(name)))
}

/// Runs the command on a thread of its own, since the size of the main thread's stack can't be chosen.
fn execute_on_large_stack(cli: Cli, registry: Registry) -> Result<()> {
    let ended_early = || Error::failed("Tine ended unexpectedly. Nothing is lost: start it again");
    let builder = std::thread::Builder::new().name("main".to_owned()).stack_size(STACK_BYTES);
    let thread = builder.spawn(move || execute(cli, &registry)).map_err(|cause| ended_early().caused_by(cause))?;
    match thread.join() {
        Ok(outcome) => outcome,
        Err(_panic) => Err(ended_early()),
    }
}

fn execute(Cli { command, flags }: Cli, registry: &Registry) -> Result<()> {
    let layers = Layers::read(&flags)?;
    logging::start(&layers, default_log_level(&command))?;
    open_files::raise_limit();
    let mut settings = layers.settings()?;
    if reads_state(&command) {
        resident::keep_near(settings.memory);
    }
    match &command {
        Command::Demo => {
            // The demo serves HTTP only if it is asked to, so that it can run beside a daemon on the default address.
            if layers.text("listen").is_none() {
                settings.listen = None;
            }
            block_on(demo::execute(settings))
        }
        Command::Init(arguments) => init::execute(arguments, &settings, registry),
        Command::Validate(arguments) => on(&arguments.topology, validate::execute(arguments, settings, registry)),
        Command::Test(arguments) => test::execute(arguments, registry),
        Command::Run(arguments) => on(&arguments.topology, run::execute(arguments, settings, registry)),
        Command::Sql(arguments) => on(&arguments.topology, sql::execute(arguments, settings, registry)),
        Command::Query(arguments) => ask::query(arguments, &settings),
        Command::Tap(arguments) => ask::tap(arguments, &settings),
        Command::Health => ask::health(&settings),
        Command::State(command) => on(command.topology(), state::execute(command, settings, registry)),
        Command::Audit(arguments) => on(&arguments.topology, audit::execute(arguments, settings, registry)),
        Command::Explain(arguments) => on(&arguments.topology, explain::execute(arguments, settings, registry)),
        Command::Diff(arguments) => on(&arguments.topology, recompute::diff(arguments, settings, registry)),
        Command::Recompute(arguments) => {
            on(&arguments.edit.topology, recompute::execute(arguments, settings, registry))
        }
        Command::Backup(arguments) => on(&arguments.topology, backup::take(arguments, settings, registry)),
        Command::Restore(arguments) => on(&arguments.topology, backup::restore(arguments, settings, registry)),
        Command::Reset(arguments) => on(&arguments.topology, reset::execute(arguments, settings, registry)),
        Command::Reshard(arguments) => on(&arguments.topology, reshard::execute(arguments, settings, registry)),
        Command::Graph(arguments) => graph::execute(arguments, registry),
        Command::Schema { tests } => {
            let section = if *tests { &TESTS } else { &TOPOLOGY };
            print_lines([format!("{:#}", json_schema(section, registry))])
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "tine", &mut script);
            print_lines([script.trim_ascii_end()])
        }
    }
}

/// Whether the command runs a job or goes through its state, which is what `--memory` bounds.
fn reads_state(command: &Command) -> bool {
    matches!(
        command,
        Command::Demo
            | Command::Run(_)
            | Command::Sql(_)
            | Command::State(_)
            | Command::Audit(_)
            | Command::Explain(_)
            | Command::Diff(_)
            | Command::Recompute(_)
            | Command::Backup(_)
            | Command::Restore(_)
            | Command::Reset(_)
            | Command::Reshard(_)
    )
}

fn default_log_level(command: &Command) -> Level {
    match command {
        Command::Run(_) | Command::Reshard(_) | Command::Tap(_) => Level::INFO,
        // Test cases send bad records on purpose, so warnings about them would be noise.
        Command::Test(_) => Level::ERROR,
        _ => Level::WARN,
    }
}

/// Runs a command on a topology file. If its error suggests a `tine reset`, that then names the file.
fn on(topology: &Path, command: impl Future<Output = Result<()>>) -> Result<()> {
    block_on(command).map_err(|error| error.for_topology(topology))
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(|cause| Error::failed(format!("can't start threads: {cause}")).caused_by(cause))?;
    let outcome = runtime.block_on(command);
    // A call that waits for an absent broker must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}
