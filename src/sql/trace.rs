//! Cuts a view's plan in two for `tine explain`: the rows behind one key, and what makes the view's row of them.
//!
//! Each input gets one more field, which says where its row came from. These *sources* are carried up through all operators
//! but an aggregate, so a row of a join has several.

use super::{
    closing::PlanTime,
    plan::ViewPlan,
    planner::Input,
    relation::{Aggregate, Branch, JoinKind, Relation},
    scalar::{Scalar, null},
};
use crate::{
    base::Result,
    data::{Field, Fields, Type},
};

pub(crate) struct TracePlan {
    /// Its rows are those of all keys. They have their sources first, and then `fields`.
    pub rows: ViewPlan,
    pub fields: Fields,
    /// For each field of the view's key, its position in `rows`.
    pub key: Vec<usize>,
    /// For each field of the key, the input and the field of that from which it is copied, if its other rows are of no use.
    pub key_in_inputs: Vec<Option<(usize, usize)>>,
    /// Its one input has `fields`.
    pub fold: Option<ViewPlan>,
}

impl ViewPlan {
    /// `key` has the positions of the fields that the view is stored by.
    pub fn trace(mut self, key: &[usize]) -> Result<TracePlan> {
        let columns = self.root.columns();
        let key_columns = Vec::from_iter(key.iter().map(|&field| columns[field].clone()));
        let mut above = self.root.clone();
        let mut fold = None;
        let mut fields = self.fields.clone();
        if let Some(aggregate) = last_aggregate(&mut above)
            && key_columns.iter().all(|column| aggregate.keys.contains(column))
            && aggregate.seed.as_ref().is_none_or(|seed| matches!(seed.relation, Relation::Unit))
        {
            let columns = aggregate.input.columns();
            fields = with_plain_names(&columns)?;
            let scan = Relation::Scan { input: 0, positions: (0..columns.len()).collect(), columns };
            self.root = std::mem::replace(&mut aggregate.input, scan);
            aggregate.closing = None;
            fold = Some(self.folding(above, &fields));
        }
        let key_in_inputs = key_columns.iter().map(|column| self.only_origin(&self.root, column)).collect();

        let mut columns = self.root.columns();
        let mut carrier = Carrier { inputs: &self.inputs, of_shared: Vec::new(), made: 0 };
        for shared in &mut self.shared {
            let sources = carrier.carry(shared);
            carrier.of_shared.push(sources);
        }
        let sources = carrier.carry(&mut self.root);
        let position =
            |wanted| sources.len() + columns.iter().position(|column| column == wanted).expect("the key is among them");
        let key = key_columns.iter().map(position).collect();
        columns.splice(..0, sources.iter().cloned());
        self.fields = Fields::new(sources.into_iter().chain(fields.iter().cloned()))?;
        self.root.wrap(|root| Relation::Project { input: Box::new(root), columns });
        for input in &mut self.inputs {
            input.fields = input.fields.with([Field::new("$source of the row", Type::String)])?;
        }
        self.time.fields.clear();
        self.local_times.clear();
        self.key = None;
        Ok(TracePlan { rows: self, fields, key, key_in_inputs, fold })
    }

    fn folding(&self, root: Relation, input: &Fields) -> Self {
        let input = Input {
            name: "rows".to_owned(),
            fields: input.clone(),
            key: None,
            local_times: Vec::new(),
            time_fields: Vec::new(),
            appends: true,
            definition: None,
        };
        Self {
            inputs: vec![input],
            functions: self.functions.clone(),
            shared: Vec::new(),
            root,
            fields: self.fields.clone(),
            key: self.key.clone(),
            local_times: self.local_times.clone(),
            time: PlanTime::default(),
            purpose: self.purpose,
        }
    }

    /// The input and the field that a column is a copy of, if no row of that with another value could matter.
    fn only_origin(&self, relation: &Relation, column: &Field) -> Option<(usize, usize)> {
        match relation {
            Relation::Scan { input, columns, positions } => {
                let is_same_input =
                    |other: &&Relation| matches!(other, Relation::Scan { input: own, .. } if own == input);
                let position = positions[columns.iter().position(|own| own == column)?];
                (self.operators().into_iter().filter(is_same_input).count() == 1).then_some((*input, position))
            }
            Relation::Filter { input, .. } | Relation::Map { input, .. } | Relation::Project { input, .. } => {
                self.only_origin(input, column)
            }
            Relation::Windowed(windowed) => self.only_origin(&windowed.input, column),
            Relation::Join(join) => match join.kind {
                JoinKind::Inner => {
                    self.only_origin(&join.left, column).or_else(|| self.only_origin(&join.right, column))
                }
                JoinKind::Full => None,
                _ => self.only_origin(&join.left, column),
            },
            _ => None,
        }
    }
}

