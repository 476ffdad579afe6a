//! A case, read from its YAML and checked against the topology.
//!
//! Every name, record and expected row is checked here, so a mistake in a test file shows before any case runs.

use super::{
    compare::Expected,
    records::{Record, timestamp_ms},
};
use crate::{
    base::excerpt,
    engine::{Query, SystemClock, WallClock},
    plan::Plan,
    spec::{
        Node, Spec,
        grammar::{
            Section,
            ValueForm::{self, Anything, Count, List, Named, Nothing, OneOf, Table, Text},
            optional, required,
        },
    },
};
use std::{fmt, time::Duration};

const DAY_MS: i64 = 86_400_000;
/// This limit keeps times far from an overflow.
const LONGEST_ADVANCE: Duration = Duration::from_secs(100 * 366 * 86_400);

/// One run of the job, from an empty state.
pub(crate) struct Case {
    pub name: String,
    /// The wall clock's time at the start. The default is the last midnight in UTC.
    pub(super) now_ms: i64,
    pub(super) steps: Vec<Step>,
}

/// One action. A step of the file that checks several states or streams becomes a `Step` for each.
pub(super) struct Step {
    /// The place in the file that a failure points at.
    pub node: Node,
    pub action: Action,
}

pub(super) enum Action {
    /// Gives the spouts these records, for one batch.
    Send(Vec<Delivery>),
    /// Kills the job between the write and the commit of the step before, and starts it again.
    Crash,
    /// Moves the wall clock and event time on.
    Advance(Duration),
    /// Ends the input of file spouts.
    End,
    ExpectRows(Subject, Expected),
    ExpectCount(Counted, u64),
    /// Checks that the step before stopped the job, with a message that has this text.
    ExpectFailure(String),
}

/// A record for one spout.
#[derive(Clone)]
pub(super) struct Delivery {
    /// The spout's index in the plan.
    pub spout: usize,
    pub record: Record,
}

/// What has rows to check.
pub(super) enum Subject {
    State(String),
    Stream(String),
    Query { name: String, args: String },
}

/// What has a count to check.
#[derive(Clone, Copy)]
pub(super) enum Counted {
    BadRecords,
    LateRows,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(name) => write!(f, "the state `{name}`"),
            Self::Stream(name) => write!(f, "the output of `{name}`"),
            Self::Query { name, args } => write!(f, "the answer of `{name}` to {}", excerpt(args)),
        }
    }
}

impl Action {
    fn is_check(&self) -> bool {
        matches!(self, Self::ExpectRows(..) | Self::ExpectCount(..) | Self::ExpectFailure(_))
    }
}

pub(super) const CASE: Section = Section {
    name: "case",
    keys: &[
        required("name", Text, "It says what the case shows"),
        optional("now", Text, "The case's clock starts at this timestamp. Default: the last midnight of UTC"),
        required("steps", List(&OneOf(&ACTION)), "The steps run in order, each to its end"),
    ],
};

const ACTION: Section = Section {
    name: "test step",
    keys: &[
        optional("send", Named(&List(&Anything)), "It gives each spout these records, in one batch"),
        optional(
            "crash",
            Nothing,
            "It kills the job between the write and the commit of the step before, and starts it again",
        ),
        optional("advance", ValueForm::Duration, "It moves the clock on, and event time past the latest event"),
        optional("end", Nothing, "It ends the input of file spouts"),
        optional("expect_state", Named(&List(&Anything)), "Each state must hold just these rows"),
        optional(
            "expect_rows",
            Named(&List(&Anything)),
            "Just these rows must have come out of each stream since it was last checked",
        ),
        optional("expect_query", Table(&EXPECT_QUERY), "A query must give this answer"),
        optional("expect_bad", Count, "`on_error` must have skipped or dead-lettered so many records and rows"),
        optional("expect_late", Count, "So many rows must have been late"),
        optional(
            "expect_failure",
            Text,
            "The step before must have stopped the job, with a message that has this text",
        ),
    ],
};

impl Case {
    pub(super) fn read(node: &Node, plan: &Plan) -> Spec<Self> {
        let options = node.entries(&CASE)?;
        let now_ms = match options.get("now") {
            Some(now) => timestamp_ms(now)?,
            None => SystemClock.now_ms() / DAY_MS * DAY_MS,
        };
        let name = options.require("name")?.text()?.replace(char::is_control, " ");
        let mut case = Self { name, now_ms, steps: Vec::new() };
        for step in options.require("steps")?.items() {
            case.read_step(step, plan)?;
        }
        if !case.has(Action::is_check) {
            return Err(node.fault("this case checks nothing. Add a step such as `expect_state` or `expect_rows`"));
        }
        Ok(case)
    }

