//! Writes `docs/reference.md` from the code, and fails if that file has drifted.

use super::commands::Cli;
use crate::{
    engine::catalogue,
    spec::grammar::{Section, TESTS, TOPOLOGY, ValueForm},
};
use clap::{Arg, Command, CommandFactory, Parser};

fn table(head: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | "))
    };
    let (head, rows) =
        (Vec::from_iter(head.split(' ').map(str::to_owned)), String::from_iter(rows.into_iter().map(line)));
    if rows.is_empty() {
        rows
    } else {
        format!("\n{}{}{rows}", line(head.clone()), line(vec!["---".to_owned(); head.len()]))
    }
}

fn arguments(command: &Command) -> String {
    let row = |argument: &Arg| {
        let value = argument
            .get_value_names()
            .map_or_else(|| argument.get_id().as_str().to_uppercase(), |names| names[0].to_string());
        let takes_value =
            argument.get_action().takes_values() && argument.get_num_args().is_none_or(|range| range.takes_values());
        let name = match argument.get_long() {
            Some(long) if takes_value => format!("`--{long} {value}`"),
            Some(long) => format!("`--{long}`"),
            None => format!("`{value}`"),
        };
        let default = argument
            .get_default_values()
            .iter()
            .map(|value| value.display().to_string())
            .find(|value| !value.is_empty());
        let default = default.map(|value| format!(" [default: {value}]")).unwrap_or_default();
        vec![name, format!("{}{default}", argument.get_help().unwrap())]
    };
    table("argument meaning", command.get_arguments().map(row))
}

fn commands(parent: &str, command: &Command) -> String {
    let describe = |command: &Command| {
        let name = format!("{parent} {}", command.get_name());
        format!("\n### {name}\n\n{}.\n{}{}", command.get_about().unwrap(), arguments(command), commands(&name, command))
    };
    command.get_subcommands().map(describe).collect()
}

/// In words. It adds the sections that it meets to `all`.
fn describe(shape: &ValueForm, all: &mut Vec<&'static Section>) -> String {
    match shape {
        ValueForm::Text => "text".to_owned(),
        ValueForm::Sql => "SQL".to_owned(),
        ValueForm::Count => "number".to_owned(),
        ValueForm::Flag => "`true`, `false`".to_owned(),
        ValueForm::Duration => "duration".to_owned(),
        ValueForm::Size => "size".to_owned(),
        ValueForm::Word(words) => format!("`{}`", words.join("`, `")),
        ValueForm::List(item) => format!("list of {}", describe(item, all)),
        ValueForm::Named(value) => format!("names, each with {}", describe(value, all)),
        ValueForm::Table(section) | ValueForm::OneOf(section) => {
            all.extend(all.iter().all(|known| known.name != section.name).then_some(section));
            format!("[{}](#{})", section.name, section.name.replace(' ', "-"))
        }
        ValueForm::Either(shapes) => Vec::from_iter(shapes.iter().map(|shape| describe(shape, all))).join(" or "),
        ValueForm::Nothing => "nothing".to_owned(),
        ValueForm::Anything => "rows".to_owned(),
    }
}

fn sections(section: &'static Section, all: &mut Vec<&'static Section>) -> String {
    let known = all.len();
    let rows = section.keys.iter().map(|key| {
        let name = if key.is_required { format!("**`{}`**", key.name) } else { format!("`{}`", key.name) };
        vec![name, describe(&key.shape, all), key.meaning.to_owned()]
    });
    let own = format!("\n### {}\n{}", section.name, table("key takes meaning", Vec::from_iter(rows)));
    own + &String::from_iter((known..all.len()).map(|index| sections(all[index], all)))
}

fn reference() -> String {
    let cli = Cli::command();
    format!(
        "# Reference

`make docs` writes this page from the code.

[Commands](#commands) · [Settings](#settings) · [Topology files](#topology-files) · [Test files](#test-files) · [Metrics](#metrics)

## Commands

The exit status is 0 when done, 1 for a failure while running, and 2 for a bad topology, edit or setting. Logs go to stderr, and data to stdout.
{}
## Settings

Every command takes these. Later layers win: defaults, `--config FILE`, variables such as `TINE_DATA_DIR`, then flags.
{}
## Topology files

Keys in bold are required. One item may stand for a list of one. A duration is such as `100ms` or `7d`, and a size such as `32MiB`.
{}
## Test files
{}
## Metrics

Counters start at 0 with the process, and move only when a batch commits. With several shards, all but that of queries have the label `shard` too.
{}",
        commands("tine", &cli),
        arguments(&cli),
        sections(&TOPOLOGY, &mut Vec::new()),
        sections(&TESTS, &mut Vec::new()),
        table("metric meaning", catalogue().into_iter().map(|(series, help)| vec![format!("`{series}`"), help])),
    )
}

#[test]
fn the_reference_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "docs/reference.md has drifted. Run `make docs`");
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in Cli::command().get_subcommands() {
        let help = command.get_after_help().unwrap().to_string();
        assert!(help.contains(&format!("  tine {}", command.get_name())));
        for example in help.lines().skip(1) {
            assert!(
                Cli::try_parse_from(example.split_whitespace().take_while(|word| *word != ">")).is_ok(),
                "{example}"
            );
        }
    }
}
