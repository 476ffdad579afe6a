//! A chunk as bytes, for the exchange. The bytes name their own types, since steps append columns that no field names.
//!
//! In order: a byte of flags, the counts of rows and of columns, each column's type and values, and then the stamps,
//! the places and the weights if the flags say so.

use super::codec::{Reader, put_bytes, put_signed, put_unsigned};
use crate::{
    base::{Error, Result},
    data::{Chunk, Column, ColumnBuilder, Decimal, Origin, Type, Value},
};

const HAS_STAMPS: u8 = 1;
const HAS_PLACES: u8 = 2;
const HAS_WEIGHTS: u8 = 4;
/// A limit on a stated count of rows, so that damaged bytes can't ask for any amount of memory.
const MAX_ROWS: usize = 1 << 24;

/// Stands for the partition of an origin that is a file.
const NO_PARTITION: i32 = -1;

pub(crate) fn encode(out: &mut Vec<u8>, chunk: &Chunk) -> Result<()> {
    let rows = chunk.len();
    let stamps = chunk.stamps();
    let origin = chunk.origin();
    let mut flags = 0;
    if stamps.is_some() {
        flags |= HAS_STAMPS;
    }
    if origin.is_some() {
        flags |= HAS_PLACES;
    }
    if chunk.weights().is_some() {
        flags |= HAS_WEIGHTS;
    }
    out.push(flags);
    put_unsigned(out, rows as u64);
    put_unsigned(out, chunk.columns.len() as u64);
    for array in &chunk.columns {
        let ty = Type::holding(array.data_type()).ok_or_else(|| Error::failed("a column has no type of Tine's"))?;
        put_bytes(out, ty.to_string().as_bytes());
        let column = Column::new(array, &ty);
        for row in 0..rows {
            put_value(out, &column.get(row));
        }
    }
    if let Some(stamps) = stamps {
        put_series(out, (0..rows).map(|row| stamps.get(row).time));
        put_series(out, (0..rows).map(|row| stamps.get(row).watermark));
    }
    if let Some(Origin { source, partition }) = origin {
        put_bytes(out, source.as_bytes());
        put_signed(out, partition.unwrap_or(NO_PARTITION).into());
        put_series(out, (0..rows).filter_map(|row| chunk.place(row)).map(|place| place.offset));
    }
    if let Some(weights) = chunk.weights() {
        put_series(out, weights.iter().copied());
    }
    Ok(())
}

pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Chunk> {
    let flags = reader.byte()?;
    let rows: usize = reader.unsigned()?;
    let width: usize = reader.unsigned()?;
    if rows > MAX_ROWS {
        return Err(Reader::damaged());
    }
    let mut columns = Vec::new();
    for _ in 0..width {
        let ty: Type = read_text(reader)?.parse().map_err(|_| Reader::damaged())?;
        // Each value takes at least a byte, so no more room is reserved than the bytes could fill.
        let mut column = ColumnBuilder::new(&ty, rows.min(reader.0.len()));
        for _ in 0..rows {
            column.push(&read_value(reader, &ty)?)?;
        }
        columns.push(column.finish()?);
    }
    let mut chunk = Chunk::new(columns, rows);
    if flags & HAS_STAMPS != 0 {
        let times = read_series(reader, rows)?;
        let watermarks = read_series(reader, rows)?;
        chunk = chunk.stamped(times, watermarks);
    }
    if flags & HAS_PLACES != 0 {
        let source = read_text(reader)?.into();
        let partition = i32::try_from(reader.signed()?).ok().filter(|&number| number > NO_PARTITION);
        let offsets = read_series(reader, rows)?;
        chunk = chunk.placed(Origin { source, partition }, offsets);
    }
    if flags & HAS_WEIGHTS != 0 {
        chunk = chunk.weighted(read_series(reader, rows)?);
    }
    Ok(chunk)
}

fn put_value(out: &mut Vec<u8>, value: &Value<'_>) {
    let is_present = !matches!(value, Value::Null);
    out.push(is_present.into());
    match value {
        Value::Null => {}
        Value::Bool(value) => out.push((*value).into()),
        Value::Int(number) | Value::Timestamp(number) => put_signed(out, (*number).into()),
        Value::Date(days) => put_signed(out, (*days).into()),
        Value::Decimal(number) => put_signed(out, number.units),
        Value::Float(number) => out.extend_from_slice(&number.to_be_bytes()),
        Value::String(text) | Value::Json(text) => put_bytes(out, text.as_bytes()),
        Value::Bytes(bytes) => put_bytes(out, bytes),
        Value::List(items) => {
            put_unsigned(out, items.len() as u64);
            for item in items {
                put_value(out, item);
            }
        }
    }
}

