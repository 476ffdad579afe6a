//! A limit on the functions whose result is as large as a number in the row says.

use crate::base::{Error, ErrorKind};
use arrow::{
    array::{ArrayRef, AsArray},
    compute::{cast, kernels::length::length},
    datatypes::{DataType, FieldRef, Float64Type},
};
use datafusion_common::{DataFusionError, Result, exec_err};
use datafusion_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use std::sync::Arc;

/// Items of a list, or bytes of text.
const MOST_A_ROW: f64 = 1e6;
const MOST_A_CHUNK: f64 = 16e6;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

pub(super) fn bounded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let grows = ["range", "generate_series", "repeat", "lpad", "rpad", "array_repeat", "array_resize"];
    if grows.contains(&function.name()) { Arc::new(ScalarUDF::new_from_impl(Bounded(function))) } else { function }
}

/// Times and intervals are in seconds, where a month is taken to be short.
fn numbers(array: &ArrayRef) -> Result<Vec<f64>> {
    if let Some(intervals) = array.as_primitive_opt::<arrow::datatypes::IntervalMonthDayNanoType>() {
        let seconds = intervals.iter().map(Option::unwrap_or_default);
        return Ok(seconds
            .map(|by| (28.0 * f64::from(by.months) + f64::from(by.days)) * 86_400.0 + by.nanoseconds as f64 / 1e9)
            .collect());
    }
    let seconds = DataType::Timestamp(arrow::datatypes::TimeUnit::Second, None);
    let plain =
        if array.data_type().is_temporal() { cast(&cast(array, &seconds)?, &DataType::Int64)? } else { array.clone() };
    Ok(cast(&plain, &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .iter()
        .map(|number| number.unwrap_or(f64::NAN))
        .collect())
}

impl Bounded {
    /// Of each row's result. It is NaN for a null.
    fn sizes(&self, arguments: &[ArrayRef]) -> Result<Vec<f64>> {
        let combine =
            |a: Vec<f64>, b: Vec<f64>, by: fn(f64, f64) -> f64| a.into_iter().zip(b).map(|(a, b)| by(a, b)).collect();
        Ok(match (self.name(), arguments) {
            ("range" | "generate_series", [stop]) => numbers(stop)?,
            ("range" | "generate_series", [start, stop, step @ ..]) => {
                let spans = combine(numbers(stop)?, numbers(start)?, |stop, start| stop - start);
                step.first()
                    .map(numbers)
                    .transpose()?
                    .into_iter()
                    .fold(spans, |spans, steps| combine(spans, steps, |a, b| a / b))
            }
            ("repeat", [text, count]) if !text.data_type().is_null() => {
                combine(numbers(&length(text)?)?, numbers(count)?, |a, b| a * b)
            }
            (_, [_, count, ..]) => numbers(count)?,
            _ => Vec::new(),
        })
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sizes = self.sizes(&ColumnarValue::values_to_arrays(&call.args)?)?;
        if let Some(size) = sizes.iter().find(|&&size| size > MOST_A_ROW) {
            return exec_err!(
                "{} would make {size:.0} items or bytes of one row, and the limit is {MOST_A_ROW}",
                self.name()
            );
        }
        if sizes.iter().filter(|&&size| size > 0.0).sum::<f64>() > MOST_A_CHUNK {
            let cause = format!("{} makes too much of so many rows at once", self.name());
            return Err(DataFusionError::External(Box::new(Error::new(ErrorKind::OutOfMemory, cause))));
        }
        self.0.invoke_with_args(call)
    }
}
