//! Finds sets of columns in which no two rows of a relation agree. Two nulls agree.

use super::{
    calls::Ranking,
    over::OverFunction,
    planner::Planner,
    relation::{Join, JoinKind, Relation, add_new},
};
use crate::data::{Field, Type};

/// Joins multiply the keys of their sides, so only so many are kept.
const MAX_KEYS: usize = 8;

#[derive(Default)]
pub(super) struct UniqueKeys {
    /// The most natural comes first.
    keys: Vec<Vec<Field>>,
    /// Pairs of columns that have the same value in every row.
    equal: Vec<[Field; 2]>,
}

impl UniqueKeys {
    pub fn of(relation: &Relation, planner: &Planner<'_>) -> Self {
        let mut found = match relation {
            Relation::Unit => Self { keys: vec![Vec::new()], equal: Vec::new() },
            Relation::Scan { input, columns, positions } => {
                let column_at = |wanted: &usize| Some(columns[positions.iter().position(|at| at == wanted)?].clone());
                let key = planner.inputs[*input].key.as_ref().and_then(|key| key.iter().map(column_at).collect());
                Self { keys: Vec::from_iter(key), equal: Vec::new() }
            }
            Relation::Shared { index, columns, originals } => {
                Self::of(&planner.shared[*index], planner).renamed(originals, columns)
            }
            Relation::Filter { input, .. } | Relation::Project { input, .. } => Self::of(input, planner),
            Relation::Map { input, values } => {
                let mut found = Self::of(input, planner);
                for (column, value) in values {
                    // A cast to a wider type keeps values apart, unless that is a float.
                    if let Some(original) = value.as_column()
                        && (column.ty == original.ty || *column.ty.innermost() != Type::Float)
                    {
                        found.equal.push([column.clone(), original.clone()]);
                    }
                }
                found
            }
            Relation::Unnest { input, position: Some(position), .. } => {
                let mut found = Self::of(input, planner);
                for key in &mut found.keys {
                    key.push(position.clone());
                }
                found
            }
            Relation::Unnest { .. } | Relation::Repeat { .. } | Relation::Union { .. } => Self::default(),
            Relation::Windowed(windowed) => {
                let mut found = Self::of(&windowed.input, planner);
                if !windowed.windows.tumbles() {
                    for key in &mut found.keys {
                        key.extend([windowed.start.clone(), windowed.end.clone()]);
                    }
                }
                found
            }
            Relation::Join(join) => Self::of_join(join, planner),
            Relation::Aggregate(aggregate) => {
                let stated = &aggregate.keys[..aggregate.keys.len() - aggregate.dependent_keys];
                Self { keys: vec![stated.to_vec()], equal: Vec::new() }
            }
            Relation::Top(top) => {
                let mut found = Self::of(&top.input, planner);
                if top.ranking == Ranking::RowNumber && top.limit <= 1 {
                    found.keys.insert(0, top.partition.clone());
                } else if top.ranking == Ranking::RowNumber
                    && let Some(rank) = &top.rank
                {
                    found.keys.insert(0, top.partition.iter().chain([rank]).cloned().collect());
                }
                found
            }
            Relation::Over(over) => {
                let mut found = Self::of(&over.input, planner);
                for call in &over.calls {
                    if let OverFunction::Rank(Ranking::RowNumber) = call.function {
                        found.keys.push(over.partition.iter().chain([&call.output]).cloned().collect());
                    }
                }
                found
            }
        };
        found.keys.truncate(MAX_KEYS);
        found
    }

    fn of_join(join: &Join, planner: &Planner<'_>) -> Self {
        let left = Self::of(&join.left, planner);
        match join.kind {
            JoinKind::Inner | JoinKind::Left => {}
            JoinKind::Full => return Self::default(),
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => return left,
        }
        let right = Self::of(&join.right, planner);
        let (left_key, right_key): (Vec<Field>, Vec<Field>) =
            join.keys.iter().map(|key| (key.left.clone(), key.right.clone())).unzip();
        let mut found = Self::default();
        if right.first_among(&right_key).is_some() {
            found.keys.extend(left.keys.clone());
        }
        if join.kind == JoinKind::Inner {
            if left.first_among(&left_key).is_some() {
                found.keys.extend(right.keys.clone());
            }
            found.equal.extend(join.keys.iter().map(|key| [key.left.clone(), key.right.clone()]));
        }
        for left in &left.keys {
            found.keys.extend(right.keys.iter().map(|right| [&left[..], right].concat()));
        }
        found.equal.extend(left.equal.into_iter().chain(right.equal));
        found
    }

    fn renamed(&self, old: &[Field], new: &[Field]) -> Self {
        let rename = |key: &Vec<Field>| Some(self.positions(key, old)?.iter().map(|&at| new[at].clone()).collect());
        Self { keys: self.keys.iter().filter_map(rename).collect(), equal: Vec::new() }
    }

    /// The positions in `columns` of the first key that they have.
    pub fn first_among(&self, columns: &[Field]) -> Option<Vec<usize>> {
        self.keys.iter().find_map(|key| self.positions(key, columns))
    }

    fn positions(&self, key: &[Field], columns: &[Field]) -> Option<Vec<usize>> {
        let mut positions = Vec::new();
        for column in key {
            let position =
                self.equals_of(column).iter().find_map(|same| columns.iter().position(|other| other == same))?;
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
        Some(positions)
    }

    /// The column, and then all that have its value.
    fn equals_of(&self, column: &Field) -> Vec<Field> {
        let mut found = vec![column.clone()];
        let mut next = 0;
        while let Some(column) = found.get(next).cloned() {
            add_new(&mut found, self.equal.iter().filter(|pair| pair.contains(&column)).flatten());
            next += 1;
        }
        found
    }
}

/// Whether a subquery gives at most one row for each row of the queries around it.
pub(super) fn has_at_most_one_row(mut relation: &Relation, planner: &Planner<'_>) -> bool {
    // The columns that a condition holds to one value.
    let mut fixed = Vec::new();
    while let Relation::Filter { input, .. } | Relation::Map { input, .. } = relation {
        if let Relation::Filter { conditions, .. } = relation {
            let own = input.columns();
            for equality in conditions.iter().filter_map(|condition| condition.as_equality()) {
                let [one, other] = &equality.sides;
                for (side, value) in [(one, other), (other, one)] {
                    if let Some(column) = side.as_column()
                        && !value.reads_any(&own)
                        && planner.compile(value, None).is_ok_and(|value| value.ty == column.ty)
                    {
                        fixed.push(column.clone());
                    }
                }
            }
        }
        relation = input;
    }
    UniqueKeys::of(relation, planner).first_among(&fixed).is_some()
}
