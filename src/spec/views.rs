//! The `views` of a topology file.

use super::{
    grammar::{
        NAMES, Section,
        ValueForm::{Flag, List, Text},
        optional, required,
    },
    node::{Node, Spec},
    reading::Reading,
    sinks::{A_SINK, ON_ERROR, read_on_error, read_sink},
};
use crate::operator::ViewOptions;

pub(super) const VIEW: Section = Section {
    name: "view",
    keys: &[
        required("sql", Text, "This `SELECT` is kept up. Its `FROM` takes spouts, streams and views"),
        optional(
            "key",
            NAMES,
            "No two rows agree in these fields, and a second one is an error. Default: what follows from the query",
        ),
        optional("store", Flag, "Its rows are kept, as a state of its name. Default: true if they can change"),
        optional(
            "to",
            List(&A_SINK),
            "Kafka and Postgres get an upsert or a delete for each key that a batch changed. A file or stdout gets each \
             changed row, with the field `diff`",
        ),
        optional("on_error", ON_ERROR, "It says what becomes of a row whose expression fails. Default: `stop`"),
    ],
};

pub(super) fn read_view<'a>(reading: &mut Reading<'a>, name: &'a Node, body: &'a Node) -> Spec<()> {
    let entries = body.entries(&VIEW)?;
    let mut options = ViewOptions::new(entries.require("sql")?.text()?);
    if let Some(key) = entries.get("key") {
        options = options.key(&key.texts()?);
    }
    if let Some(store) = entries.get("store") {
        options = options.store(store.flag()?);
    }
    if let Some(on_error) = entries.get("on_error") {
        options = options.on_error(read_on_error(on_error)?);
    }
    let mut view = reading.topology.view(name.text()?, options);
    reading.ascribe(body)?;
    for sink in entries.items("to") {
        view = view.to(read_sink(sink)?);
        reading.ascribe(sink)?;
    }
    reading.add_stream(name.text()?, view.stream());
    Ok(())
}
