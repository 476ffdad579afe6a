//! Drops the columns that nothing reads, and puts the rest in the order in which each operator stores them.
//!
//! Afterwards each side of a join starts with its key, and then with the time of its range. The input of a top-N or of window
//! functions has its partition, its order, and then the columns that break ties. A branch has just its own columns.

use super::{
    calls::SortKey,
    keys::UniqueKeys,
    planner::Planner,
    relation::{Branch, Join, Relation, add_new},
};
use crate::data::Field;

/// Gives a plan's root with exactly these columns.
pub(super) fn prune(planner: &mut Planner<'_>, root: Relation, columns: &[Field]) -> Relation {
    let mut pruner = Pruner { shared_columns: vec![Vec::new(); planner.shared.len()], planner };
    let root = pruner.exactly(root, columns);
    // All readers of a shared relation come after it.
    for index in (0..pruner.shared_columns.len()).rev() {
        let shared = std::mem::take(&mut pruner.planner.shared[index]);
        let columns = std::mem::take(&mut pruner.shared_columns[index]);
        pruner.planner.shared[index] = pruner.exactly(shared, &columns);
    }
    root
}

struct Pruner<'a, 'p> {
    planner: &'a mut Planner<'p>,
    /// By shared relation, the columns that its readers so far need.
    shared_columns: Vec<Vec<Field>>,
}

/// Keeps the items of `values` whose columns, of the same index, are needed.
fn retain_needed<T>(values: &mut Vec<T>, columns: &[Field], needed: &[Field]) {
    let mut are_needed = columns.iter().map(|column| needed.contains(column));
    values.retain(|_| are_needed.next() == Some(true));
}

impl Pruner<'_, '_> {
    fn exactly(&mut self, mut relation: Relation, columns: &[Field]) -> Relation {
        self.at_least(&mut relation, columns.to_vec());
        if relation.columns() == columns {
            return relation;
        }
        Relation::Project { input: Box::new(relation), columns: columns.to_vec() }
    }

    /// Leaves a relation with `first`, and then with those of its other columns that are needed.
    fn starting_with(&mut self, relation: &mut Relation, mut first: Vec<Field>, needed: &[Field]) {
        add_new(&mut first, relation.columns().iter().filter(|column| needed.contains(column)));
        relation.wrap(|relation| self.exactly(relation, &first));
    }

    fn branch(&mut self, branch: &mut Branch) {
        branch.relation.wrap(|relation| self.exactly(relation, &branch.columns));
    }

    /// `needed` may also have columns of other relations.
    fn at_least(&mut self, relation: &mut Relation, mut needed: Vec<Field>) {
        match relation {
            Relation::Unit => {}
            Relation::Scan { columns, positions, .. } => {
                retain_needed(positions, columns, &needed);
                columns.retain(|column| needed.contains(column));
            }
            Relation::Shared { index, columns, originals } => {
                retain_needed(originals, columns, &needed);
                columns.retain(|column| needed.contains(column));
                add_new(&mut self.shared_columns[*index], &*originals);
            }
            Relation::Filter { input, conditions } => {
                add_new(&mut needed, conditions.iter().flat_map(|condition| &condition.columns));
                self.at_least(input, needed);
            }
            Relation::Map { input, values } => {
                for (column, value) in values.iter().rev() {
                    if needed.contains(column) {
                        add_new(&mut needed, &value.columns);
                    }
                }
                values.retain(|(column, _)| needed.contains(column));
                self.at_least(input, needed);
                if values.is_empty() {
                    *relation = std::mem::take(input);
                }
            }
            Relation::Unnest { input, list, keeps_list, .. } => {
                *keeps_list = needed.contains(list);
                add_new(&mut needed, [&*list]);
                self.at_least(input, needed);
            }
            Relation::Repeat { input, times } => {
                add_new(&mut needed, [&*times]);
                self.at_least(input, needed);
            }
            Relation::Windowed(windowed) => {
                add_new(&mut needed, [&windowed.time]);
                self.at_least(&mut windowed.input, needed);
            }
            Relation::Project { .. } => unreachable!("only this pass projects"),
            Relation::Join(join) => self.join(join, needed),
            Relation::Aggregate(aggregate) => {
                // A session closes by its end.
                add_new(&mut needed, &aggregate.session_end);
                aggregate.calls.retain(|call| needed.contains(&call.output));
                let mut read = aggregate.keys.clone();
                add_new(&mut read, aggregate.calls.iter().flat_map(|call| call.reads()));
                aggregate.input.wrap(|input| self.exactly(input, &read));
                if let Some(seed) = &mut aggregate.seed {
                    self.branch(seed);
                }
            }
            Relation::Top(top) => {
                top.rank.take_if(|rank| !needed.contains(rank));
                self.sorted(&mut top.input, &mut top.partition, &mut top.order, &top.tie_breakers, &needed);
            }
            Relation::Over(over) => {
                over.calls.retain(|call| needed.contains(&call.output));
                if over.calls.is_empty() {
                    *relation = std::mem::take(&mut over.input);
                    return self.at_least(relation, needed);
                }
                add_new(&mut needed, over.calls.iter().flat_map(|call| call.function.reads()));
                self.sorted(&mut over.input, &mut over.partition, &mut over.order, &over.tie_breakers, &needed);
            }
            Relation::Union { columns, branches } => {
                for branch in branches {
                    retain_needed(&mut branch.columns, columns, &needed);
                    self.branch(branch);
                }
                columns.retain(|column| needed.contains(column));
            }
        }
    }

    fn join(&mut self, join: &mut Join, mut needed: Vec<Field>) {
        add_new(&mut needed, join.conditions.iter().flat_map(|condition| &condition.columns));
        let keys = join.keys.iter().map(|key| (key.left.clone(), key.right.clone()));
        let times = join.range.iter().map(|range| (range.left.clone(), range.right.clone()));
        let (left_first, right_first) = keys.chain(times).unzip();
        self.starting_with(&mut join.left, left_first, &needed);
        self.starting_with(&mut join.right, right_first, &needed);
    }

    /// Prunes the input of an operator that keeps each partition's rows in order.
    fn sorted(
        &mut self,
        input: &mut Relation,
        partition: &mut Vec<Field>,
        order: &mut Vec<SortKey>,
        tie_breakers: &[Field],
        needed: &[Field],
    ) {
        let mut columns = Vec::new();
        add_new(&mut columns, &*partition);
        partition.clone_from(&columns);
        order.retain(|key| {
            let is_new = !columns.contains(&key.column);
            add_new(&mut columns, [&key.column]);
            is_new
        });
        // No ties are left once the columns so far have a key, so the further ones are kept only if they are needed.
        let keys = UniqueKeys::of(input, self.planner);
        for column in tie_breakers {
            if keys.first_among(&columns).is_none() {
                add_new(&mut columns, [column]);
            }
        }
        self.starting_with(input, columns, needed);
    }
}
