//! Makes a kernel of a function of one row's values. A row with a null argument is null, and the function never sees it.

use super::{
    numeric::Numeric,
    tree::{Call, Term},
    types::SqlType,
};
use arrow::{
    array::{
        Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, LargeBinaryArray, ListArray, PrimitiveArray,
        StringArray,
    },
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::{
        DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Field, Float64Type, Int64Type,
        IntervalMonthDayNanoType, TimestampMicrosecondType,
    },
};
use datafusion_common::{DataFusionError, Result};
use std::sync::Arc;

/// A row's value, or why the row fails.
pub(crate) type RowResult<T> = Result<T, String>;

/// How a function reads the values of one type from a column, and how its results become a column.
pub(crate) trait Form: 'static {
    type Read<'a>;
    type Written: Default;

    /// The reader must not be asked for a null.
    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a>;

    fn column(values: Vec<Self::Written>, nulls: Option<NullBuffer>, ty: &SqlType) -> ArrayRef;
}

pub(crate) type Int = Int64Type;
pub(crate) type Float = Float64Type;
/// The units of a [`SqlType::Decimal`].
pub(crate) type Units = Decimal128Type;
/// Days since 1970.
pub(crate) type Date = Date32Type;
/// The microseconds since 1970 of an instant or a local time.
pub(crate) type Micros = TimestampMicrosecondType;
pub(crate) type Span = DurationMicrosecondType;
pub(crate) type Interval = IntervalMonthDayNanoType;
pub(crate) struct Text;
pub(crate) struct Bytes;
/// Reads any int or decimal, and writes a [`SqlType::Numeric`].
pub(crate) struct Exact;
/// A list of such numbers.
pub(crate) struct ExactList;

impl<T: ArrowPrimitiveType> Form for T {
    type Read<'a> = T::Native;
    type Written = T::Native;

    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a> {
        let values: &[T::Native] = column.as_primitive::<T>().values();
        |row| values[row]
    }

    fn column(values: Vec<T::Native>, nulls: Option<NullBuffer>, ty: &SqlType) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
    }
}

impl Form for Text {
    type Read<'a> = &'a str;
    type Written = String;

    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a> {
        let texts = column.as_string::<i32>();
        |row| texts.value(row)
    }

    fn column(values: Vec<String>, nulls: Option<NullBuffer>, _ty: &SqlType) -> ArrayRef {
        Arc::new(with_nulls(values, nulls).collect::<StringArray>())
    }
}

impl Form for Bytes {
    type Read<'a> = &'a [u8];
    type Written = Vec<u8>;

    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a> {
        let bytes = column.as_binary::<i32>();
        |row| bytes.value(row)
    }

    fn column(values: Vec<Vec<u8>>, nulls: Option<NullBuffer>, _ty: &SqlType) -> ArrayRef {
        Arc::new(with_nulls(values, nulls).collect::<BinaryArray>())
    }
}

impl Form for Exact {
    type Read<'a> = Numeric;
    type Written = Numeric;

    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a> {
        move |row| match column.data_type() {
            DataType::Int64 => Numeric::new(column.as_primitive::<Int>().value(row), 0),
            DataType::Decimal128(_, scale) => Numeric::new(column.as_primitive::<Units>().value(row), (*scale).into()),
            _ => Numeric::from_bytes(column.as_binary::<i64>().value(row)),
        }
    }

    fn column(values: Vec<Numeric>, nulls: Option<NullBuffer>, _ty: &SqlType) -> ArrayRef {
        numerics(with_nulls(values, nulls))
    }
}

impl Form for ExactList {
    type Read<'a> = Vec<Option<Numeric>>;
    type Written = Vec<Option<Numeric>>;

    fn reader<'a>(column: &'a dyn Array) -> impl Fn(usize) -> Self::Read<'a> {
        let lists = column.as_list::<i32>();
        let read_item = Exact::reader(lists.values());
        move |row| {
            let items = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            items.map(|item| lists.values().is_valid(item).then(|| read_item(item))).collect()
        }
    }

    fn column(values: Vec<Self::Written>, nulls: Option<NullBuffer>, _ty: &SqlType) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(values.iter().map(Vec::len));
        let field = Field::new_list_field(SqlType::Numeric.arrow(), true);
        Arc::new(ListArray::new(Arc::new(field), offsets, numerics(values.into_iter().flatten()), nulls))
    }
}