/// Columns without the numbers that tell them from others of the plan, as far as their names then still differ.
fn with_plain_names(columns: &[Field]) -> Result<Fields> {
    let plain = |column: &Field| {
        Field::new(column.name.rsplit_once('#').map_or(&*column.name, |(name, _)| name), column.ty.clone())
    };
    Fields::new(columns.iter().map(plain)).or_else(|_| Fields::new(columns.to_vec()))
}

/// The aggregate whose groups are a relation's rows. A top-N on the way is taken out, since one row is always first.
fn last_aggregate(relation: &mut Relation) -> Option<&mut Aggregate> {
    while let Relation::Top(top) = relation
        && top.rank.is_none()
    {
        *relation = std::mem::take(&mut top.input);
    }
    match relation {
        Relation::Aggregate(aggregate) => Some(aggregate),
        Relation::Filter { input, .. } | Relation::Map { input, .. } | Relation::Project { input, .. } => {
            last_aggregate(input)
        }
        _ => None,
    }
}

struct Carrier<'a> {
    inputs: &'a [Input],
    /// The sources of each shared relation so far.
    of_shared: Vec<Vec<Field>>,
    /// How many columns have been named.
    made: usize,
}

impl Carrier<'_> {
    fn new_columns(&mut self, count: usize) -> Vec<Field> {
        self.made += count;
        (self.made - count..self.made).map(|number| Field::new(format!("$source {number}"), Type::String)).collect()
    }

    /// Gives a relation the columns of its rows' sources, and returns those.
    fn carry(&mut self, relation: &mut Relation) -> Vec<Field> {
        match relation {
            Relation::Unit | Relation::Aggregate(_) => Vec::new(),
            Relation::Scan { input, columns, positions } => {
                positions.push(self.inputs[*input].fields.len());
                extended(columns, self.new_columns(1))
            }
            Relation::Shared { index, columns, originals } => {
                let count = extended(originals, self.of_shared[*index].clone()).len();
                extended(columns, self.new_columns(count))
            }
            Relation::Project { input, columns } => extended(columns, self.carry(input)),
            Relation::Filter { input, .. }
            | Relation::Map { input, .. }
            | Relation::Unnest { input, .. }
            | Relation::Repeat { input, .. } => self.carry(input),
            Relation::Windowed(windowed) => self.carry(&mut windowed.input),
            Relation::Join(join) if join.kind.has_pairs() => {
                [self.carry(&mut join.left), self.carry(&mut join.right)].concat()
            }
            Relation::Join(join) => self.carry(&mut join.left),
            Relation::Top(top) => extended(&mut top.tie_breakers, self.carry(&mut top.input)),
            Relation::Over(over) => extended(&mut over.tie_breakers, self.carry(&mut over.input)),
            Relation::Union { columns, branches } => {
                let by_branch = Vec::from_iter(branches.iter_mut().map(|branch| self.carry(&mut branch.relation)));
                let count = by_branch.iter().map(Vec::len).max().unwrap_or(0);
                for (branch, sources) in branches.iter_mut().zip(by_branch) {
                    self.pad(branch, sources, count);
                }
                extended(columns, self.new_columns(count))
            }
        }
    }

    /// Has a branch of a union end in so many sources, the last of which may be null.
    fn pad(&mut self, Branch { relation, columns }: &mut Branch, sources: Vec<Field>, count: usize) {
        let nulls = self.new_columns(count - sources.len());
        columns.extend(sources);
        for column in extended(columns, nulls) {
            relation.wrap(|input| input.map(column, Scalar::new(null(), &[])));
        }
        relation.wrap(|input| Relation::Project { input: Box::new(input), columns: columns.clone() });
    }
}

/// Appends some columns to others, and gives them back.
fn extended(columns: &mut Vec<Field>, more: Vec<Field>) -> Vec<Field> {
    columns.extend(more.iter().cloned());
    more
}
