//! A view in the logical plan: its query, planned over its inputs, with its key and whether it is stored.

use super::{
    lower::lower_view,
    properties::derive_view,
    steps::ViewSteps,
    store::KeyKind,
    time_options::{TimeOptions, check_closing},
    trace::trace_view,
};
use crate::{
    base::{Error, Result},
    logical::{
        ChangeKind, Context, Derived, Digest, KeySource, Lowering, Meaning, Operation, Properties, StateUse, ViewTrace,
    },
    runtime::{Check, OnFailure},
    sql::{Input, InputName, Purpose, Relation, ViewPlan, ViewSql},
};

pub(super) struct ViewNode {
    pub name: String,
    pub sql: ViewSql,
    pub key: Option<Vec<String>>,
    pub store: Option<bool>,
    pub time: TimeOptions,
    /// Set if it is a check.
    pub on_failure: Option<OnFailure>,
}

/// A view that stores the rows of its one input by a key.
pub(in crate::operator) fn stored_copy(name: &str, key: &[String]) -> Result<impl Operation + use<>> {
    let sql = ViewSql::parse("SELECT * FROM input", Purpose::View)?;
    Ok(ViewNode {
        name: name.to_owned(),
        sql,
        key: Some(key.to_vec()),
        store: Some(true),
        time: TimeOptions::default(),
        on_failure: None,
    })
}

impl ViewNode {
    fn bind(&self, context: &Context<'_>) -> Result<ViewSteps> {
        let names = self.sql.inputs();
        let inputs = names.iter().zip(&context.inputs).map(|(name, rows)| self.input(name, rows));
        let inputs = inputs.collect::<Result<_>>()?;
        let closes = self.time.bind(&self.sql, context)?;
        let close_after = closes.as_ref().map(|closes| closes.after);
        let plan = ViewPlan::new(&self.sql, inputs, &context.vocabulary.functions, close_after)?;
        let appends = plan.appends(&plan.root);
        let (key, key_kind) = match (&self.key, &plan.key) {
            (Some(stated), inferred) => {
                let (_, key) = plan.fields.select(stated)?;
                let is_proven =
                    inferred.as_ref().is_some_and(|inferred| inferred.iter().all(|field| key.contains(field)));
                (key, if is_proven { KeyKind::Inferred } else { KeyKind::Stated })
            }
            (None, Some(inferred)) => (inferred.clone(), KeyKind::Inferred),
            (None, None) => (Vec::from_iter(0..plan.fields.len()), KeyKind::None),
        };
        if key_kind == KeyKind::Stated && self.store == Some(false) {
            return Err(Error::invalid("only a stored view can check its `key`. Remove `store`"));
        }
        if self.on_failure.is_some() && (self.store == Some(false) || self.time.retain.is_some()) {
            return Err(Error::invalid("a check keeps all its rows. Remove `store` and `retain`"));
        }
        let must_store = key_kind == KeyKind::Stated || self.time.retain.is_some() || self.on_failure.is_some();
        let is_stored = self.store.unwrap_or(!appends || must_store);
        // A second row under a stated key takes the first out of the view.
        let appends = appends && key_kind != KeyKind::Stated;
        let view = ViewSteps { name: self.name.clone(), plan, key, key_kind, is_stored, appends, closes };
        check_closing(&view)?;
        Ok(view)
    }

    fn input(&self, name: &InputName, rows: &Properties) -> Result<Input> {
        let refusal = match (rows.changes, &rows.depends_on_batches) {
            (ChangeKind::Restates, _) => {
                Some("has change events, each of which replaces a row. Give its spout a `primary_key`".to_owned())
            }
            (ChangeKind::RestatesLast, _) if rows.reads_as_table && rows.key.is_some() => None,
            (ChangeKind::RestatesLast, _) => Some(
                "restates rows, and would not make the same table wherever batches end. Read it straight after a \
                 `persistent_aggregate` or `partition_persist` with no `ttl` or `delete_when`, or write that step as a view or a table"
                    .to_owned(),
            ),
            (_, Some(step)) => Some(format!(
                "depends on where batches end, since {step}. Read the stream before that step, and write the rest in SQL"
            )),
            (_, None) => None,
        };
        if let Some(refusal) = refusal {
            return Err(self.sql.refuse_input(name, format!("`{}` {refusal}", name.name)));
        }
        Ok(Input {
            name: name.name.clone(),
            fields: rows.fields.clone(),
            key: rows.key.as_ref().map(|key| rows.fields.select(key)).transpose()?.map(|(_, positions)| positions),
            local_times: rows.relation.as_ref().map(|facts| facts.local_times.clone()).unwrap_or_default(),
            time_fields: rows.time_columns(),
            appends: rows.changes == ChangeKind::Appends,
            definition: rows.relation.as_ref().and_then(|facts| facts.definition),
        })
    }
}

impl Operation for ViewNode {
    fn name(&self) -> &'static str {
        "view"
    }

    fn arguments(&self) -> String {
        self.sql.text().to_owned()
    }

    fn details(&self, context: &Context<'_>) -> Vec<String> {
        self.bind(context).map(|view| view.plan.explain()).unwrap_or_default()
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.name))
    }

    fn is_relational(&self) -> bool {
        true
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        derive_view(&self.bind(context)?, context)
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let view = self.bind(context)?;
        let mut rows = Digest::of(&view.fingerprint().to_string());
        for operator in view.plan.operators() {
            if let Relation::Scan { input, positions, .. } = operator {
                let fields = &view.plan.inputs[*input].fields;
                let read = inputs[*input].of_fields(positions.iter().map(|&position| &*fields[position].name));
                rows = rows.and(inputs[*input].rows).and(read);
            }
        }
        if let Some(closes) = &view.closes {
            let retention = closes.retain.map(|retain| Digest::of(&retain.to_string()));
            rows = rows.and_all(inputs.iter().map(|input| input.time)).and_all(retention);
        }
        let meaning = Meaning::of_rows(rows, inputs, &view.plan.fields);
        Ok(Meaning { time: rows.and_all(inputs.iter().map(|input| input.time)), ..meaning })
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let view = self.bind(context)?;
        lower_view(&view, context, lowering)?;
        if let Some(on_failure) = self.on_failure {
            lowering.check(Check { name: view.name.into(), fields: view.plan.fields, on_failure });
        }
        Ok(())
    }

    fn trace(
        &self,
        context: &Context<'_>,
        key: &[String],
        sources: Vec<Option<KeySource>>,
    ) -> Result<Option<ViewTrace>> {
        trace_view(self.bind(context)?, key, sources).map(Some)
    }

    fn size(&self) -> usize {
        10
    }
}
