//! Reads a list of steps, and carries a `group_by` on to the step that uses it.

use super::{
    list::{STEP, STEPS},
    syntax::{Grouping, StepInput, StepReader, StepSyntax},
};
use crate::{
    spec::{
        node::{Fault, Node, Spec},
        reading::Reading,
    },
    topology::{MakeStep, Registry, Stream},
};
use std::collections::BTreeSet;

pub(crate) fn read_steps<'a>(reading: &mut Reading<'a>, mut stream: Stream, steps: &'a [Node]) -> Spec<Stream> {
    let mut group = GroupInForce::default();
    for (index, step) in steps.iter().enumerate() {
        let (name, argument) = step.operation()?;
        let operation = name.text()?;
        let syntax = STEPS.iter().find(|syntax| syntax.key.name == operation);
        let input = stream.after_steps(index);
        // A registered step may replace one of Tine's own.
        let outcome = match (reading.registry.steps.get(operation), syntax) {
            (Some(add), _) => add_registered(reading, &**add, input, step),
            (None, Some(syntax)) => add_own(syntax, &StepInput { stream: input, group_key: &group.key, reading }, step),
            (None, None) => Err(unknown_step(name, reading.registry)),
        };
        // A registered step may have added nodes before it failed, so they get their place first. The reader's own
        // fault then goes before a mistake that the builder has kept.
        let builders_verdict = reading.ascribe(argument.unwrap_or(step));
        stream = outcome?;
        builders_verdict?;
        group.follow(syntax.map_or(Grouping::Ends, |syntax| syntax.grouping), step)?;
    }
    group.end(None)?;
    Ok(stream)
}

fn add_own(syntax: &StepSyntax, input: &StepInput<'_>, step: &Node) -> Spec<Stream> {
    let (name, argument) = step.operation()?;
    let operation = syntax.key.name;
    match (syntax.reader, argument) {
        (StepReader::Bare(add), None) => Ok(add(&input.stream)),
        (StepReader::Bare(_), Some(argument)) => Err(argument.fault(format!("`{operation}` takes no argument"))),
        (StepReader::WithArgument(read), Some(argument)) => read(input, argument),
        (StepReader::WithArgument(_), None) => {
            Err(name.fault(format!("`{operation}` needs its argument, after a colon")))
        }
    }
}

fn add_registered(reading: &mut Reading<'_>, add: &MakeStep, stream: Stream, step: &Node) -> Spec<Stream> {
    let (name, argument) = step.operation()?;
    if reading.topology.has_faulty_node() {
        // The program's code is not called on a stream whose fields are unknown.
        reading.check_nodes(&reading.topology.graph())?;
    }
    let fault = match add(&stream, &argument.map(Node::json).unwrap_or_default()) {
        Ok(next) => return Ok(next),
        Err(error) => step.blame(&error.within(name.text()?)),
    };
    if !reading.topology.has_guessed_fields() {
        return Err(fault);
    }
    // The step is left out, so that the reading reaches the state's writer and learns the fields for the next one.
    reading.doubtful_fault.get_or_insert(fault);
    Ok(stream)
}

fn unknown_step(name: &Node, registry: &Registry) -> Fault {
    let own: BTreeSet<&str> = STEP.names().collect();
    let registered = registry.steps.keys().map(String::as_str);
    name.unknown("step", own.into_iter().chain(registered))
}

/// The `group_by` that holds for the next step.
#[derive(Default)]
struct GroupInForce<'a> {
    key: Vec<&'a str>,
    /// The `group_by` step, for as long as no step has used it.
    unused: Option<&'a Node>,
}

impl<'a> GroupInForce<'a> {
    fn follow(&mut self, grouping: Grouping, step: &'a Node) -> Spec<()> {
        match grouping {
            Grouping::Ends => self.end(Some(step))?,
            Grouping::Keeps => {}
            Grouping::Uses => *self = Self::default(),
            Grouping::UsesAndKeeps => self.unused = None,
            Grouping::Starts => {
                self.end(Some(step))?;
                if let (_, Some(fields)) = step.operation()? {
                    *self = Self { key: fields.texts()?, unused: Some(step) };
                }
            }
        }
        Ok(())
    }

    /// `ender` is the step that ends the grouping, unless the stream's end does.
    fn end(&mut self, ender: Option<&Node>) -> Spec<()> {
        if let Some(group_by) = self.unused {
            let cause = match ender {
                Some(step) => format!(", since the `{}` after it ends the grouping", step.operation()?.0.text()?),
                None => String::new(),
            };
            let cure = "Put an aggregate or a window right after it. To only move rows, use `partition_by`";
            return Err(group_by.fault(format!("this `group_by` groups nothing{cause}. {cure}")));
        }
        self.key.clear();
        Ok(())
    }
}
