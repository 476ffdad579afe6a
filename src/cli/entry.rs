//! The way in and out: parses the arguments, runs the command, and turns its outcome into an exit status.

use super::{
    ask, backup,
    commands::{Cli, Command},
    demo, graph, init, logging, open_files,
    printer::print_lines,
    reset, reshard, run, settings, state, test, validate,
};
use crate::{
    base::{Error, ErrorKind, Result, excerpt, suggest},
    spec::grammar,
    topology::Registry,
};
use clap::{CommandFactory, Parser, error::ContextKind};
use std::{path::Path, process::ExitCode};

/// Expressions and chains of steps recurse. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// Runs the command line on this process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    main_with(Registry::default())
}

/// As [`main`], where topology files may also use the words of a registry.
pub fn main_with(registry: Registry) -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(refusal) => return usage(&refusal),
    };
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

/// Prints the help that was asked for, or what is wrong with the arguments.
fn usage(refusal: &clap::Error) -> ExitCode {
    let (cli, given) = (Cli::command(), refusal.get(ContextKind::InvalidSubcommand).map(ToString::to_string));
    let is_inner = std::env::args_os().any(|argument| argument == "state");
    let parent = cli.find_subcommand("state").filter(|_| is_inner).unwrap_or(&cli);
    match given.filter(|_| refusal.kind() == clap::error::ErrorKind::InvalidSubcommand) {
        Some(name) => {
            let nearest = suggest(&name, parent.get_subcommands().map(clap::Command::get_name));
            logging::report(&Error::invalid(format!("unknown command {}. {nearest}", excerpt(&name))));
        }
        None => drop(refusal.print()),
    }
    ExitCode::from(if refusal.use_stderr() { 2 } else { 0 })
}

fn execute(Cli { command, flags }: Cli, registry: &Registry) -> Result<()> {
    let layers = settings::Layers::read(&flags)?;
    let default_level = match command {
        Command::Run(_) | Command::Reshard(_) | Command::Tap(_) => "info",
        // Cases send bad records on purpose.
        Command::Test(_) => "error",
        _ => "warn",
    };
    logging::start(&layers, default_level)?;
    open_files::raise_limit();
    let settings = layers.settings()?;
    match &command {
        Command::Demo => block_on(demo::execute(settings, layers.text("listen").is_some())),
        Command::Init(arguments) => init::execute(arguments, &settings, registry),
        Command::Validate(arguments) => on(&arguments.topology, validate::execute(arguments, settings, registry)),
        Command::Test(arguments) => test::execute(arguments, registry),
        Command::Run(arguments) => on(&arguments.topology, run::execute(arguments, settings, registry)),
        Command::Query(arguments) => ask::query(arguments, &settings),
        Command::Tap(arguments) => ask::tap(arguments, &settings),
        Command::Health => ask::health(&settings),
        Command::State(command) => on(command.topology(), state::execute(command, settings, registry)),
        Command::Backup(arguments) => on(&arguments.topology, backup::take(arguments, settings, registry)),
        Command::Restore(arguments) => on(&arguments.topology, backup::restore(arguments, settings, registry)),
        Command::Reset(arguments) => on(&arguments.topology, reset::execute(arguments, settings, registry)),
        Command::Reshard(arguments) => on(&arguments.topology, reshard::execute(arguments, settings, registry)),
        Command::Graph(arguments) => graph::execute(arguments, registry),
        Command::Schema { tests } => {
            let section = if *tests { &grammar::TESTS } else { &grammar::TOPOLOGY };
            print_lines([format!("{:#}", grammar::json_schema(section, registry))])
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "tine", &mut script);
            print_lines([script.trim_ascii_end()])
        }
    }
}

/// Runs a command on a topology, whose file the commands in its error then name.
fn on(topology: &Path, command: impl Future<Output = Result<()>>) -> Result<()> {
    block_on(command).map_err(|error| error.for_topology(topology))
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(|cause| Error::failed(format!("can't start threads: {cause}")))?;
    let outcome = runtime.block_on(command);
    // A call that waits for an absent broker must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    outcome
}
