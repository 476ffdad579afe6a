//! The commands and their help. Each command's own file declares its arguments.

use super::{
    ask, audit, backup, explain, graph, init, recompute, reset, reshard, run, settings, sql, state, test, validate,
};
use clap::{Parser, Subcommand};

/// An exactly-once stream processor for Kafka.
#[derive(Parser)]
#[command(
    name = "tine",
    version,
    after_help = "Examples:
  tine demo
  tine init --topic payments
  tine run job.yaml

Exit status: 0 done, 1 failed while running, 2 bad topology or usage."
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: settings::Flags,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show live payment totals on an in-process broker, with nothing to set up
    #[command(after_help = "Examples:\n  tine demo\n  tine demo --listen 127.0.0.1:9480")]
    Demo,
    /// Write a first topology and its test
    #[command(after_help = "Examples:\n  tine init\n  tine init totals --topic payments --brokers kafka:9092")]
    Init(init::Arguments),
    /// Check a topology, and print each stream's fields and guarantee
    #[command(after_help = "Examples:\n  tine validate job.yaml\n  tine validate job.yaml --connect")]
    Validate(validate::Arguments),
    /// Run the cases of *.test.yaml files, with no broker
    #[command(after_help = "Examples:\n  tine test\n  tine test job.test.yaml --case crash")]
    Test(test::Arguments),
    /// Run a topology, until its files end or SIGTERM comes
    #[command(after_help = "Examples:\n  tine run job.yaml\n  tine run job.yaml --brokers kafka:9092 --until-idle")]
    Run(run::Arguments),
    /// Run a SELECT over the committed state, whether or not the daemon runs
    #[command(after_help = "Examples:\n  tine sql job.yaml 'SELECT * FROM totals ORDER BY total DESC LIMIT 10'\n  \
                      tine sql job.yaml 'SELECT * FROM totals WHERE merchant = $1' --param bakery\n  tine sql job.yaml")]
    Sql(sql::Arguments),
    /// Ask a running daemon's DRPC query, and print its rows as JSON
    #[command(after_help = "Example:\n  tine query totals bakery")]
    Query(ask::QueryArguments),
    /// Print a sample of a running daemon's stream as JSON lines
    #[command(after_help = "Examples:\n  tine tap totals\n  tine tap payments --limit 10")]
    Tap(ask::TapArguments),
    /// Exit with 0 if a running daemon is ready, or else say why it is not
    #[command(after_help = "Example:\n  tine health --listen 127.0.0.1:9480")]
    Health,
    /// Print or check committed state, whether or not the daemon runs
    #[command(
        subcommand,
        after_help = "Examples:\n  tine state get job.yaml totals bakery\n  tine state dump job.yaml totals"
    )]
    State(state::Command),
    /// Make each state again from the input, and compare it with the job's. The exit status is 1 if they differ
    #[command(after_help = "Examples:\n  tine audit job.yaml\n  tine audit job.yaml --from earliest")]
    Audit(audit::Arguments),
    /// Print the rows behind one value, each with its record and the value after it
    #[command(
        after_help = "Examples:\n  tine explain job.yaml totals bakery\n  tine explain job.yaml totals bakery --at 2025-03-01T00:00:00Z"
    )]
    Explain(explain::Arguments),
    /// Show what an edited topology would have made of the job's input
    #[command(after_help = "Example:\n  tine diff new.yaml --old job.yaml")]
    Diff(recompute::DiffArguments),
    /// Bring in an edit with all its history, and correct the sinks
    #[command(
        after_help = "Examples:\n  tine recompute new.yaml --old job.yaml\n  tine recompute new.yaml --old job.yaml --yes"
    )]
    Recompute(recompute::Arguments),
    /// Write committed state to a file, whether or not the daemon runs
    #[command(after_help = "Example:\n  tine backup job.yaml monday.backup")]
    Backup(backup::Arguments),
    /// Fill an empty data folder from a backup
    #[command(after_help = "Example:\n  tine restore job.yaml monday.backup --data-dir /var/lib/tine")]
    Restore(backup::Arguments),
    /// Drop state or move a spout, for a job that is stopped
    #[command(
        after_help = "Examples:\n  tine reset job.yaml --state totals\n  tine reset job.yaml --spout payments --to earliest --yes"
    )]
    Reset(reset::Arguments),
    /// Change the number of shards, for a job that is stopped
    #[command(after_help = "Example:\n  tine reshard job.yaml --to 4")]
    Reshard(reshard::Arguments),
    /// Print a topology as a Mermaid diagram
    #[command(after_help = "Example:\n  tine graph job.yaml")]
    Graph(graph::Arguments),
    /// Print the JSON Schema of topology files, for editors
    #[command(after_help = "Example:\n  tine schema > topology.schema.json")]
    Schema {
        /// Print that of test files instead
        #[arg(long)]
        tests: bool,
    },
    /// Print a shell's completions
    #[command(after_help = "Example:\n  tine completions bash > ~/.local/share/bash-completion/completions/tine")]
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
}
