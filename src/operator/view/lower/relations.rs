//! The steps of each kind of relation. Those that keep nothing are all here.

use super::steps::{Keyed, Source, Steps, position, positions};
use crate::{
    base::Result,
    data::{Fields, Type},
    logical::Tip,
    operator::view::{
        compute::{Computation, Repeat, Unnest},
        rows::unnamed,
        windows::AddWindows,
    },
    runtime::Routing,
    sql::{Relation, Scalar},
};

impl Steps<'_, '_> {
    /// Adds a relation's steps, and leaves the lowering at their end.
    pub fn relation(&mut self, relation: &Relation) -> Result<Tip> {
        let plan = &self.view.plan;
        // Each input adds its clocks to those of the inputs before it.
        let earlier_clocks = std::mem::take(&mut self.clocks);
        match relation {
            Relation::Unit => self.unit(),
            Relation::Scan { input, positions, .. } => {
                self.go_on_from(self.inputs[*input].clone());
                self.project(positions.clone());
            }
            Relation::Shared { index, originals, .. } => {
                self.go_on_from(self.shared[*index].clone());
                self.project(positions(originals, &plan.shared[*index].columns()));
            }
            Relation::Filter { input, conditions } => {
                self.relation(input)?;
                if !conditions.is_empty() {
                    let condition =
                        Scalar::all(conditions).compile(&input.columns(), &plan.functions, Some(&Type::Bool))?;
                    self.compute(Computation::Filter(condition), input);
                }
            }
            Relation::Map { input, values } => {
                self.relation(input)?;
                let mut columns = input.columns();
                let mut expressions = Vec::new();
                for (column, value) in values {
                    expressions.push(value.compile(&columns, &plan.functions, Some(&column.ty))?);
                    columns.push(column.clone());
                }
                self.compute(Computation::Map(expressions), input);
            }
            Relation::Project { input, columns } => {
                self.relation(input)?;
                self.project(positions(columns, &input.columns()));
            }
            Relation::Unnest { input, list, keeps_list, position: ordinality, .. } => {
                self.relation(input)?;
                let columns = input.columns();
                let list = position(list, &columns);
                let kept = (0..columns.len()).filter(|&column| *keeps_list || column != list).collect();
                self.lowering.stateless(Unnest { list, kept, has_position: ordinality.is_some() });
            }
            Relation::Repeat { input, times } => {
                self.relation(input)?;
                self.lowering.stateless(Repeat { times: position(times, &input.columns()) });
            }
            Relation::Windowed(windowed) => {
                self.relation(&windowed.input)?;
                let time = position(&windowed.time, &windowed.input.columns());
                let windows = windowed.windows;
                self.lowering.buffering(move |_| AddWindows::new(time, windows));
            }
            Relation::Join(join) => self.join(join, &relation.columns())?,
            Relation::Aggregate(aggregate) => self.aggregate(aggregate)?,
            Relation::Top(top) => self.top(top, &relation.columns())?,
            Relation::Over(over) => self.over(over)?,
            Relation::Union { columns, branches } => {
                let mut inputs = Vec::new();
                for branch in branches {
                    inputs.push((
                        self.relation(&branch.relation)?,
                        Routing::Identity,
                        self.exchanged(&unnamed(columns)),
                    ));
                }
                self.lowering.gather(inputs);
            }
        }
        self.clocks.extend(earlier_clocks);
        Ok(self.lowering.tip())
    }

    /// Adds the steps of the relations that the plan reads more than once.
    pub fn shared_relations(&mut self) -> Result<()> {
        for shared in &self.view.plan.shared {
            let tip = self.relation(shared)?;
            let clocks = std::mem::take(&mut self.clocks);
            self.shared.push(Source { tip, clocks });
        }
        Ok(())
    }

    fn go_on_from(&mut self, Source { tip, clocks }: Source) {
        self.lowering.go_on_from(Some(tip));
        self.clocks = clocks;
    }

    /// Adds the steps of a relation whose first columns are the key of a cell.
    pub fn keyed(&mut self, relation: &Relation, key_len: usize) -> Result<Keyed> {
        self.relation(relation)?;
        let fields = Fields::new(relation.columns())?;
        Ok(self.by_key(fields, key_len, relation))
    }
}
