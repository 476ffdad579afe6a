//! `each`: appends one field. With `unnest`, a row becomes one for each item of a list.

use crate::{
    base::{Error, Result},
    data::{CHUNK_ROWS, Chunk, Type},
    expr::{Expression, Scope, Sql},
    runtime::{Operator, Output},
};
use arrow::{
    array::{Array, ArrayRef, AsArray, MutableArrayData, UInt32Array, make_array},
    compute::take,
};

/// About the most that one chunk of unnested rows may copy of the fields they share.
const UNNEST_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Each {
    pub ty: Type,
    expression: Expression,
    pub unnests: bool,
    /// So many first columns are of no use after it. Dropping them first spares copying them for each item.
    pub drops: usize,
}

impl Each {
    pub fn new(text: &str, scope: &Scope) -> Result<Self> {
        let sql = Sql::parse(text, &scope.fields)?;
        let list = sql.unnested();
        let expression = Expression::new(list.as_ref().unwrap_or(&sql), scope)?;
        let ty = match (&expression.ty, &list) {
            (ty, None) => ty.clone(),
            (Type::List(item), Some(_)) => (**item).clone(),
            (other, Some(_)) => {
                return Err(Error::invalid(format!("unnest takes a list, and this is {other}")).about(text));
            }
        };
        Ok(Self { ty, expression, unnests: list.is_some(), drops: 0 })
    }
}

impl Operator for Each {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (mut chunk, values) = out.evaluate(&self.expression, chunk)?;
        chunk.columns.drain(..self.drops);
        if !self.unnests {
            chunk.columns.push(values);
            return out.emit(chunk);
        }
        let lists = values.as_list::<i32>();
        let limit = (UNNEST_BYTES * chunk.len() / chunk.memory().max(1)).clamp(1, CHUNK_ROWS);
        let (mut rows, mut items) = (Vec::with_capacity(limit), Vec::with_capacity(limit));
        let mut emit = |rows: &mut Vec<u32>, items: &mut Vec<u32>| {
            let mut part = chunk.take(&UInt32Array::from_iter_values(rows.drain(..)))?;
            part.columns.push(pick(lists.values(), items)?);
            items.clear();
            out.emit(part)
        };
        for (row, ends) in lists.value_offsets().windows(2).enumerate().filter(|(row, _)| lists.is_valid(*row)) {
            let (mut next, end) = (ends[0].cast_unsigned(), ends[1].cast_unsigned());
            while next < end {
                let until = end.min(next + (limit - rows.len()) as u32);
                items.extend(next..until);
                rows.resize(items.len(), row as u32);
                next = until;
                if rows.len() == limit {
                    emit(&mut rows, &mut items)?;
                }
            }
        }
        emit(&mut rows, &mut items)
    }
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
