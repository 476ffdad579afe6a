//! A limit on the functions whose result is as large as a number in the row says, such as `repeat(text, n)`.
//!
//! Without it, one bad row could ask for all of the machine's memory before the budget saw a byte.

use crate::base::{Error, ErrorKind};
use arrow::{
    array::{ArrayRef, AsArray},
    compute::{cast, kernels::length::length},
    datatypes::{DataType, FieldRef, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit},
};
use datafusion_common::{DataFusionError, Result, exec_err};
use datafusion_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use std::sync::Arc;

/// The most items of a list, or bytes of text, that a call may make of one row. A row that asks for more fails.
const MAX_ROW_SIZE: f64 = 1e6;
/// The same for all rows of a chunk. A batch that asks for more is tried again smaller.
const MAX_CHUNK_SIZE: f64 = 16e6;

/// A function that checks the size of its result before it runs.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    function: Arc<ScalarUDF>,
    growth: Growth,
}

/// How the size of a function's result follows from its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// The arguments are a stop, or a start, a stop and maybe a step.
    Series,
    /// The first argument is a text, and the second says how often it is repeated.
    RepeatedText,
    /// The second argument is the size.
    Counted,
}

/// Puts the limit on a function, if it needs one.
pub(super) fn bounded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let growth = match function.name() {
        "range" | "generate_series" => Growth::Series,
        "repeat" => Growth::RepeatedText,
        "lpad" | "rpad" | "array_repeat" | "array_resize" => Growth::Counted,
        _ => return function,
    };
    Arc::new(ScalarUDF::new_from_impl(Bounded { function, growth }))
}

/// An argument's values as floats. Times and intervals are in seconds.
fn numbers(array: &ArrayRef) -> Result<Vec<f64>> {
    if let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() {
        return Ok(intervals.iter().map(|interval| seconds_of(interval.unwrap_or_default())).collect());
    }
    let plain = if array.data_type().is_temporal() {
        let seconds = cast(array, &DataType::Timestamp(TimeUnit::Second, None))?;
        cast(&seconds, &DataType::Int64)?
    } else {
        array.clone()
    };
    let floats = cast(&plain, &DataType::Float64)?;
    Ok(floats.as_primitive::<Float64Type>().iter().map(|number| number.unwrap_or(f64::NAN)).collect())
}

/// A month is taken to be short, so that the length of a series is never underestimated.
fn seconds_of(interval: IntervalMonthDayNano) -> f64 {
    let days = 28.0 * f64::from(interval.months) + f64::from(interval.days);
    days * 86_400.0 + interval.nanoseconds as f64 / 1e9
}

/// Combines two columns of numbers, row by row.
fn zip_with(left: Vec<f64>, right: Vec<f64>, combine: fn(f64, f64) -> f64) -> Vec<f64> {
    left.into_iter().zip(right).map(|(left, right)| combine(left, right)).collect()
}

impl Growth {
    /// The size of each row's result. It is NaN for a null, which is over no limit.
    fn sizes(self, arguments: &[ArrayRef]) -> Result<Vec<f64>> {
        match (self, arguments) {
            (Self::Series, [stop]) => numbers(stop),
            (Self::Series, [start, stop, rest @ ..]) => {
                let spans = zip_with(numbers(stop)?, numbers(start)?, |stop, start| stop - start);
                match rest.first() {
                    Some(step) => Ok(zip_with(spans, numbers(step)?, |span, step| span / step)),
                    None => Ok(spans),
                }
            }
            (Self::RepeatedText, [text, count]) if !text.data_type().is_null() => {
                Ok(zip_with(numbers(&length(text)?)?, numbers(count)?, |length, count| length * count))
            }
            (Self::RepeatedText | Self::Counted, [_, count, ..]) => numbers(count),
            // The function itself refuses too few arguments.
            (_, [] | [_]) => Ok(Vec::new()),
        }
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.function.documentation()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sizes = self.growth.sizes(&ColumnarValue::values_to_arrays(&call.args)?)?;
        if let Some(size) = sizes.iter().find(|&&size| size > MAX_ROW_SIZE) {
            return exec_err!(
                "{} would make {size:.0} items or bytes of one row, and the limit is {MAX_ROW_SIZE}",
                self.name()
            );
        }
        if sizes.iter().filter(|&&size| size > 0.0).sum::<f64>() > MAX_CHUNK_SIZE {
            let cause = format!("{} makes too much of so many rows at once", self.name());
            return Err(DataFusionError::External(Box::new(Error::new(ErrorKind::OutOfMemory, cause))));
        }
        self.function.invoke_with_args(call)
    }
}
