//! The plan of a query: that of a view which is filled once, with what to read of each state, and an order.

use super::{
    closing::PlanTime,
    key_ranges::{encoded, keys_meeting},
    parameters::{Parameter, Substitutions},
    parse::{Purpose, ViewSql},
    plan::{ViewPlan, check_no_json, optimize},
    planner::{Input, Planner},
    relation::Relation,
    scalar::{Scalar, reference},
};
use crate::{
    base::Result,
    data::{Field, Fields, Type, Value},
    expr::Functions,
    state::{KeySet, key::Direction},
};
use chrono::NaiveDate;
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, Expr};
use std::ops::Range;

/// A state, as a query sees it.
pub(crate) struct Table {
    /// It only appends. If it has a key, its rows come in the order of that.
    pub input: Input,
    /// The positions of the fields that its cells are sorted by.
    pub stored_key: Vec<usize>,
}

pub(crate) struct QueryPlan {
    /// It has an input for each scan. Its root has a column for each of `order`, and then those of its fields.
    pub view: ViewPlan,
    pub order: Vec<Direction>,
    /// One for each of the view's inputs.
    pub scans: Vec<Scan>,
    /// Which of the root's rows are the answer, as they come.
    pub rows: Range<u64>,
    /// The plan holds at any time, and for any parameters that give its scans their [keys](Scan::keys).
    pub is_reusable: bool,
    /// Some operator makes many rows of one.
    pub multiplies_rows: bool,
}

/// The keys that a query reads of one state.
pub(crate) struct Scan {
    /// The first fields of the key, as far as the query says just what they are. No row is checked for these.
    pinned: Vec<(Type, Pinned)>,
    /// The fields after those.
    rest: KeySet,
}

enum Pinned {
    Literal(String),
    Parameter(usize),
}

impl Scan {
    /// `None` if a parameter needs a plan of its own, as a null does.
    pub fn keys(&self, parameters: &[Parameter]) -> Option<KeySet> {
        let mut start = Vec::new();
        for (ty, pinned) in &self.pinned {
            let text = match pinned {
                Pinned::Literal(text) => text,
                Pinned::Parameter(index) => parameters.get(*index)?.as_ref()?,
            };
            start.extend(encoded(&read_plainly(text, ty)?));
        }
        Some(self.rest.behind(&start))
    }

    /// Whether it reads only keys that start with given values.
    pub fn is_narrow(&self) -> bool {
        !self.pinned.is_empty() || self.listed_keys().is_some()
    }

    /// How many whole keys it reads. `None` if it reads ranges.
    pub fn listed_keys(&self) -> Option<usize> {
        if let KeySet::Listed(keys) = &self.rest { Some(keys.len()) } else { None }
    }
}

/// The value of a text that SQL can read in only one way.
fn read_plainly<'a>(text: &'a str, ty: &Type) -> Option<Value<'a>> {
    match ty {
        Type::String => Some(text.into()),
        Type::Int => text.parse().ok().map(Value::Int),
        Type::Date => {
            let date = text.parse::<NaiveDate>().ok().filter(|date| date.to_string() == text)?;
            Some(Value::Date(date.to_epoch_days()))
        }
        _ => None,
    }
}

impl QueryPlan {
    /// `tables` has one for each of [`ViewSql::inputs`].
    pub fn new(sql: &ViewSql, substitutions: &Substitutions, tables: &[Table], functions: &Functions) -> Result<Self> {
        let inputs: Vec<Input> = tables.iter().map(|table| table.input.clone()).collect();
        let mut planner = Planner::new(sql, &inputs, functions);
        let bound = planner.bind_query()?;
        let fields = Fields::new(bound.outputs.iter().map(|(name, column)| Field::new(name, column.ty.clone())))?;
        let sorted_by = bound.order.iter().map(|key| &key.column);
        check_no_json(sql, sorted_by.clone())?;
        let columns: Vec<Field> = sorted_by.chain(bound.outputs.iter().map(|(_, column)| column)).cloned().collect();
        let (mut root, _) = optimize(&mut planner, bound.relation, &columns)?;

        let mut shared = std::mem::take(&mut planner.shared);
        let mut pass = Scans { planner: &planner, tables, substitutions, inputs: Vec::new(), scans: Vec::new() };
        for relation in shared.iter_mut().chain([&mut root]) {
            pass.visit(relation);
        }
        let Scans { inputs, scans, .. } = pass;
        // Where a plan branches, a condition may have been copied to a place where it is not pinned.
        let pinned = match &scans[..] {
            [only] if shared.is_empty() && !branches(&mut root) => &only.pinned[..],
            _ => &[],
        };
        let pinned_parameters = pinned.iter().filter(|(_, pinned)| matches!(pinned, Pinned::Parameter(_))).count();
        let view = ViewPlan {
            inputs,
            functions: planner.functions,
            shared,
            root,
            fields,
            key: None,
            local_times: Vec::new(),
            time: PlanTime::default(),
            purpose: Purpose::Query,
        };
        Ok(Self {
            is_reusable: !substitutions.has_time && pinned_parameters == substitutions.uses.len(),
            multiplies_rows: view.operators().into_iter().any(|operator| {
                matches!(operator, Relation::Unnest { .. } | Relation::Repeat { .. } | Relation::Windowed(_))
            }),
            view,
            order: bound.order.iter().map(|key| key.direction).collect(),
            scans,
            rows: bound.limit.map_or(0..u64::MAX, |limit| limit.offset..limit.offset + limit.rows),
        })
    }
}

