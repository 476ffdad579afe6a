//! Runs the cases of a test file on the real engine, with no broker, disk or waiting.

mod compare;
mod fakes;
mod harness;
mod records;
mod script;

use crate::{
    base::{Error, Result, excerpt},
    plan::Plan,
    runtime::Counter,
    spec::{Document, Fault, Node, Spec, YamlFile, folder_of, grammar},
    topology::Registry,
};
use harness::Harness;
use script::{Action, Case};
use std::{collections::BTreeMap, path::Path};

/// A test file, checked against its topology.
pub(crate) struct Suite {
    file: YamlFile,
    plan: Plan,
    pub cases: Vec<Case>,
}

/// Why a case failed: a fault at one of its steps, and the lines of a diff.
struct Miss(Fault, Vec<String>);

impl Suite {
    pub fn load(path: &Path, registry: &Registry) -> Result<Self> {
        let file = YamlFile::load(path, &grammar::TESTS, &|_| None)?;
        let (topology, variables, cases) = heading(&file.root).map_err(|fault| file.render(&fault))?;
        let given = |name: &str| variables.get(name).map(|&value| value.to_owned());
        let document = Document::load(&folder_of(path).join(topology), &given, registry)?;
        let plan = Plan::new(&document.topology).map_err(|error| document.locate(&error))?;
        let cases = cases.iter().map(|case| Case::read(case, &plan)).collect::<Spec<_>>();
        Ok(Self { cases: cases.map_err(|fault| file.render(&fault))?, file, plan })
    }

    /// Gives the report of its failure, if it fails. It must not be called inside a runtime.
    pub fn run(&self, case: &Case) -> Result<Option<String>> {
        // On a paused clock, a sleep ends exactly when the engine has nothing left to do.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.map_err(|cause| Error::failed(format!("can't start a runtime: {cause}")))?;
        let outcome =
            runtime.block_on(async { Ok::<_, Error>(play(Harness::new(&self.plan, case).await?, case).await) })?;
        Ok(outcome
            .err()
            .map(|Miss(fault, diff)| [vec![self.file.render(&fault).to_string()], diff].concat().join("\n")))
    }
}

fn heading(root: &Node) -> Spec<(&str, BTreeMap<&str, &str>, &[Node])> {
    if let Some(spouts) = root.member("spouts") {
        return Err(
            spouts.fault("this is a topology, not a test file. Give `tine test` its *.test.yaml file or its folder")
        );
    }
    let top = root.table(&grammar::TESTS)?;
    let variables = top.get("variables").map_or(Ok(&[][..]), Node::pairs)?;
    let variables = variables.iter().map(|(name, value)| Ok((name.text()?, value.text()?))).collect::<Spec<_>>()?;
    match top.require("cases")? {
        cases if cases.items().is_empty() => Err(cases.fault("a test file needs at least one case")),
        cases => Ok((top.require("topology")?.text()?, variables, cases.items())),
    }
}

async fn play(mut harness: Harness, case: &Case) -> Result<(), Miss> {
    for (index, (node, action)) in case.steps.iter().enumerate() {
        let (next, miss) =
            (case.steps.get(index + 1).map(|(_, next)| next), |message| Miss(node.fault(message), Vec::new()));
        harness.hold_commits(matches!(next, Some(Action::Crash)) && !matches!(action, Action::Crash));
        match action {
            Action::Send(records) => harness.send(records).await,
            Action::Crash => harness.crash().await,
            Action::Advance(time) => harness.advance(*time).await,
            Action::End => harness.end().await,
            Action::Expect(subject, expected) => {
                let rows = harness.rows(subject).await.map_err(|error| miss(format!("{subject} failed: {error}")))?;
                if let Some(mut diff) = expected.diff(&rows) {
                    diff.extend(harness.watermarks());
                    return Err(Miss(node.fault(format!("{subject} is not as expected")), diff));
                }
            }
            Action::ExpectCount(tally, expected) if harness.count(*tally) != *expected => {
                let what = if *tally == Counter::LateRows { "late rows" } else { "bad records" };
                return Err(miss(format!("the {what} are {}, not {expected}", harness.count(*tally))));
            }
            Action::ExpectCount(..) => {}
            Action::ExpectFailure(text) => match harness.failure.take().map(|error| error.to_string()) {
                None => return Err(miss("the job has not stopped".to_owned())),
                Some(cause) if cause.contains(text) => {}
                Some(cause) => {
                    return Err(miss(format!("the job stopped with no {} in its message: {cause}", excerpt(text))));
                }
            },
        }
        if let Some(error) = harness.failure.as_ref().filter(|_| !matches!(next, Some(Action::ExpectFailure(_)))) {
            return Err(miss(format!("the job stopped: {error}")));
        }
    }
    Ok(())
}
