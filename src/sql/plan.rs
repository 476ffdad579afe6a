//! A view's plan, and the order of the passes that make it.

use super::{
    calls::Ranking,
    closing::{CloseAfter, PlanTime, close},
    decorrelate::decorrelate,
    explain::explain,
    fingerprint::fingerprint,
    keys::UniqueKeys,
    parse::{Purpose, ViewSql},
    planner::{Input, Planner},
    prune::prune,
    pushdown::push_down,
    relation::{JoinKind, Relation, Top},
    sessions::group_sessions_by_start,
};
use crate::{
    base::Result,
    data::{Field, Fields, Type},
    expr::Functions,
};

pub(crate) struct ViewPlan {
    pub inputs: Vec<Input>,
    /// The functions that its expressions are compiled with.
    pub functions: Functions,
    /// The relations that it reads more than once. Each reads only those before it.
    pub shared: Vec<Relation>,
    /// Its columns are the view's fields, by position.
    pub root: Relation,
    pub fields: Fields,
    /// The positions of the fields in which no two rows agree, if the query shows any.
    pub key: Option<Vec<usize>>,
    /// The positions of the fields that hold local times.
    pub local_times: Vec<usize>,
    pub time: PlanTime,
    pub purpose: Purpose,
}

impl ViewPlan {
    /// `inputs` has one for each of [`ViewSql::inputs`].
    pub fn new(
        sql: &ViewSql,
        inputs: Vec<Input>,
        functions: &Functions,
        close_after: Option<CloseAfter>,
    ) -> Result<Self> {
        let mut planner = Planner::new(sql, &inputs, functions);
        let (root, outputs) = planner.bind()?;
        let fields = Fields::new(outputs.iter().map(|(name, column)| Field::new(name, column.ty.clone())))?;
        let columns: Vec<Field> = outputs.into_iter().map(|(_, column)| column).collect();

        let local_times = (0..columns.len()).filter(|&field| planner.is_local_time(&columns[field])).collect();
        let (mut root, key) = optimize(&mut planner, root, &columns)?;
        let time = close(&mut planner, &mut root, close_after);
        let Planner { functions, shared, .. } = planner;
        Ok(Self { inputs, functions, shared, root, fields, key, local_times, time, purpose: Purpose::View })
    }

    /// Whether no row of one of its relations is ever deleted.
    pub fn appends(&self, relation: &Relation) -> bool {
        let do_inputs_append = || relation.inputs().into_iter().all(|input| self.appends(input));
        match relation {
            Relation::Scan { input, .. } => self.inputs[*input].appends,
            Relation::Shared { index, .. } => self.appends(&self.shared[*index]),
            // In a query these have all their rows before they emit any, and a join has all those of its right side.
            Relation::Aggregate(_) | Relation::Top(_) if self.purpose == Purpose::Query => true,
            Relation::Join(join) if self.purpose == Purpose::Query => join.kind != JoinKind::Full && do_inputs_append(),
            _ if relation.closings().iter().any(|closing| closing.waits) => do_inputs_append(),
            Relation::Join(join) => matches!(join.kind, JoinKind::Inner | JoinKind::Semi) && do_inputs_append(),
            Relation::Aggregate(aggregate) => aggregate.calls.is_empty() && do_inputs_append(),
            Relation::Top(_) | Relation::Over(_) => false,
            _ => do_inputs_append(),
        }
    }

    /// Whether each row of one of its relations comes of a single row of a spout or a stream.
    pub fn is_row_by_row(&self, relation: &Relation) -> bool {
        match relation {
            Relation::Scan { input, .. } => self.inputs[*input].definition.is_none(),
            Relation::Shared { index, .. } => self.is_row_by_row(&self.shared[*index]),
            _ if relation.stores_rows() => false,
            _ => relation.inputs().into_iter().all(|input| self.is_row_by_row(input)),
        }
    }