fn read_value<'a>(reader: &mut Reader<'a>, ty: &Type) -> Result<Value<'a>> {
    if reader.byte()? == 0 {
        return Ok(Value::Null);
    }
    Ok(match ty {
        Type::Bool => Value::Bool(reader.byte()? != 0),
        Type::Int => Value::Int(reader.time()?),
        Type::Timestamp => Value::Timestamp(reader.time()?),
        Type::Date => Value::Date(reader.signed()?.try_into().map_err(|_| Reader::damaged())?),
        Type::Decimal(_, scale) => Value::Decimal(Decimal { units: reader.signed()?, scale: *scale }),
        Type::Float => Value::Float(f64::from_be_bytes(reader.array()?)),
        Type::String => Value::String(read_text(reader)?.into()),
        Type::Json => Value::Json(read_text(reader)?.into()),
        Type::Bytes => Value::Bytes(reader.bytes()?.into()),
        Type::List(item) => {
            let count: usize = reader.unsigned()?;
            let mut items = Vec::new();
            for _ in 0..count {
                items.push(read_value(reader, item)?);
            }
            Value::List(items)
        }
    })
}

fn read_text<'a>(reader: &mut Reader<'a>) -> Result<&'a str> {
    std::str::from_utf8(reader.bytes()?).map_err(|_| Reader::damaged())
}

/// Writes each number as its distance from the one before, which is short for times and offsets.
fn put_series(out: &mut Vec<u8>, numbers: impl Iterator<Item = i64>) {
    let mut last = 0_i64;
    for number in numbers {
        put_signed(out, number.wrapping_sub(last).into());
        last = number;
    }
}

fn read_series(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>> {
    let mut numbers = Vec::new();
    let mut last = 0_i64;
    for _ in 0..count {
        last = last.wrapping_add(reader.time()?);
        numbers.push(last);
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ChunkBuilder, Fields};

    const GOLDEN: &[u8] =
        b"\x03\x02\x04\x06string\x01\x01a\0\x05float\x01\x80\0\0\0\0\0\0\0\0\x0cdecimal(4,2)\x01\x05\0\
        \x09list<int>\x01\x02\x01\x02\0\0\x0a\x04\x01\0\x01t\x04\x0e\x02";

    /// Golden: users' exchange topics hold these.
    #[test]
    fn stored_bytes() {
        let fields = Fields::unnamed(["string", "float", "decimal(4,2)", "list<int>"].map(|ty| ty.parse().unwrap()));
        let mut rows = ChunkBuilder::new(&fields, 2);
        let list = Value::List(vec![Value::Int(1), Value::Null]);
        rows.push(&["a".into(), Value::Float(-0.0), Value::Decimal(Decimal { units: -3, scale: 2 }), list]).unwrap();
        rows.push(&[const { Value::Null }; 4]).unwrap();
        let origin = Origin { source: "t".into(), partition: Some(2) };
        let chunk = rows.finish().unwrap().stamped(vec![5, 7], vec![-1, -1]).placed(origin, vec![7, 8]);
        for chunk in [chunk, decode(&mut Reader(GOLDEN)).unwrap()] {
            let mut bytes = Vec::new();
            encode(&mut bytes, &chunk).unwrap();
            assert_eq!(bytes.escape_ascii().to_string(), GOLDEN.escape_ascii().to_string());
        }
    }

    /// Golden: users' exchange topics hold these.
    #[test]
    fn stored_weights() {
        let mut bytes = Vec::new();
        encode(&mut bytes, &Chunk::new(Vec::new(), 2).weighted(vec![-1, 2])).unwrap();
        assert_eq!(bytes, [4, 2, 0, 1, 6]);
        assert_eq!(decode(&mut Reader(&bytes)).unwrap().weights(), Some(&[-1, 2][..]));
    }

    #[test]
    fn fuzz_chunks() {
        crate::base::fuzz(&[GOLDEN], |bytes| decode(&mut Reader(bytes)).is_ok());
    }
}
