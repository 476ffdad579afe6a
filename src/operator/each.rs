//! `each`: appends one field. With `unnest`, a row becomes one for each item of a list.

use super::{Operator, Output};
use crate::{
    data::{CHUNK_ROWS, Chunk, Error, Result, Type},
    expr::{Expression, Scope, Sql},
};
use arrow::{
    array::{Array, AsArray, UInt32Array},
    compute::take,
};

/// About the most that one chunk of unnested rows may copy of the fields they share.
const UNNEST_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Each {
    pub ty: Type,
    expression: Expression,
    pub unnests: bool,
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
        Ok(Self { ty, expression, unnests: list.is_some() })
    }
}

impl Operator for Each {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (mut chunk, values) = out.evaluate(&self.expression, chunk)?;
        if !self.unnests {
            chunk.columns.push(values);
            return out.emit(chunk);
        }
        let lists = values.as_list::<i32>();
        let offsets = lists.value_offsets();
        let mut pairs = (0..chunk.len())
            .filter(|&row| lists.is_valid(row))
            .flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |item| (row as u32, item.cast_unsigned())))
            .peekable();
        let limit = (UNNEST_BYTES * chunk.len() / chunk.memory().max(1)).clamp(1, CHUNK_ROWS);
        while pairs.peek().is_some() {
            let (rows, items): (Vec<u32>, Vec<u32>) = pairs.by_ref().take(limit).unzip();
            let mut part = chunk.take(&rows.into())?;
            part.columns.push(take(lists.values(), &UInt32Array::from(items), None)?);
            out.emit(part)?;
        }
        Ok(())
    }
}