fn branches(relation: &mut Relation) -> bool {
    let inputs = Vec::from_iter(relation.inputs_mut());
    inputs.len() > 1 || inputs.into_iter().any(branches)
}

/// The pass that gives each scan an input of its own, with just its columns and its keys.
struct Scans<'a, 'p> {
    planner: &'a Planner<'p>,
    tables: &'a [Table],
    substitutions: &'a Substitutions,
    inputs: Vec<Input>,
    scans: Vec<Scan>,
}

impl Scans<'_, '_> {
    fn visit(&mut self, relation: &mut Relation) {
        match relation {
            Relation::Filter { input, conditions } if matches!(**input, Relation::Scan { .. }) => {
                self.add(input, conditions);
            }
            Relation::Scan { .. } => self.add(relation, &mut Vec::new()),
            _ => {
                for input in relation.inputs_mut() {
                    self.visit(input);
                }
            }
        }
    }

    fn add(&mut self, scan: &mut Relation, conditions: &mut Vec<Scalar>) {
        let Relation::Scan { input, columns, positions } = scan else { unreachable!("it is a scan") };
        let Table { input: whole, stored_key } = &self.tables[*input];
        let column_of = |field: &usize| positions.iter().position(|position| position == field);
        let key: Vec<Option<Field>> = stored_key.iter().map(|field| Some(columns[column_of(field)?].clone())).collect();
        let pinned = Vec::from_iter(key.iter().map_while(|column| self.take_pinned(column.as_ref()?, conditions)));
        let rest = keys_meeting(self.planner, conditions, &key[pinned.len()..]);
        self.scans.push(Scan { pinned, rest });
        self.inputs.push(Input {
            name: whole.name.clone(),
            fields: Fields::new(positions.iter().map(|&field| whole.fields[field].clone())).expect("they differ"),
            key: whole.key.as_ref().and_then(|key| key.iter().map(column_of).collect()),
            local_times: Vec::new(),
            time_fields: Vec::new(),
            appends: true,
            definition: None,
        });
        *input = self.inputs.len() - 1;
        *positions = (0..columns.len()).collect();
    }

    /// Takes out a condition that holds a column to a plain literal, if there is one.
    fn take_pinned(&self, column: &Field, conditions: &mut Vec<Scalar>) -> Option<(Type, Pinned)> {
        let own = reference(column);
        let pinned_by = |condition: &Scalar| {
            let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = &condition.syntax else { return None };
            let (Expr::Value(literal), _) =
                [(&**left, right), (right, left)].into_iter().find(|(_, other)| ***other == own)?
            else {
                return None;
            };
            let text = match &literal.value {
                ast::Value::SingleQuotedString(text) => text,
                ast::Value::Number(digits, _) if column.ty == Type::Int => digits,
                _ => return None,
            };
            read_plainly(text, &column.ty)?;
            Some(
                self.substitutions
                    .parameter_of(literal)
                    .map_or_else(|| Pinned::Literal(text.clone()), Pinned::Parameter),
            )
        };
        let (index, pinned) =
            conditions.iter().enumerate().find_map(|(index, condition)| Some((index, pinned_by(condition)?)))?;
        conditions.remove(index);
        Some((column.ty.clone(), pinned))
    }
}
