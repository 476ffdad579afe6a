//! The plan of one `SELECT` over a job's states.

use super::{lower::Lowered, program::Program, stages::query_program};
use crate::{
    base::{Error, Result, unknown_name},
    data::Fields,
    logical::lower_alone,
    operator::lower_query,
    runtime::{StartScan, StateDef, Wanted},
    sql::{Input, InputName, Parameter, Purpose, QueryPlan, Scan, Table, ViewSql},
    state::Manifest,
};
use std::{ops::Range, sync::Arc};

/// What the errors of its steps start with.
const LABEL: &str = "the query failed";
/// A query of no more keys than this, and with no operator that stores rows, is a mere lookup.
const MOST_LOOKED_UP: usize = 32;

pub(crate) struct Select {
    /// The fields of the answer.
    pub fields: Fields,
    /// The input of its last stage has the rows. A stage's spout is the scan of that index, or else one row of no columns.
    pub program: Program,
    /// Which of those rows are the answer.
    pub rows: Range<u64>,
    /// The manifest of the cells that its operators keep while it runs.
    pub scratch: Arc<Manifest>,
    /// How many parameters it takes.
    pub parameters: usize,
    /// At how many places they stand.
    pub parameter_uses: usize,
    /// It holds at any time, and for any parameters that [give its scans their keys](Self::wanted).
    pub is_reusable: bool,
    multiplies_rows: bool,
    pub scans: Vec<StateScan>,
}

pub(crate) struct StateScan {
    pub state: Arc<StateDef>,
    pub start: StartScan,
    keys: Scan,
    columns: Vec<usize>,
}

impl Select {
    /// Parameters beyond those that the query takes are left unused.
    pub(super) fn new(lowered: &Lowered, text: &str, parameters: &[Parameter], now_ms: i64) -> Result<Self> {
        let mut sql = ViewSql::parse(text, Purpose::Query)?;
        let substitutions = sql.substitute(parameters, now_ms)?;
        let tables = sql.inputs().iter().map(|name| find_table(lowered, &sql, name)).collect::<Result<Vec<_>>>()?;
        let functions = lowered.graph.nodes.last().map(|node| node.vocabulary.functions.clone()).unwrap_or_default();
        let QueryPlan { view, order, scans, rows, is_reusable, multiplies_rows } =
            QueryPlan::new(&sql, &substitutions, &tables, &functions)?;

        let mut state_scans = Vec::new();
        for (input, keys) in view.inputs.iter().zip(scans) {
            let (state, stored) =
                scanned_states(lowered).find(|(state, _)| state.name == input.name).expect("it was found");
            let columns = input.fields.names().map(|name| stored.index_of(name)).collect::<Result<_>>()?;
            state_scans.push(StateScan { state: state.clone(), start: lowered.flow.scan_of(state), keys, columns });
        }
        let fields = view.fields.clone();
        let label = LABEL.into();
        let flow = lower_alone(&label, |lowering| lower_query(view, &order, lowering))?;
        let shapes = flow.states.iter().map(|state| (state.name.clone(), state.shape().clone())).collect();
        Ok(Self {
            fields,
            program: query_program(&flow, &label)?,
            rows,
            scratch: Arc::new(Manifest::of_scratch(&shapes)?),
            parameters: substitutions.count(),
            parameter_uses: substitutions.uses.len(),
            is_reusable,
            multiplies_rows,
            scans: state_scans,
        })
    }

    /// What each scan reads. `None` if these parameters need a plan of their own.
    pub fn wanted(&self, parameters: &[Parameter]) -> Option<Vec<Wanted>> {
        let wanted = |StateScan { keys, columns, .. }: &StateScan| {
            Some(Wanted { keys: Arc::new(keys.keys(parameters)?), columns: columns.clone() })
        };
        self.scans.iter().map(wanted).collect()
    }

    pub fn states(&self) -> impl Iterator<Item = &str> {
        self.scans.iter().map(|scan| scan.state.name.as_str())
    }

    /// Whether it goes by key, and so is likely to be short.
    pub fn is_narrow(&self) -> bool {
        !self.multiplies_rows && self.scans.iter().all(|scan| scan.keys.is_narrow())
    }

    /// Whether it only looks a few keys up, and so takes next to no time.
    pub fn is_lookup(&self) -> bool {
        let is_small = |scan: &StateScan| {
            scan.state.open_windows.is_none() && scan.keys.listed_keys().is_some_and(|keys| keys <= MOST_LOOKED_UP)
        };
        self.is_narrow() && self.scratch.states.is_empty() && matches!(&self.scans[..], [only] if is_small(only))
    }

    /// Fails unless it takes just so many parameters.
    pub fn check_parameters(&self, given: usize) -> Result<()> {
        if given == self.parameters {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the query takes {} parameters, and was given {given}. Write $1, $2 and so on where their values go",
            self.parameters
        )))
    }
}

/// The states that a query can read, each with the fields of its rows as it stores them.
fn scanned_states(lowered: &Lowered) -> impl Iterator<Item = (&Arc<StateDef>, &Fields)> {
    lowered
        .flow
        .states
        .iter()
        .filter(|state| !state.is_part())
        .filter_map(|state| Some((state, state.scanned_fields()?)))
}

/// Each state that a query can read. A table or a view has its fields in the order in which they were declared.
pub(super) fn tables(lowered: &Lowered) -> impl Iterator<Item = Table> {
    scanned_states(lowered).map(|(state, stored)| {
        let writer = lowered.graph.writer(&state.name).map(|node| &lowered.analysis.properties[node]);
        let relation = writer.and_then(|rows| Some((rows, rows.relation.as_ref()?)));
        let fields = relation.map_or(stored, |(rows, _)| &rows.fields).clone();
        let position = |name| fields.index_of(name).expect("a state's key is among its fields");
        let stored_key: Vec<usize> = state.key.names().map(position).collect();
        let is_unique = state.open_windows.is_none() && relation.is_none_or(|(rows, _)| rows.key.is_some());
        let input = Input {
            name: state.name.clone(),
            key: is_unique.then(|| stored_key.clone()),
            local_times: relation.map(|(_, facts)| facts.local_times.clone()).unwrap_or_default(),
            fields,
            time_fields: Vec::new(),
            appends: true,
            definition: None,
        };
        Table { input, stored_key }
    })
}

fn find_table(lowered: &Lowered, sql: &ViewSql, input: &InputName) -> Result<Table> {
    let name = &input.name;
    if let Some(table) = tables(lowered).find(|table| table.input.name == *name) {
        return Ok(table);
    }
    let known = Vec::from_iter(scanned_states(lowered).map(|(state, _)| state.name.as_str()));
    let named = lowered.ends().get(name.as_str()).map(|&node| &lowered.analysis.properties[node]);
    let state = lowered.flow.states.iter().find(|state| state.name == *name && !state.is_part());
    let choices = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    let message = match (named, state.and_then(|state| state.hidden_content())) {
        (Some(rows), _) if rows.relation.as_ref().is_some_and(|facts| facts.name == *name) => {
            format!(
                "the view `{name}` is not stored. Give it `store: true`, or read one of the job's states: {choices}"
            )
        }
        (_, Some(content)) => {
            format!("the state `{name}` holds {content}, which a query can't read. It can read: {choices}")
        }
        (Some(_), None) => format!("the rows of `{name}` only pass through the job. Read one of its states: {choices}"),
        (None, None) => unknown_name("state, table or view", name, known),
    };
    Err(sql.refuse_input(input, message))
}
