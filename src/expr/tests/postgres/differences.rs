//! The docs' table of differences from Postgres is whole, and what it says of each side is true.

use super::{
    grammar::RULES,
    judge::{Input, LIMITS},
    server::{Answer, Server},
};
use crate::{data::Type, expr::catalogue::try_evaluate};
use fastrand::Rng;

/// The example, Tine's answer and Postgres's, of each row whose example is an expression.
fn table() -> Vec<[String; 3]> {
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/expressions.md")).unwrap();
    let (_, section) = docs.split_once("## Differences from Postgres").unwrap();
    let mut rows = Vec::new();
    for line in section.lines().filter_map(|line| line.strip_prefix("| `")) {
        let cells: Vec<&str> = line.split(" | ").collect();
        rows.push([cells[0].trim_end_matches('`'), cells[1], cells[2]].map(str::to_owned));
    }
    rows
}

/// An answer as the table shows it.
fn cell(answer: Answer) -> String {
    match answer {
        Ok(value) => format!("`{}`", value.unwrap().trim_matches('"')),
        Err(_) => "an error".to_owned(),
    }
}

#[test]
fn the_docs_list_each_difference() {
    let table = table();
    let of_rules = RULES.iter().filter_map(|rule| rule.differs).map(|(start, _)| start);
    for start in of_rules.chain(LIMITS.map(|(_, start)| start)) {
        assert!(table.iter().any(|[example, ..]| example.starts_with(start)), "the table lacks {start}");
    }
}

#[test]
fn each_listed_difference_is_as_the_docs_say() {
    let server = Server::start(26440);
    let session = server.session();
    Input::new(&mut Rng::with_seed(0), &session);
    let mut mistakes = Vec::new();
    for [example, tine, postgres] in table() {
        let tines = cell(try_evaluate(&example).map(Some));
        let postgress = cell(session.answers(&format!("({example})"), &Type::String, &[0]).unwrap().remove(0));
        // Where Postgres's answer depends on its version, the table says so in words.
        if tines != tine || (postgress != postgres && !postgres.contains("version")) {
            mistakes.push(format!("{example} gives {tines} in Tine, and {postgress} in Postgres"));
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}
