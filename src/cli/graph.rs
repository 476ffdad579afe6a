//! `tine graph`: draws a topology as a Mermaid flowchart.

use super::{load::load_plan, printer::print_lines};
use crate::{
    base::Result,
    plan::{BoxKind, Outline},
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    topology: PathBuf,
}

pub(super) fn execute(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let plan = load_plan(&arguments.topology, registry)?;
    print_lines(mermaid(&plan.outline()))
}

fn mermaid(outline: &Outline) -> Vec<String> {
    let mut lines = vec!["flowchart LR".to_owned()];
    for (index, drawn) in outline.nodes.iter().enumerate() {
        let mut text = format!("<b>{}</b>", escape(&drawn.name));
        for step in &drawn.steps {
            text += &format!("<br>{}", escape(&step.operation));
            if let Some(state) = &step.state {
                text += &format!(" {}", escape(state));
            }
        }
        let (open, close) = match drawn.kind {
            BoxKind::Spout => ("([", "])"),
            BoxKind::Stream => ("[", "]"),
            BoxKind::View => ("[[", "]]"),
            BoxKind::Sink => ("[(", ")]"),
            BoxKind::Query => ("{{", "}}"),
        };
        lines.push(format!("  n{index}{open}\"{text}\"{close}"));
    }
    for arrow in &outline.edges {
        lines.push(match &arrow.label {
            Some(label) => format!("  n{} -. \"{}\" .-> n{}", arrow.from, escape(label), arrow.to),
            None => format!("  n{} --> n{}", arrow.from, arrow.to),
        });
    }
    lines
}

/// Writes each character that Mermaid might interpret as its number, since a sink's path may hold anything.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_alphanumeric() || " _-.:/".contains(c) {
            escaped.push(c);
        } else {
            escaped += &format!("#{};", u32::from(c));
        }
    }
    escaped
}
