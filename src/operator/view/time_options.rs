//! `close_after`, `late`, `emit` and `retain`, and the views that can have them.

use super::steps::{Closes, ViewSteps};
use crate::{
    base::{Error, Result},
    data::micros,
    logical::{ChangeKind, Context, Properties, RowTime},
    runtime::Late,
    sql::{CloseAfter, InputName, Relation, ViewSql},
};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub(super) struct TimeOptions {
    pub close_after: Option<Duration>,
    pub late: Option<Late>,
    pub emits_closed: bool,
    pub retain: Option<Duration>,
}

impl TimeOptions {
    /// Checks the options against a query's inputs. Gives `None` for a view in which nothing closes.
    pub fn bind(&self, sql: &ViewSql, context: &Context<'_>) -> Result<Option<Closes>> {
        let Some(close_after) = self.close_after else {
            let given = [("emit", self.emits_closed), ("retain", self.retain.is_some()), ("late", self.late.is_some())];
            let Some((name, _)) = given.into_iter().find(|(_, is_given)| *is_given) else { return Ok(None) };
            let message =
                format!("`{name}` needs a `close_after`, without which nothing closes. Add one, which may be 0s");
            return Err(Error::invalid(message).about(name));
        };
        for (name, rows) in sql.inputs().iter().zip(&context.inputs) {
            check_input(name, rows).map_err(|cause| sql.refuse_input(name, cause))?;
        }
        if self.late.is_none() && !context.input().is_finite {
            return Err(Error::invalid(
                "its input has no end, so it must say what becomes of a record that would change what is closed. Add \
                 `late: drop`, `late: stop`, or a sink such as `late: {kafka: {topic: NAME}}`",
            )
            .about("close_after"));
        }
        let late = self.late.clone().unwrap_or(Late::Stop);
        for rows in &context.inputs {
            context.late_rows(&late, &rows.fields)?;
        }
        let after = CloseAfter { micros: micros(close_after), waits: self.emits_closed };
        Ok(Some(Closes { after, late, retain: self.retain.map(micros) }))
    }
}

/// Gives the reason, if nothing over an input can ever close.
fn check_input(InputName { name, .. }: &InputName, rows: &Properties) -> Result<(), String> {
    let is_view = rows.relation.as_ref().is_some_and(|facts| facts.definition.is_some());
    match (rows.changes, &rows.time) {
        (ChangeKind::Appends, RowTime::Event(_)) => Ok(()),
        (ChangeKind::Appends, RowTime::Absent) => {
            Err(format!("`close_after` goes by event time, and `{name}` has none. Give its spout an `event_time`"))
        }
        (ChangeKind::Appends, RowTime::Lost(step)) => Err(format!(
            "`close_after` goes by event time, and `{name}` has none after {step}. Read the rows from before that. A view keeps \
             its time if it has a `close_after` itself, and selects the column that it closes by"
        )),
        _ if is_view => Err(format!(
            "`close_after` needs input that only appends, and the view `{name}` changes. Give that `emit: closed`, or write \
             its query into this one"
        )),
        _ => Err(format!(
            "`close_after` needs input that only appends, and any row of the table `{name}` may change at any time. Look it up \
             with a `state_query` step in a stream that this view reads, or remove `close_after`"
        )),
    }
}

/// Refuses a view whose query can't do what its options ask.
pub(super) fn check_closing(view: &ViewSteps) -> Result<()> {
    let Some(closes) = &view.closes else { return Ok(()) };
    let plan = &view.plan;
    if closes.retain.is_none() && plan.operators().iter().all(|operator| operator.closings().is_empty()) {
        return Err(Error::invalid(format!(
            "nothing in its query can close. {WAYS_TO_CLOSE}, or remove `close_after`"
        ))
        .about("close_after"));
    }
    if closes.after.waits && !plan.appends(&plan.root) {
        // The operators nearest to the inputs come last.
        let changes = plan.operators().into_iter().rfind(|operator| !plan.appends(operator) && operator.stores_rows());
        let what = match changes {
            Some(Relation::Join(_)) => "a join or a subquery",
            Some(Relation::Aggregate(_)) => "an aggregate",
            Some(Relation::Top(_)) => "a top-N",
            _ => "a window function",
        };
        let message =
            format!("{what} in its query never closes, so its rows are never final. {WAYS_TO_CLOSE}, or remove `emit`");
        return Err(Error::invalid(message).about("emit"));
    }
    if closes.retain.is_some() && plan.time.fields.is_empty() {
        let message = "`retain` needs a field that says when each row closes, and there is none. Select `window_end`, or the \
                       event time that the query closes by, just as it is";
        return Err(Error::invalid(message).about("retain"));
    }
    if closes.retain.is_some() && !view.is_stored {
        return Err(Error::invalid("only a stored view has rows to `retain`. Remove `store`").about("store"));
    }
    Ok(())
}

const WAYS_TO_CLOSE: &str = "Only the spout's `event_time` field and the bounds of its windows can close, with no cast or function \
                             around them. Group or partition by the `window_start` of TUMBLE(TABLE, TIME, LENGTH, ZONE), order an OVER \
                             by that time, or join by a range of it or by equal windows";