fn numerics(values: impl Iterator<Item = Option<Numeric>>) -> ArrayRef {
    let stored: Vec<Option<Vec<u8>>> = values.map(|value| Some(value?.to_bytes())).collect();
    Arc::new(LargeBinaryArray::from_iter(stored))
}

fn with_nulls<T>(values: Vec<T>, nulls: Option<NullBuffer>) -> impl Iterator<Item = Option<T>> {
    let is_valid = move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    values.into_iter().enumerate().map(move |(row, value)| is_valid(row).then_some(value))
}

/// Makes the column of what `function` gives for each row. `None` from it is a null.
fn for_each_row<R: Form>(
    call: &Call<'_>,
    function: impl Fn(usize) -> RowResult<Option<R::Written>>,
) -> Result<ArrayRef> {
    let mut nulls = None;
    for argument in call.arguments {
        nulls = NullBuffer::union(nulls.as_ref(), argument.logical_nulls().as_ref());
    }
    let mut values = Vec::with_capacity(call.rows);
    let mut further_nulls = Vec::new();
    for row in 0..call.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            values.push(R::Written::default());
            continue;
        }
        match function(row) {
            Ok(Some(value)) => values.push(value),
            Err(cause) if !call.is_lenient => return Err(DataFusionError::Execution(cause)),
            Ok(None) | Err(_) => {
                values.push(R::Written::default());
                further_nulls.push(row);
            }
        }
    }
    if !further_nulls.is_empty() {
        let mut are_valid = vec![true; call.rows];
        for row in further_nulls {
            are_valid[row] = false;
        }
        nulls = NullBuffer::union(nulls.as_ref(), Some(&NullBuffer::from(are_valid)));
    }
    Ok(R::column(values, nulls, call.output))
}

impl Term {
    /// Applies a function to this term. It is read in the form `A`, and the result is of the type `ty`, in the form `R`.
    pub fn map<A: Form, R: Form>(
        self,
        ty: SqlType,
        function: impl Fn(A::Read<'_>) -> RowResult<R::Written> + Send + Sync + 'static,
    ) -> Self {
        self.map_or_null::<A, R>(ty, move |value| function(value).map(Some))
    }

    /// As [`Self::map`], for a function that may give a null.
    pub fn map_or_null<A: Form, R: Form>(
        self,
        ty: SqlType,
        function: impl Fn(A::Read<'_>) -> RowResult<Option<R::Written>> + Send + Sync + 'static,
    ) -> Self {
        Self::call(ty, vec![self], move |call| {
            let first = A::reader(&call.arguments[0]);
            for_each_row::<R>(call, |row| function(first(row)))
        })
    }

    /// As [`Self::map`], for a function of two terms.
    pub fn zip<A: Form, B: Form, R: Form>(
        self,
        second: Self,
        ty: SqlType,
        function: impl Fn(A::Read<'_>, B::Read<'_>) -> RowResult<R::Written> + Send + Sync + 'static,
    ) -> Self {
        self.zip_or_null::<A, B, R>(second, ty, move |first, second| function(first, second).map(Some))
    }

    /// As [`Self::zip`], for a function that may give a null.
    pub fn zip_or_null<A: Form, B: Form, R: Form>(
        self,
        second: Self,
        ty: SqlType,
        function: impl Fn(A::Read<'_>, B::Read<'_>) -> RowResult<Option<R::Written>> + Send + Sync + 'static,
    ) -> Self {
        Self::call(ty, vec![self, second], move |call| {
            let first = A::reader(&call.arguments[0]);
            let second = B::reader(&call.arguments[1]);
            for_each_row::<R>(call, |row| function(first(row), second(row)))
        })
    }

    /// As [`Self::map`], for a function of three terms.
    pub fn zip3<A: Form, B: Form, C: Form, R: Form>(
        self,
        second: Self,
        third: Self,
        ty: SqlType,
        function: impl Fn(A::Read<'_>, B::Read<'_>, C::Read<'_>) -> RowResult<R::Written> + Send + Sync + 'static,
    ) -> Self {
        Self::call(ty, vec![self, second, third], move |call| {
            let first = A::reader(&call.arguments[0]);
            let second = B::reader(&call.arguments[1]);
            let third = C::reader(&call.arguments[2]);
            for_each_row::<R>(call, |row| function(first(row), second(row), third(row)).map(Some))
        })
    }
}
