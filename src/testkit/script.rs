//! A case, read from its YAML and checked against the topology.

use super::{compare::Expected, records::Record};
use crate::{
    base::{Error, excerpt},
    engine::{Query, SystemClock, WallClock},
    format::parse_timestamp,
    plan::Plan,
    runtime::Counter,
    spec::{Node, Spec, grammar},
};
use std::{fmt, time::Duration};

const DAY_MS: i64 = 86_400_000;
/// It keeps times far from an overflow.
const LONGEST_ADVANCE: Duration = Duration::from_secs(100 * 366 * 86_400);

pub(crate) struct Case {
    pub name: String,
    pub(super) now_ms: i64,
    /// Each with its place in the file.
    pub(super) steps: Vec<(Node, Action)>,
}

pub(super) enum Action {
    /// By the index of their spout.
    Send(Vec<(usize, Record)>),
    Crash,
    Advance(Duration),
    End,
    Expect(Subject, Expected),
    ExpectCount(Counter, u64),
    ExpectFailure(String),
}

/// What has rows to check.
pub(super) enum Subject {
    State(String),
    Stream(String),
    /// With its arguments.
    Query(String, String),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(name) => write!(f, "the state `{name}`"),
            Self::Stream(name) => write!(f, "the output of `{name}`"),
            Self::Query(name, args) => write!(f, "the answer of `{name}` to {}", excerpt(args)),
        }
    }
}

impl Case {
    pub(super) fn read(node: &Node, plan: &Plan) -> Spec<Self> {
        let case = node.table(&grammar::CASE)?;
        let now_ms = case.get("now").map_or(Ok(SystemClock.now_ms() / DAY_MS * DAY_MS), millis)?;
        let mut read =
            Self { name: case.require("name")?.text()?.replace(char::is_control, " "), now_ms, steps: Vec::new() };
        case.require("steps")?.items().iter().try_for_each(|step| read.add(step, plan))?;
        if !read.has(|action| matches!(action, Action::Expect(..) | Action::ExpectCount(..) | Action::ExpectFailure(_)))
        {
            return Err(node.fault("this case checks nothing. Add a step such as `expect_state` or `expect_rows`"));
        }
        Ok(read)
    }

    fn has(&self, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|(_, action)| is_wanted(action))
    }

    fn add(&mut self, step: &Node, plan: &Plan) -> Spec<()> {
        let (name, argument) = step.operation()?;
        let action = match (name.text()?, argument) {
            ("expect", _) => {
                return Err(name.fault("say what to expect, as with `expect_state`, `expect_rows` or `expect_query`"));
            }
            (unknown, _) if !grammar::ACTION.names().any(|known| known == unknown) => {
                return Err(name.unknown("step", grammar::ACTION.names()));
            }
            ("send" | "crash" | "advance" | "end", _)
                if self.has(|action| matches!(action, Action::ExpectFailure(_))) =>
            {
                return Err(name.fault("the job has stopped by now. Move this to a case of its own"));
            }
            ("crash", None) => Action::Crash,
            ("end", None) if plan.spouts.iter().any(|spout| spout.factory.kind().is_finite) => Action::End,
            ("end", None) => {
                return Err(name.fault("only files end. To close the windows of a Kafka spout, use `advance`"));
            }
            (bare @ ("crash" | "end"), Some(argument)) => {
                return Err(argument.fault(format!("`{bare}` takes no argument")));
            }
            (other, None) => return Err(name.fault(format!("`{other}` needs its argument, after a colon"))),
            ("send", Some(spouts)) => Action::Send(self.records(spouts, plan)?),
            ("advance", Some(time)) if time.duration()? > LONGEST_ADVANCE => {
                return Err(time.fault("the clock advances by at most 100 years"));
            }
            ("advance", Some(time)) => Action::Advance(time.duration()?),
            ("expect_bad", Some(count)) => Action::ExpectCount(Counter::BadRecords, count.count()? as u64),
            ("expect_late", Some(count)) => Action::ExpectCount(Counter::LateRows, count.count()? as u64),
            ("expect_failure", Some(text)) => Action::ExpectFailure(text.text()?.to_owned()),
            ("expect_query", Some(query)) => expect_query(query, plan)?,
            (kind, Some(subjects)) => {
                for (name, rows) in subjects.pairs()? {
                    self.steps.push((name.clone(), expect_rows(kind == "expect_state", name, rows, plan)?));
                }
                return Ok(());
            }
        };
        self.steps.push((name.clone(), action));
        Ok(())
    }

    fn records(&self, spouts: &Node, plan: &Plan) -> Spec<Vec<(usize, Record)>> {
        let mut all = Vec::new();
        for (name, records) in spouts.pairs()? {
            let (wanted, names) = (name.text()?, || plan.spouts.iter().map(|spout| &*spout.name));
            let index = names().position(|known| known == wanted).ok_or_else(|| name.unknown("spout", names()))?;
            let spout = &plan.spouts[index];
            if spout.factory.kind().is_finite && self.has(|action| matches!(action, Action::End)) {
                return Err(name.fault("its input has ended. Move this step before `end`"));
            }
            for record in records.items() {
                all.push((index, Record::read(record, spout)?));
            }
        }
        Ok(all)
    }
}

pub(super) fn millis(node: &Node) -> Spec<i64> {
    let micros = parse_timestamp(node.text()?);
    micros.map(|micros| micros / 1000).ok_or_else(|| node.fault("expected a timestamp such as 2025-03-01T10:00:00Z"))
}

fn expect_rows(is_state: bool, name: &Node, rows: &Node, plan: &Plan) -> Spec<Action> {
    let (text, blame) = (name.text()?.to_owned(), |error: Error| name.blame(&error));
    if is_state {
        let state = plan.state(&text).and_then(|state| Query::new(state, &[]).map(|_| state)).map_err(blame)?;
        return Ok(Action::Expect(Subject::State(text), Expected::read(rows, &state.fields)?));
    }
    let expected = Expected::read(rows, plan.stream(&text).map_err(blame)?)?;
    Ok(Action::Expect(Subject::Stream(text), expected))
}

fn expect_query(node: &Node, plan: &Plan) -> Spec<Action> {
    let query = node.table(&grammar::EXPECT_QUERY)?;
    let (name, args) = (query.require("name")?, query.get("args").map_or(Ok(""), Node::text)?);
    let (_, fields) = plan.query(name.text()?).map_err(|error| name.blame(&error))?;
    Ok(Action::Expect(
        Subject::Query(name.text()?.to_owned(), args.to_owned()),
        Expected::read(query.require("rows")?, fields)?,
    ))
}