    /// In a query: if a top-N's rows come straight from a scan in its own order, how many columns decide that.
    pub fn sorted_columns(&self, top: &Top) -> Option<usize> {
        let mut below = &top.input;
        while let Relation::Filter { input, .. } | Relation::Map { input, .. } | Relation::Project { input, .. } = below
        {
            below = input;
        }
        let Relation::Scan { input, columns, .. } = below else { return None };
        let key = Vec::from_iter(self.inputs[*input].key.as_ref()?.iter().map(|&column| columns[column].clone()));
        let is_sorted = top.partition.is_empty()
            && top.ranking == Ranking::RowNumber
            && top.input.columns().starts_with(&key)
            && top.order.iter().take(key.len()).all(|column| !column.direction.descending)
            && key.iter().all(|column| !matches!(column.ty, Type::List(_)));
        is_sorted.then_some(key.len())
    }

    /// Whether any operator holds rows back until they are final.
    pub fn has_waiting_operator(&self) -> bool {
        self.operators().iter().flat_map(|operator| operator.closings()).any(|closing| closing.waits)
    }

    /// Every operator of the plan.
    pub fn operators(&self) -> Vec<&Relation> {
        let mut all = Vec::new();
        let mut waiting: Vec<&Relation> = self.shared.iter().chain([&self.root]).collect();
        while let Some(relation) = waiting.pop() {
            waiting.extend(relation.inputs());
            all.push(relation);
        }
        all
    }

    /// A hash of all that decides which rows the view has, and how its operators store theirs.
    pub fn fingerprint(&self) -> u64 {
        fingerprint(&self.inputs, &self.shared, &self.root)
    }

    /// A line for each operator, indented below the one that reads it.
    pub fn explain(&self) -> Vec<String> {
        explain(&self.inputs, &self.shared, &self.root)
    }
}

/// Runs the passes over a bound relation, and leaves it with just these columns. Also gives the positions of a key among them.
pub(super) fn optimize(
    planner: &mut Planner<'_>,
    mut root: Relation,
    columns: &[Field],
) -> Result<(Relation, Option<Vec<usize>>)> {
    check_no_json_is_compared(planner.sql, &root)?;
    decorrelate(planner, &mut root);
    for index in 0..planner.shared.len() {
        let shared = std::mem::take(&mut planner.shared[index]);
        planner.shared[index] = push_down(planner, shared, Vec::new());
    }
    let mut root = push_down(planner, root, Vec::new());
    let key = UniqueKeys::of(&root, planner).first_among(columns);
    group_sessions_by_start(planner, &mut root);
    Ok((prune(planner, root, columns), key))
}

/// Tine holds JSON as it was written, so two texts of one value would make two groups.
fn check_no_json_is_compared(sql: &ViewSql, relation: &Relation) -> Result<()> {
    let compared: Vec<&Field> = match relation {
        Relation::Aggregate(aggregate) => {
            let distinct = aggregate.calls.iter().filter(|call| call.is_distinct).flat_map(|call| &call.value);
            aggregate.keys[..aggregate.keys.len() - aggregate.dependent_keys].iter().chain(distinct).collect()
        }
        Relation::Top(top) => top.partition.iter().chain(top.order.iter().map(|key| &key.column)).collect(),
        Relation::Over(over) => over.partition.iter().chain(over.order.iter().map(|key| &key.column)).collect(),
        _ => Vec::new(),
    };
    check_no_json(sql, compared)?;
    relation.inputs().into_iter().try_for_each(|input| check_no_json_is_compared(sql, input))
}

pub(super) fn check_no_json<'a>(sql: &ViewSql, compared: impl IntoIterator<Item = &'a Field>) -> Result<()> {
    if compared.into_iter().any(|column| *column.ty.innermost() == Type::Json) {
        let message = format!(
            "a {} can't group, order or tell apart rows by JSON. Use json_get(x, 'path'), or cast it to text",
            sql.purpose
        );
        return Err(sql.refuse(&sql.query, message));
    }
    Ok(())
}
