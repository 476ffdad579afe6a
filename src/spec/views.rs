//! The `views` of a topology file.

use super::{
    grammar::{
        NAMES, Section,
        ValueForm::{Duration, Flag, List, Text, Word},
        optional, required,
    },
    node::{Node, Spec},
    reading::Reading,
    sinks::{A_LATE, A_SINK, ON_ERROR, read_late, read_on_error, read_sink},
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
        optional(
            "close_after",
            Duration,
            "A window, a row of `OVER` or a join that is bounded in time is final once the watermark is so far past it, and its \
             working state goes. Default: nothing closes",
        ),
        optional(
            "late",
            A_LATE,
            "It says what becomes of a record that would change what is closed. Default: `stop`, but a view over Kafka must choose",
        ),
        optional(
            "emit",
            Word(&["changes", "closed"]),
            "With `closed`, each row comes out once, when it is final, and the view only appends. Default: `changes`",
        ),
        optional(
            "retain",
            Duration,
            "A closed row leaves the state after so long, and no delete is sent. Default: for ever",
        ),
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
    if let Some(close_after) = entries.get("close_after") {
        options = options.close_after(close_after.duration()?);
    }
    if let Some(late) = entries.get("late") {
        options = options.late(read_late(late)?);
    }
    if let Some(emit) = entries.get("emit")
        && emit.choice(&[("changes", false), ("closed", true)])?
    {
        options = options.emit_closed();
    }
    if let Some(retain) = entries.get("retain") {
        options = options.retain(retain.duration()?);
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