    /// Whether any step so far has such an action.
    fn has(&self, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|step| is_wanted(&step.action))
    }

    fn push(&mut self, node: &Node, action: Action) {
        self.steps.push(Step { node: node.clone(), action });
    }

    fn read_step(&mut self, step: &Node, plan: &Plan) -> Spec<()> {
        let (name, argument) = step.operation()?;
        let word = name.text()?;
        let needs_running_job = matches!(word, "send" | "crash" | "advance" | "end");
        if needs_running_job && self.has(|action| matches!(action, Action::ExpectFailure(_))) {
            return Err(name.fault("the job has stopped by now. Move this to a case of its own"));
        }
        let require_argument =
            || argument.ok_or_else(|| name.fault(format!("`{word}` needs its argument, after a colon")));
        let refuse_argument = || match argument {
            Some(argument) => Err(argument.fault(format!("`{word}` takes no argument"))),
            None => Ok(()),
        };
        match word {
            "send" => self.push(name, Action::Send(self.read_deliveries(require_argument()?, plan)?)),
            "crash" => {
                refuse_argument()?;
                self.push(name, Action::Crash);
            }
            "advance" => self.push(name, read_advance(require_argument()?)?),
            "end" => {
                refuse_argument()?;
                if !plan.spouts.iter().any(|spout| spout.factory.kind().is_finite) {
                    return Err(name.fault("only files end. To close the windows of a Kafka spout, use `advance`"));
                }
                self.push(name, Action::End);
            }
            "expect_state" => {
                for (state, rows) in require_argument()?.pairs()? {
                    self.push(state, read_expect_state(state, rows, plan)?);
                }
            }
            "expect_rows" => {
                for (stream, rows) in require_argument()?.pairs()? {
                    self.push(stream, read_expect_rows(stream, rows, plan)?);
                }
            }
            "expect_query" => self.push(name, read_expect_query(require_argument()?, plan)?),
            "expect_bad" => {
                self.push(name, Action::ExpectCount(Counted::BadRecords, require_argument()?.count()? as u64))
            }
            "expect_late" => {
                self.push(name, Action::ExpectCount(Counted::LateRows, require_argument()?.count()? as u64))
            }
            "expect_failure" => self.push(name, Action::ExpectFailure(require_argument()?.text()?.to_owned())),
            "expect" => {
                return Err(name.fault("say what to expect, as with `expect_state`, `expect_rows` or `expect_query`"));
            }
            _ => return Err(name.unknown("step", ACTION.names())),
        }
        Ok(())
    }

    /// Reads the argument of `send`: records by the name of their spout.
    fn read_deliveries(&self, spouts: &Node, plan: &Plan) -> Spec<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        for (name, records) in spouts.pairs()? {
            let wanted = name.text()?;
            let Some(index) = plan.spouts.iter().position(|spout| &*spout.name == wanted) else {
                return Err(name.unknown("spout", plan.spouts.iter().map(|spout| &*spout.name)));
            };
            let spout = &plan.spouts[index];
            if spout.factory.kind().is_finite && self.has(|action| matches!(action, Action::End)) {
                return Err(name.fault("its input has ended. Move this step before `end`"));
            }
            for record in records.items() {
                deliveries.push(Delivery { spout: index, record: Record::read(record, spout)? });
            }
        }
        Ok(deliveries)
    }
}

fn read_advance(node: &Node) -> Spec<Action> {
    let time = node.duration()?;
    if time > LONGEST_ADVANCE {
        return Err(node.fault("the clock advances by at most 100 years"));
    }
    Ok(Action::Advance(time))
}

fn read_expect_state(name: &Node, rows: &Node, plan: &Plan) -> Spec<Action> {
    let text = name.text()?;
    let state = plan.state(text).map_err(|error| name.blame(&error))?;
    // Making a query refuses a state whose rows can't be looked up.
    Query::new(state, &[]).map_err(|error| name.blame(&error))?;
    Ok(Action::ExpectRows(Subject::State(text.to_owned()), Expected::read(rows, &state.fields)?))
}

fn read_expect_rows(name: &Node, rows: &Node, plan: &Plan) -> Spec<Action> {
    let text = name.text()?;
    let fields = plan.stream(text).map_err(|error| name.blame(&error))?;
    Ok(Action::ExpectRows(Subject::Stream(text.to_owned()), Expected::read(rows, &fields)?))
}

const EXPECT_QUERY: Section = Section {
    name: "expect_query",
    keys: &[
        required("name", Text, "It names the query"),
        optional("args", Text, "The query is asked this"),
        required("rows", List(&Anything), "Each row is a map, or a list of all its values"),
    ],
};

fn read_expect_query(node: &Node, plan: &Plan) -> Spec<Action> {
    let options = node.entries(&EXPECT_QUERY)?;
    let name = options.require("name")?;
    let args = match options.get("args") {
        Some(args) => args.text()?,
        None => "",
    };
    let fields = &plan.query(name.text()?).map_err(|error| name.blame(&error))?.fields;
    let subject = Subject::Query { name: name.text()?.to_owned(), args: args.to_owned() };
    Ok(Action::ExpectRows(subject, Expected::read(options.require("rows")?, fields)?))
}
