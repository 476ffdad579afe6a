//! Keeps the plans of recent queries, since planning a lookup takes many times as long as answering it.

use super::select::BoundSelect;
use crate::{
    base::Result,
    plan::{Plan, Select},
    sql::Parameter,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use regex::{Captures, Regex};
use std::sync::{Arc, LazyLock};

const MAX_PLANS: usize = 256;
/// The plan of a longer text is not kept.
const MAX_TEXT_BYTES: usize = 2048;

/// By their text.
#[derive(Default)]
pub(super) struct Plans(Mutex<HashMap<String, Arc<Select>>>);

impl Plans {
    /// The plan of an earlier query that will do for this one.
    pub fn find(&self, sql: &str, parameters: &[Parameter]) -> Option<BoundSelect> {
        let reuse = |sql: &str, parameters: &[Parameter]| {
            let plan = self.0.lock().get(sql).cloned()?;
            BoundSelect::reusing(plan, parameters)
        };
        reuse(sql, parameters).or_else(|| {
            let template = Template::of(sql, parameters)?;
            reuse(&template.sql, &template.values).filter(|select| select.plan.parameter_uses == template.values.len())
        })
    }

    /// Plans a query, and keeps what later ones can use.
    pub fn make(&self, job: &Plan, sql: &str, parameters: &[Parameter], now_ms: i64) -> Result<BoundSelect> {
        let select = BoundSelect::new(job.select(sql, parameters, now_ms)?, parameters);
        if select.plan.is_lookup()
            && let Some(template) = Template::of(sql, parameters)
            && let Ok(plan) = job.select(&template.sql, &template.values, now_ms)
            && plan.is_reusable
            && plan.parameter_uses == template.values.len()
        {
            self.keep(&template.sql, Arc::new(plan));
        } else if select.plan.is_reusable {
            self.keep(sql, select.plan.clone());
        }
        Ok(select)
    }

    fn keep(&self, sql: &str, plan: Arc<Select>) {
        if sql.len() > MAX_TEXT_BYTES {
            return;
        }
        let mut plans = self.0.lock();
        if plans.len() == MAX_PLANS {
            plans.clear();
        }
        plans.insert(sql.to_owned(), plan);
    }
}

/// A query with a parameter for each plain literal after `=`, so that lookups of different keys have one text.
///
/// The pattern only guesses where literals are. A template is kept only if its plan takes each as a field of a key.
struct Template {
    sql: String,
    values: Vec<Parameter>,
}

impl Template {
    fn of(sql: &str, parameters: &[Parameter]) -> Option<Self> {
        static LITERAL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"= *(?:'([^']*)'|([0-9]+))").expect("the pattern is valid"));
        if !parameters.is_empty() || sql.len() > MAX_TEXT_BYTES || sql.contains('$') {
            return None;
        }
        let mut values = Vec::new();
        let sql = LITERAL.replace_all(sql, |found: &Captures<'_>| {
            let (_, [value]) = found.extract();
            values.push(Some(value.to_owned()));
            // A number is refused where a text is wanted, so the two must not share a plan.
            format!("= ${}{}", values.len(), if found.get(2).is_some() { "/*number*/" } else { "" })
        });
        Some(Self { sql: sql.into_owned(), values })
    }
}
