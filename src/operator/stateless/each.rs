//! `each`, `map` and `flat_map` in SQL: fields that are worked out from a row's own.

use crate::{
    base::{Error, Result},
    data::{CHUNK_ROWS, Chunk, Field, Fields, Type},
    expr::{Expression, Scope, Sql},
    logical::{Context, Derived, Doubt, Lowering, Meaning, Operation},
    runtime::{Operator, Output},
    topology::Stream,
};
use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MutableArrayData, UInt32Array, make_array},
    compute::take,
};
use std::collections::BTreeMap;

/// About the most that one chunk of unnested rows may copy of the fields they share.
const UNNEST_BYTES: usize = 4 << 20;

impl Stream {
    /// Appends fields, each a name and a SQL expression that may use the fields before it.
    ///
    /// One of them may be `unnest(LIST)`, which makes a row of each item, and none of an empty list.
    pub fn each_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step(ComputeNode::new(Computes::Each, fields))
    }

    /// Replaces all fields by these, each a name and a SQL expression.
    pub fn map_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step(ComputeNode::new(Computes::Map, fields))
    }

    /// As [`Self::map_sql`], where an expression may be `unnest(LIST)`.
    pub fn flat_map_sql(&self, fields: &[(&str, &str)]) -> Self {
        self.step(ComputeNode::new(Computes::FlatMap, fields))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Computes {
    Each,
    Map,
    FlatMap,
}

struct ComputeNode {
    computes: Computes,
    /// Each new field's name and expression.
    fields: Vec<(String, String)>,
}

impl ComputeNode {
    fn new(computes: Computes, fields: &[(&str, &str)]) -> Self {
        Self { computes, fields: fields.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect() }
    }

    /// Gives an operator for each new field, and the fields that come out of the last.
    fn bind(&self, context: &Context<'_>) -> Result<(Vec<Each>, Fields)> {
        match self.computes {
            Computes::Each => self.bind_appending(context),
            Computes::Map | Computes::FlatMap => self.bind_replacing(context),
        }
    }

    fn bind_appending(&self, context: &Context<'_>) -> Result<(Vec<Each>, Fields)> {
        let mut scope = context.scope();
        let mut operators = Vec::new();
        for (name, text) in &self.fields {
            let each = Each::new(text, &scope)?;
            scope.fields = scope.fields.with([Field::new(name, each.ty.clone())])?;
            operators.push(each);
        }
        Ok((operators, scope.fields))
    }

    /// Each expression sees the input's fields alone, so a result may take the name of one.
    fn bind_replacing(&self, context: &Context<'_>) -> Result<(Vec<Each>, Fields)> {
        let scope = context.scope();
        let mut operators = Vec::new();
        let mut output = Vec::new();
        for (name, text) in &self.fields {
            let each = Each::new(text, &scope)?;
            if each.unnests && self.computes == Computes::Map {
                return Err(Error::invalid("a map gives one row for each. For unnest, use flat_map").about(text));
            }
            output.push(Field::new(name, each.ty.clone()));
            operators.push(each);
        }
        let Some(last) = operators.last_mut() else { return Err(Error::invalid("it needs at least one field")) };
        last.dropped_columns = scope.fields.len();
        Ok((operators, Fields::new(output)?))
    }

    /// Whether a field of the input comes out as it is.
    fn keeps(&self, field: &str) -> bool {
        self.computes == Computes::Each || self.fields.iter().any(|(name, text)| name == field && text.trim() == field)
    }

    /// The name under which a field of the input comes out, if it does.
    fn copy_of(&self, field: &str) -> Option<String> {
        if self.keeps(field) {
            return Some(field.to_owned());
        }
        self.fields.iter().find(|(_, text)| text.trim() == field).map(|(name, _)| name.clone())
    }
}

impl Operation for ComputeNode {
    fn name(&self) -> &'static str {
        match self.computes {
            Computes::Each => "each",
            Computes::Map => "map",
            Computes::FlatMap => "flat_map",
        }
    }

    fn arguments(&self) -> String {
        let fields: Vec<String> = self.fields.iter().map(|(name, text)| format!("{name} = {text}")).collect();
        fields.join(", ")
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let (operators, fields) = self.bind(context)?;
        let mut output = context.input().with_fields(fields, |field| self.keeps(field));
        output.key = context.input().key.and_then(|key| key.iter().map(|field| self.copy_of(field)).collect());
        let times = context.input().time_fields.into_iter();
        output.time_fields = times.filter_map(|(field, time)| Some((self.copy_of(&field)?, time))).collect();
        if operators.iter().any(|each| each.unnests) {
            output = output.multiplied();
        }
        let named = self.fields.iter().zip(&operators);
        let doubts = named.filter_map(|((name, _), each)| Doubt::of_expression(&format!("`{name}`"), &each.expression));
        Ok(Derived::from(output).doubting(doubts))
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let (operators, fields) = self.bind(context)?;
        let mut meaning = inputs[0].clone();
        let mut values = BTreeMap::new();
        for ((name, _), each) in self.fields.iter().zip(&operators) {
            let mut value = meaning.evaluate(&each.expression);
            if each.unnests {
                meaning = meaning.choosing_by(value);
                value = value.with("unnest");
            }
            values.insert(name.clone(), value);
            if self.computes == Computes::Each {
                meaning.fields.append(&mut values);
            }
        }
        meaning.fields.append(&mut values);
        Ok(meaning.keeping(&fields))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (operators, _) = self.bind(context)?;
        for each in operators {
            lowering.stateless(each);
        }
        Ok(())
    }

    fn sources_of(&self, field: &str, input: &Fields) -> Vec<String> {
        match self.fields.iter().find(|(name, _)| name == field) {
            Some((_, text)) => Sql::parse(text, input).map(|sql| sql.identified_fields()).unwrap_or_default(),
            None => vec![field.to_owned()],
        }
    }

    fn size(&self) -> usize {
        self.fields.len()
    }

    fn takes_any_types(&self) -> bool {
        true
    }
}

