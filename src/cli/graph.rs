//! `tine graph`.

use crate::{
    base::Result,
    plan::{Outline, PartKind},
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    topology: PathBuf,
}

pub(super) fn execute(arguments: &Arguments, registry: &Registry) -> Result<()> {
    super::printer::print_lines(mermaid(&super::load::load_plan(&arguments.topology, registry)?.outline()))
}

fn mermaid(outline: &Outline) -> Vec<String> {
    let mut lines = vec!["flowchart LR".to_owned()];
    for (index, part) in outline.nodes.iter().enumerate() {
        let steps = part.steps.iter().map(|step| match &step.state {
            Some(state) => format!("<br>{} {}", escape(&step.operation), escape(state)),
            None => format!("<br>{}", escape(&step.operation)),
        });
        let (open, close) = match part.kind {
            PartKind::Spout => ("([", "])"),
            PartKind::Stream => ("[", "]"),
            PartKind::Sink => ("[(", ")]"),
            PartKind::Query => ("{{", "}}"),
        };
        lines.push(format!("  n{index}{open}\"<b>{}</b>{}\"{close}", escape(&part.name), String::from_iter(steps)));
    }
    lines.extend(outline.edges.iter().map(|link| match &link.label {
        Some(label) => format!("  n{} -. \"{}\" .-> n{}", link.from, escape(label), link.to),
        None => format!("  n{} --> n{}", link.from, link.to),
    }));
    lines
}

/// A sink's path may hold anything.
fn escape(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-.:/".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    text.chars().map(escape).collect()
}
