//! Rewrites each join whose right side reads the left's columns, as a correlated subquery does, into plain joins.
//!
//! Where only conditions read those columns, they move up into the join. Otherwise the subquery is worked out once for
//! each row of its **domain**, which is the distinct values that it reads of the left side, and is joined back by those.

use super::{
    planner::Planner,
    relation::{Branch, Join, JoinKind, Relation},
    scalar::{Scalar, reference},
};
use crate::{data::Field, expr::call};

pub(super) fn decorrelate(planner: &mut Planner<'_>, relation: &mut Relation) {
    if let Relation::Join(join) = relation {
        let outer = join.right.reads_of(&join.left.columns());
        if !outer.is_empty() {
            if join.kind == JoinKind::Inner && is_row_by_row(&join.right) {
                let Join { left, mut right, conditions, .. } = (**join).clone();
                graft(&mut right, left);
                *relation = right.filter(conditions);
                return decorrelate(planner, relation);
            }
            if !try_lifting_conditions(join, &outer) {
                join_by_domain(planner, join, outer);
            }
        }
    }
    for input in relation.inputs_mut() {
        decorrelate(planner, input);
    }
}

/// Whether it only works on the outer row, as `unnest` does.
fn is_row_by_row(relation: &Relation) -> bool {
    match relation {
        Relation::Unit => true,
        Relation::Filter { input, .. } | Relation::Map { input, .. } | Relation::Unnest { input, .. } => {
            is_row_by_row(input)
        }
        _ => false,
    }
}

/// Puts `rows` in the place of the one row that a chain of operators starts from.
fn graft(chain: &mut Relation, rows: Relation) {
    match chain.inputs_mut().pop() {
        Some(input) => graft(input, rows),
        None => *chain = rows,
    }
}

/// Makes the right side's conditions on the `outer` columns those of the join, if nothing else there reads them.
fn try_lifting_conditions(join: &mut Join, outer: &[Field]) -> bool {
    let mut right = join.right.clone();
    let mut lifted = Vec::new();
    lift_conditions(&mut right, outer, &mut lifted);
    if right.reads_any(outer) {
        return false;
    }
    join.right = right;
    join.conditions.splice(..0, lifted);
    true
}

/// No condition is lifted over a computed column, which could fail for the rows that it keeps away.
fn lift_conditions(relation: &mut Relation, outer: &[Field], lifted: &mut Vec<Scalar>) {
    match relation {
        Relation::Filter { input, conditions } => {
            lift_conditions(input, outer, lifted);
            lifted.extend(conditions.extract_if(.., |condition| condition.reads_any(outer)));
        }
        Relation::Join(join) if join.kind != JoinKind::Full => {
            lift_conditions(&mut join.left, outer, lifted);
            if join.kind == JoinKind::Inner {
                lift_conditions(&mut join.right, outer, lifted);
                lifted.extend(join.conditions.extract_if(.., |condition| condition.reads_any(outer)));
            }
        }
        _ => {}
    }
}

fn join_by_domain(planner: &mut Planner<'_>, join: &mut Join, outer: Vec<Field>) {
    decorrelate(planner, &mut join.left);
    let columns = join.left.columns();
    let index = planner.shared.len();
    let left = Relation::Shared { index, columns: columns.clone(), originals: columns };
    planner.shared.push(std::mem::replace(&mut join.left, left));
    let values = Relation::Shared { index, columns: outer.clone(), originals: outer.clone() };
    planner.shared.push(values.group(&outer, Vec::new()));

    let mut domain = Domain { planner, index: index + 1, outer: &outer };
    let copies = domain.attach(&mut join.right);
    join.conditions.splice(..0, outer.iter().zip(&copies).map(|(column, copy)| Scalar::is_same(column, copy)));
}

struct Domain<'a, 'p> {
    planner: &'a mut Planner<'p>,
    /// The shared relation that has its rows.
    index: usize,
    outer: &'a [Field],
}

impl Domain<'_, '_> {
    /// Has a relation give its rows for every row of the domain. Gives the columns that say for which.
    fn attach(&mut self, relation: &mut Relation) -> Vec<Field> {
        if !relation.reads_any(self.outer) {
            return self.cross(relation);
        }
        let copies = match relation {
            Relation::Filter { input, .. }
            | Relation::Map { input, .. }
            | Relation::Unnest { input, .. }
            | Relation::Repeat { input, .. } => self.attach(input),
            Relation::Windowed(windowed) => self.attach(&mut windowed.input),
            Relation::Join(join) if join.kind == JoinKind::Full => return self.attach_full_join(relation),
            Relation::Join(join) => self.attach_join(join),
            Relation::Aggregate(aggregate) => {
                let copies = self.attach(&mut aggregate.input);
                aggregate.keys.splice(..0, copies.clone());
                if let Some(seed) = &mut aggregate.seed {
                    self.attach_branch(seed);
                }
                copies
            }
            Relation::Top(top) => {
                let copies = self.attach(&mut top.input);
                top.partition.splice(..0, copies.clone());
                copies
            }
            Relation::Over(over) => {
                let copies = self.attach(&mut over.input);
                over.partition.splice(..0, copies.clone());
                copies
            }
            Relation::Union { columns, branches } => {
                for branch in branches {
                    self.attach_branch(branch);
                }
                let copies = self.planner.copies(self.outer);
                columns.splice(..0, copies.clone());
                copies
            }
            Relation::Unit | Relation::Scan { .. } | Relation::Shared { .. } | Relation::Project { .. } => {
                unreachable!("only an expression reads an outer column, and columns are pruned later")
            }
        };
        relation.replace_own(self.outer, &copies);
        copies
    }

    /// A condition further up nearly always makes this a join by keys.
    fn cross(&mut self, relation: &mut Relation) -> Vec<Field> {
        let copies = self.planner.copies(self.outer);
        let domain = Relation::Shared { index: self.index, columns: copies.clone(), originals: self.outer.to_vec() };
        relation.wrap(|rows| match rows {
            Relation::Unit => domain,
            _ => rows.join(JoinKind::Inner, domain, Vec::new()),
        });
        copies
    }

    fn attach_branch(&mut self, branch: &mut Branch) {
        let copies = self.attach(&mut branch.relation);
        branch.columns.splice(..0, copies);
    }

    /// If the right side reads the domain too, it then reads the left's copies, and is decorrelated in its turn.
    fn attach_join(&mut self, join: &mut Join) -> Vec<Field> {
        let can_swap = join.kind == JoinKind::Inner && !join.right.reads_any(&join.left.columns());
        if can_swap && !join.left.reads_any(self.outer) && join.right.reads_any(self.outer) {
            std::mem::swap(&mut join.left, &mut join.right);
        }
        let copies = self.attach(&mut join.left);
        join.right.replace(self.outer, &copies);
        copies
    }

    fn attach_full_join(&mut self, relation: &mut Relation) -> Vec<Field> {
        let Relation::Join(join) = relation else { unreachable!("it is a join") };
        let left = self.attach(&mut join.left);
        let right = self.attach(&mut join.right);
        join.conditions.splice(..0, left.iter().zip(&right).map(|(left, right)| Scalar::is_same(left, right)));
        relation.replace_own(self.outer, &left);
        let copies = self.planner.copies(self.outer);
        for (index, copy) in copies.iter().enumerate() {
            let either = self.planner.scalar(call("coalesce", [reference(&left[index]), reference(&right[index])]));
            relation.wrap(|rows| rows.map(copy.clone(), either));
        }
        copies
    }
}
