//! Writes `docs/reference.md` from the code, and fails if that file has drifted.
//!
//! Commands and settings come from clap, the keys of YAML files from the grammar, and metrics from the engine.

use super::commands::Cli;
use crate::{
    engine::catalogue,
    spec::{
        TOPOLOGY,
        grammar::{Section, ValueForm},
    },
    testkit::TESTS,
};
use clap::{Arg, Command, CommandFactory, Parser};

/// One line of a Markdown table.
fn table_row(cells: &[&str]) -> String {
    let escaped: Vec<String> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", escaped.join(" | "))
}

/// A Markdown table of lines from [`table_row`]. A table with no rows is left out.
fn table(header: &[&str], rows: &[String]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rule = vec!["---"; header.len()];
    format!("\n{}{}{}", table_row(header), table_row(&rule), rows.concat())
}

/// An argument as a user writes it: `--rate N`, `--yes` or `TOPOLOGY`.
fn argument_usage(argument: &Arg) -> String {
    let value_name = match argument.get_value_names() {
        Some(names) => names[0].to_string(),
        None => argument.get_id().as_str().to_uppercase(),
    };
    let takes_value =
        argument.get_action().takes_values() && argument.get_num_args().is_none_or(|range| range.takes_values());
    match argument.get_long() {
        Some(long) if takes_value => format!("`--{long} {value_name}`"),
        Some(long) => format!("`--{long}`"),
        None => format!("`{value_name}`"),
    }
}

/// An argument's help, with its default if it has one.
fn argument_meaning(argument: &Arg) -> String {
    let help = argument.get_help().unwrap();
    match argument.get_default_values().iter().find(|value| !value.is_empty()) {
        Some(default) => format!("{help} [default: {}]", default.display()),
        None => help.to_string(),
    }
}

fn argument_table(command: &Command) -> String {
    let mut rows = Vec::new();
    for argument in command.get_arguments() {
        rows.push(table_row(&[&argument_usage(argument), &argument_meaning(argument)]));
    }
    table(&["argument", "meaning"], &rows)
}

/// A heading and a table for each command below `parent`, at any depth. `parent_name` is such as `tine state`.
fn command_sections(parent_name: &str, parent: &Command) -> String {
    let mut text = String::new();
    for command in parent.get_subcommands() {
        let name = format!("{parent_name} {}", command.get_name());
        text += &format!("\n### {name}\n\n{}.\n", command.get_about().unwrap());
        text += &argument_table(command);
        text += &command_sections(&name, command);
    }
    text
}

/// Says in words what a key takes. Each section that it links to for the first time is added to `linked`.
fn describe_value(form: &ValueForm, linked: &mut Vec<&'static Section>) -> String {
    match form {
        ValueForm::Text => "text".to_owned(),
        ValueForm::Sql => "SQL".to_owned(),
        ValueForm::Count => "number".to_owned(),
        ValueForm::Flag => "`true`, `false`".to_owned(),
        ValueForm::Duration => "duration".to_owned(),
        ValueForm::Size => "size".to_owned(),
        ValueForm::Word(words) => format!("`{}`", words.join("`, `")),
        ValueForm::List(item) => format!("list of {}", describe_value(item, linked)),
        ValueForm::Named(value) => format!("names, each with {}", describe_value(value, linked)),
        ValueForm::Table(section) | ValueForm::OneOf(section) => {
            if !linked.iter().any(|known| known.name == section.name) {
                linked.push(section);
            }
            format!("[{}](#{})", section.name, section.name.replace(' ', "-"))
        }
        ValueForm::Either(forms) => {
            let mut choices = Vec::new();
            for form in *forms {
                choices.push(describe_value(form, linked));
            }
            choices.join(" or ")
        }
        ValueForm::Nothing => "nothing".to_owned(),
        ValueForm::Anything => "rows".to_owned(),
    }
}

/// The table of a section's keys, followed by the sections that it is the first to link to.
fn grammar_sections(section: &'static Section, linked: &mut Vec<&'static Section>) -> String {
    let linked_before = linked.len();
    let mut rows = Vec::new();
    for key in section.keys {
        let name = if key.is_required { format!("**`{}`**", key.name) } else { format!("`{}`", key.name) };
        rows.push(table_row(&[&name, &describe_value(&key.form, linked), key.meaning]));
    }

    let mut text = format!("\n### {}\n{}", section.name, table(&["key", "takes", "meaning"], &rows));
    let newly_linked = linked[linked_before..].to_vec();
    for child in newly_linked {
        text += &grammar_sections(child, linked);
    }
    text
}

fn metric_table() -> String {
    let mut rows = Vec::new();
    for (series, help) in catalogue() {
        rows.push(table_row(&[&format!("`{series}`"), &help]));
    }
    table(&["metric", "meaning"], &rows)
}

fn reference() -> String {
    let cli = Cli::command();
    let commands = command_sections("tine", &cli);
    let settings = argument_table(&cli);
    let topology_keys = grammar_sections(&TOPOLOGY, &mut Vec::new());
    let test_keys = grammar_sections(&TESTS, &mut Vec::new());
    let metrics = metric_table();
    format!(
        "# Reference

`make docs` writes this page from the code. [functions.md](functions.md) lists the SQL functions.

[Commands](#commands) · [Settings](#settings) · [Topology files](#topology-files) · [Test files](#test-files) ·
[Metrics](#metrics)

## Commands

A command exits with status 0 when it is done, 1 after a failure while running, and 2 for a bad topology, edit or
setting. Logs go to stderr, and data goes to stdout.
{commands}
## Settings

Every command takes these settings. A flag overrides an environment variable such as `TINE_DATA_DIR`, which overrides
the file of `--config`, which overrides the default.
{settings}
## Topology files

Keys in bold are required. Where a key takes a list, a single item may be written without the brackets. Write a
duration as `100ms` or `7d`, and a size as `32MiB`.
{topology_keys}
## Test files
{test_keys}
## Metrics

Counters start at 0 with the process, and move only when a batch commits. With several shards, every metric except
the duration of queries also has the label `shard`.
{metrics}"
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
    let word = regex::Regex::new(r"'([^']*)'|(\S+)").unwrap();
    for command in Cli::command().get_subcommands() {
        let help = command.get_after_help().unwrap().to_string();
        assert!(help.contains(&format!("  tine {}", command.get_name())));
        for example in help.lines().skip(1) {
            // Quotes and a redirection are the shell's, and never reach Tine.
            let words = word.captures_iter(example).map(|found| found.extract::<1>().1[0]);
            let arguments = words.take_while(|word| *word != ">");
            assert!(Cli::try_parse_from(arguments).is_ok(), "{example}");
        }
    }
}