/// Appends one column. With `unnest`, a row becomes one for each item of a list.
#[derive(Clone)]
pub(crate) struct Each {
    /// The type of the new column.
    pub ty: Type,
    expression: Expression,
    unnests: bool,
    /// So many first columns are of no use after it. Dropping them first spares copying them for each item.
    dropped_columns: usize,
}

impl Each {
    pub fn new(text: &str, scope: &Scope) -> Result<Self> {
        let sql = Sql::parse(text, &scope.fields)?;
        let Some(list) = sql.unnested() else {
            let expression = Expression::new(&sql, scope)?;
            return Ok(Self { ty: expression.ty.clone(), expression, unnests: false, dropped_columns: 0 });
        };
        let expression = Expression::new(&list, scope)?;
        let Type::List(item) = &expression.ty else {
            return Err(Error::invalid(format!("unnest takes a list, and this is {}", expression.ty)).about(text));
        };
        Ok(Self { ty: (**item).clone(), expression, unnests: true, dropped_columns: 0 })
    }
}

impl Operator for Each {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (mut chunk, values) = out.evaluate(&self.expression, chunk)?;
        chunk.columns.drain(..self.dropped_columns);
        if self.unnests {
            return unnest(&chunk, values.as_list(), out);
        }
        chunk.columns.push(values);
        out.emit(chunk)
    }
}

/// Emits each row once for each item of its list, in chunks of a bounded size.
fn unnest(chunk: &Chunk, lists: &ListArray, out: &mut Output<'_>) -> Result<()> {
    let limit = (UNNEST_BYTES * chunk.len() / chunk.memory().max(1)).clamp(1, CHUNK_ROWS);
    // For each row that is to come out, its row of the input and its item.
    let mut rows = Vec::with_capacity(limit);
    let mut items = Vec::with_capacity(limit);
    let mut flush = |rows: &mut Vec<u32>, items: &mut Vec<u32>| {
        let mut part = chunk.take(&UInt32Array::from_iter_values(rows.drain(..)))?;
        part.columns.push(pick(lists.values(), items)?);
        items.clear();
        out.emit(part)
    };
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        if lists.is_null(row) {
            continue;
        }
        let mut next = ends[0].cast_unsigned();
        let end = ends[1].cast_unsigned();
        while next < end {
            let until = end.min(next + (limit - rows.len()) as u32);
            items.extend(next..until);
            rows.resize(items.len(), row as u32);
            next = until;
            if rows.len() == limit {
                flush(&mut rows, &mut items)?;
            }
        }
    }
    flush(&mut rows, &mut items)
}

/// `items` rise. They are copied even where they are consecutive, since a slice would count as the whole array.
fn pick(values: &ArrayRef, items: &[u32]) -> Result<ArrayRef> {
    match items {
        [first, .., last] if (last - first) as usize + 1 == items.len() => {
            let data = values.to_data();
            let mut copy = MutableArrayData::new(vec![&data], false, items.len());
            copy.try_extend(0, *first as usize, *last as usize + 1)?;
            Ok(make_array(copy.freeze()))
        }
        _ => Ok(take(values, &UInt32Array::from(items.to_vec()), None)?),
    }
}
