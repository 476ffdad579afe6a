//! The prompt of `tine sql`, with a history and the completion of names.

use super::ask::Asker;
use crate::{
    base::{Error, Result},
    cli::{logging, printer::print_lines},
    plan::Plan,
    runtime::Patience,
    sql::is_ended,
};
use itertools::Itertools;
use rustyline::{
    CompletionType, Config, Context, Editor, Helper,
    completion::Completer,
    error::ReadlineError,
    highlight::Highlighter,
    hint::Hinter,
    history::FileHistory,
    validate::{ValidationContext, ValidationResult, Validator},
};
use std::{collections::BTreeSet, path::PathBuf};
use tokio_util::task::AbortOnDropHandle;

const HELP: &str = r"End a query with a semicolon. Tab completes names, \d lists the states, and \q or Ctrl-D ends.";
const KEYWORDS: &str = "SELECT DISTINCT FROM JOIN LEFT WHERE BETWEEN GROUP HAVING ORDER DESC LIMIT OFFSET UNION WITH";

/// Answers queries until the user ends. Each reads the batch that is the latest by then.
pub(super) async fn converse(asker: &Asker) -> Result<()> {
    let plan = &asker.daemon.plan;
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor = Editor::<Names, FileHistory>::with_config(config).map_err(terminal_failure)?;
    editor.set_helper(Some(Names::of(plan)));
    // The prompt works without its history, so a file that is missing or can't be written is no error.
    let history = history_file();
    if let Some(path) = &history {
        editor.load_history(path).ok();
    }
    print_lines([HELP])?;
    loop {
        let line = match editor.readline(&format!("{}> ", plan.name)) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(terminal_failure(cause)),
        };
        if let Some(path) = &history {
            editor.append_history(path).ok();
        }
        let outcome = match command_of(&line) {
            Some(Command::Nothing) => Ok(()),
            Some(Command::Quit) => return Ok(()),
            Some(Command::List(start)) => print_lines(describe(plan, start)),
            Some(Command::Help) => print_lines([HELP]),
            None => ask_until_interrupted(asker, &line).await,
        };
        if let Err(error) = outcome {
            logging::report(&error);
        }
    }
}

/// The fields and the key of each state whose name starts so.
fn describe(plan: &Plan, start: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, fields) in plan.tables().filter(|(name, _)| name.starts_with(start)) {
        let key = plan.state(&name).map(|state| state.key.names().join(", ")).unwrap_or_default();
        lines.push(if key.is_empty() { name } else { format!("{name}, by {key}") });
        lines.push(format!("  {fields}"));
    }
    if lines.is_empty() {
        lines.push("There is no such state.".to_owned());
    }
    lines
}

enum Command<'a> {
    Nothing,
    Quit,
    List(&'a str),
    Help,
}

/// `None` if the line is SQL.
fn command_of(line: &str) -> Option<Command<'_>> {
    match line.trim().trim_end_matches(';') {
        "" => Some(Command::Nothing),
        r"\q" | "exit" | "quit" => Some(Command::Quit),
        r"\d" | r"\dt" => Some(Command::List("")),
        other if let Some(start) = other.strip_prefix(r"\d ") => Some(Command::List(start.trim())),
        other => (other == "help" || other.starts_with('\\')).then_some(Command::Help),
    }
}

/// Ctrl-C ends the query, and not the prompt.
async fn ask_until_interrupted(asker: &Asker, sql: &str) -> Result<()> {
    let patience = Patience::until(None);
    let token = patience.asker.clone();
    let _listener = AbortOnDropHandle::new(tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            token.cancel();
        }
    }));
    match patience.asker.run_until_cancelled(asker.ask(sql, &[], &patience)).await {
        Some(outcome) if !patience.asker.is_cancelled() => outcome,
        _ => Err(Error::failed("the query was interrupted")),
    }
}

fn history_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".tine_history"))
}

fn terminal_failure(cause: ReadlineError) -> Error {
    Error::failed(format!("can't read from the terminal: {cause}. Give the query as an argument")).caused_by(cause)
}

/// The names of the states and of their fields.
struct Names(BTreeSet<String>);

impl Names {
    fn of(plan: &Plan) -> Self {
        let mut names = BTreeSet::new();
        for (table, fields) in plan.tables() {
            names.extend(fields.names().map(str::to_owned));
            names.insert(table);
        }
        Self(names)
    }
}

fn is_of_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].trim_end_matches(is_of_word).len();
        let begun = line[start..cursor].to_lowercase();
        let is_meant = |word: &&str| word.to_lowercase().starts_with(&begun);
        let as_sql = |name: &str| {
            if name.chars().all(is_of_word) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
        };
        let mut words: Vec<String> = self.0.iter().map(String::as_str).filter(is_meant).map(as_sql).collect();
        if words.is_empty() {
            words.extend(KEYWORDS.split(' ').filter(is_meant).map(str::to_owned));
        }
        Ok((start, words))
    }
}

impl Validator for Names {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        let is_whole = command_of(input).is_some() || is_ended(input);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Names {
    type Hint = String;
}

impl Highlighter for Names {}

impl Helper for Names {}
