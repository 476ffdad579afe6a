//! The steps that give a view its rows: the changes of its inputs, their fills, and the row of a query with no `FROM`.

use super::steps::{Source, Steps, positions};
use crate::{
    base::Result,
    data::Type,
    logical::{ChangeKind, Properties, Tip},
    operator::view::{
        fill::{Fill, FillPlan, FirstRow},
        lateness::{Gate, GatePlan, ScanRule},
        steps::Closes,
        table::{TableInput, lower_table},
    },
    runtime::{Access, Time, ViewInput, Wait},
    sql::{LateRule, Scalar},
};
use std::sync::Arc;

/// The access of a step that gives rows by itself, after the batch before has said how far it has come.
fn filling() -> Access {
    Access { waits: Wait::Written, has_own_timing: true, ..Access::default() }
}

impl Steps<'_, '_> {
    pub fn first_row_name(&self) -> String {
        format!("{}/first row", self.view.name)
    }

    /// Adds the steps that give the changes of one input, from the view's first start on.
    pub fn input(&mut self, name: &str, rows: &Properties, tip: Tip) -> Result<ViewInput> {
        self.lowering.go_on_from(Some(tip));
        // A stream with no steps is only another name for what it reads.
        let state = rows.relation.as_ref().map_or(name, |facts| &facts.name).to_owned();
        let can_fill = rows.relation.as_ref().is_some_and(|facts| facts.can_fill);
        let restates = rows.changes == ChangeKind::RestatesLast;
        let mut fill = None;
        if let Some(stored) = if can_fill { Some(&state) } else { rows.last_rows_in.as_ref() } {
            let name = format!("{}/{name}", self.view.name);
            fill = Some(name.clone());
            let plan = Arc::new(FillPlan { name, state: stored.clone(), fields: rows.fields.clone(), restates });
            self.lowering.step(filling(), move |batch| Ok(Fill::new(&plan, batch)));
        }
        if restates {
            self.table_of(name, rows)?;
        }
        if let Some(closes) = &self.view.closes {
            self.gate(rows, closes)?;
        }
        let clocks = self.lowering.time_of(rows, Time::Event).clocks;
        self.inputs.push(Source { tip: self.lowering.tip(), clocks });
        let changes = rows.changes == ChangeKind::Weighted;
        let forgets_rows = rows.relation.as_ref().is_some_and(|facts| facts.forgets_rows);
        let has_unstored_rows = forgets_rows || (fill.is_none() && !changes);
        Ok(ViewInput { name: state, fill, changes, has_unstored_rows })
    }

    /// Adds the step that keeps the late records of the next input out.
    fn gate(&mut self, rows: &Properties, closes: &Closes) -> Result<()> {
        let plan = &self.view.plan;
        let mut scans = Vec::new();
        for rule in plan.time.late_rules.iter().filter(|rule| rule.input == self.inputs.len()) {
            let LateRule { time, conditions, columns, positions, .. } = rule;
            let mut condition = None;
            if !conditions.is_empty() {
                condition = Some(Scalar::all(conditions).compile(columns, &plan.functions, Some(&Type::Bool))?);
            }
            scans.push(ScanRule { time: time.clone(), condition, positions: positions.clone() });
        }
        let ends = plan.has_waiting_operator() && self.lowering.output.is_finite;
        let gate = Arc::new(GatePlan {
            scans,
            close_after: closes.after.micros,
            rows: self.lowering.late_rows(&closes.late, &rows.fields)?,
            finite_clocks: if ends { self.lowering.step_time(Time::Event).clocks } else { Vec::new() },
            reaches: plan.time.reaches.clone(),
        });
        self.lowering.buffering(move |batch| Gate::new(&gate, batch));
        Ok(())
    }

    /// A stream that restates its keys is kept as a table, which knows the rows to delete.
    fn table_of(&mut self, stream: &str, rows: &Properties) -> Result<()> {
        let (key, _) = rows.fields.select(rows.key.as_deref().unwrap_or_default())?;
        let fields = key.with(rows.fields.iter().filter(|field| !key.contains(field)).cloned())?;
        self.project(positions(&fields, &rows.fields));
        let back = positions(&rows.fields, &fields);
        let input = TableInput { key, fields, change: None, deletes: None, version: None, watches_partitions: false };
        lower_table(&format!("{}/table of {stream}", self.view.name), input, self.lowering)?;
        self.project(back);
        Ok(())
    }

    pub fn unit(&mut self) {
        self.lowering.go_on_from(self.first_row);
        if self.first_row.is_none() {
            let first_row = FirstRow { name: self.first_row_name() };
            self.lowering.step(filling(), move |_| Ok(first_row.clone()));
            self.first_row = Some(self.lowering.tip());
        }
    }
}
