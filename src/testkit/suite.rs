//! A test file: loading it with its topology, and playing its cases step by step.

use super::{
    harness::Harness,
    rebatch::differences,
    script::{Action, CASE, Case, Counted, Step, Subject},
};
use crate::{
    base::{Error, Result, excerpt},
    plan::Plan,
    spec::{
        Document, Fault, Node, Spec, YamlFile, folder_of,
        grammar::{
            Section,
            ValueForm::{List, Named, Table, Text},
            optional, required,
        },
    },
    topology::Registry,
};
use std::{collections::BTreeMap, path::Path};

/// A test file, checked against its topology.
pub(crate) struct Suite {
    file: YamlFile,
    plan: Plan,
    pub cases: Vec<Case>,
}

/// How a case ended.
pub(crate) enum Outcome {
    /// Each difference says how the case ends otherwise if its records fall into other batches.
    Passed { differences: Vec<String> },
    /// The report points at the step that failed, and says what differed.
    Failed { report: String },
}

impl Suite {
    pub fn load(path: &Path, registry: &Registry) -> Result<Self> {
        let file = YamlFile::load(path, &TESTS, &|_| None)?;
        let top = TopLevel::read(&file.root).map_err(|fault| file.render(&fault))?;
        let variable = |name: &str| top.variables.get(name).map(|&value| value.to_owned());
        let document = Document::load(&folder_of(path).join(top.topology), &variable, registry)?;
        let plan = Plan::new(&document.topology).map_err(|error| document.locate(&error))?;
        let mut cases = Vec::new();
        for node in top.cases {
            cases.push(Case::read(node, &plan).map_err(|fault| file.render(&fault))?);
        }
        Ok(Self { file, plan, cases })
    }

    /// Runs one case on a runtime of its own, so it must not be called inside another. An error means that the case
    /// could not be started.
    pub fn run(&self, case: &Case) -> Result<Outcome> {
        // On a paused clock, a sleep ends exactly when the engine has nothing left to do.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .map_err(|cause| Error::failed(format!("can't start a runtime: {cause}")).caused_by(cause))?;
        runtime.block_on(async {
            let harness = Harness::new(&self.plan, case.now_ms, checked_streams(case)).await?;
            match play(harness, case).await {
                Ok(()) => Ok(Outcome::Passed { differences: differences(&self.plan, case).await? }),
                Err(failure) => Ok(Outcome::Failed { report: self.report(failure) }),
            }
        })
    }

    fn report(&self, StepFailure { fault, diff }: StepFailure) -> String {
        let mut lines = vec![self.file.render(&fault).to_string()];
        lines.extend(diff);
        lines.join("\n")
    }
}

pub(crate) const TESTS: Section = Section {
    name: "test file",
    keys: &[
        required("topology", Text, "It is the topology's path, from this file"),
        optional("variables", Named(&Text), "These are values for the topology's `${VAR}`"),
        required("cases", List(&Table(&CASE)), "Each case starts with no state"),
    ],
};

/// The keys at the top of a test file.
struct TopLevel<'a> {
    /// The path of the topology's file, from the test file's folder.
    topology: &'a str,
    /// Values for the topology's `${…}`, which go before those of the process.
    variables: BTreeMap<&'a str, &'a str>,
    cases: &'a [Node],
}

impl<'a> TopLevel<'a> {
    fn read(root: &'a Node) -> Spec<Self> {
        if let Some(spouts) = root.member("spouts") {
            let message = "this is a topology, not a test file. Give `tine test` its *.test.yaml file or its folder";
            return Err(spouts.fault(message));
        }
        let top = root.entries(&TESTS)?;
        let mut variables = BTreeMap::new();
        if let Some(given) = top.get("variables") {
            for (name, value) in given.pairs()? {
                variables.insert(name.text()?, value.text()?);
            }
        }
        let cases = top.require("cases")?;
        if cases.items().is_empty() {
            return Err(cases.fault("a test file needs at least one case"));
        }
        Ok(Self { topology: top.require("topology")?.text()?, variables, cases: cases.items() })
    }
}

/// Why a case failed.
struct StepFailure {
    /// What went wrong, at the step's place in the file.
    fault: Fault,
    /// How the rows differed, if the step checks rows.
    diff: Vec<String>,
}

impl StepFailure {
    fn at(step: &Step, message: impl Into<String>) -> Self {
        Self { fault: step.node.fault(message), diff: Vec::new() }
    }
}

fn checked_streams(case: &Case) -> impl Iterator<Item = &str> {
    case.steps.iter().filter_map(|step| match &step.action {
        Action::ExpectRows(Subject::Stream(name), _) => Some(name.as_str()),
        _ => None,
    })
}

/// Plays a case's steps in order, up to the first that fails.
async fn play(mut harness: Harness, case: &Case) -> Result<(), StepFailure> {
    for (index, step) in case.steps.iter().enumerate() {
        let next = case.steps.get(index + 1).map(|next| &next.action);
        // A crash is to catch the step before it between write and commit, so that step's batch must not commit.
        let crash_follows = matches!(next, Some(Action::Crash)) && !matches!(step.action, Action::Crash);
        harness.hold_commits(crash_follows);
        play_step(&mut harness, step).await?;
        if let Some(error) = &harness.failure
            && !matches!(next, Some(Action::ExpectFailure(_)))
        {
            return Err(StepFailure::at(step, format!("the job stopped: {error}")));
        }
    }
    Ok(())
}

async fn play_step(harness: &mut Harness, step: &Step) -> Result<(), StepFailure> {
    match &step.action {
        Action::Send(records) => harness.send(records).await,
        Action::Crash => harness.crash().await,
        Action::Advance(time) => harness.advance(*time).await,
        Action::End => harness.end().await,
        Action::ExpectRows(subject, expected) => {
            let rows = harness.rows(subject).await;
            let rows = rows.map_err(|error| StepFailure::at(step, format!("{subject} failed: {error}")))?;
            if let Some(mut diff) = expected.diff(&rows) {
                diff.extend(harness.describe_watermarks());
                return Err(StepFailure { fault: step.node.fault(format!("{subject} is not as expected")), diff });
            }
        }
        Action::ExpectCount(counted, expected) => {
            let count = harness.count(*counted);
            if count != *expected {
                let what = match counted {
                    Counted::BadRecords => "bad records",
                    Counted::LateRows => "late rows",
                };
                return Err(StepFailure::at(step, format!("the {what} are {count}, not {expected}")));
            }
        }
        Action::ExpectFailure(text) => {
            let Some(error) = harness.failure.take() else {
                return Err(StepFailure::at(step, "the job has not stopped"));
            };
            // The message's text is the very thing that this step checks.
            if !error.to_string().contains(text) {
                let message = format!("the job stopped with no {} in its message: {error}", excerpt(text));
                return Err(StepFailure::at(step, message));
            }
        }
    }
    Ok(())
}
