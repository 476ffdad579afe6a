//! The `checks` of a topology file.

use super::{
    grammar::{
        Section,
        ValueForm::{Text, Word},
        optional, required,
    },
    node::{Node, Spec},
    reading::Reading,
};
use crate::{operator::ViewOptions, runtime::OnFailure};

pub(super) const CHECK: Section = Section {
    name: "check",
    keys: &[
        required("sql", Text, "This `SELECT` must give no rows. Its `FROM` takes spouts, streams and views"),
        optional(
            "on_failure",
            Word(&["alert", "stop"]),
            "With `alert`, the log, the status, the page and `tine_check_rows` show its rows. With `stop`, which needs one \
             shard, the batch does not commit. Default: `alert`",
        ),
    ],
};

pub(super) fn read_checks<'a>(reading: &mut Reading<'a>, checks: &'a [(Node, Node)]) -> Spec<()> {
    for (name, body) in checks {
        let entries = body.entries(&CHECK)?;
        let on_failure = match entries.get("on_failure") {
            Some(word) => word.choice(&[("alert", OnFailure::Alert), ("stop", OnFailure::Stop)])?,
            None => OnFailure::default(),
        };
        reading.topology.view(name.text()?, ViewOptions::new(entries.require("sql")?.text()?).check(on_failure));
        reading.ascribe(body)?;
    }
    Ok(())
}
