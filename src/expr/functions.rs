//! The functions that expressions may call: DataFusion's that give the same answer on a replay, and Tine's own two.

use super::{bounded::bounded, split::split};
use crate::{
    base::{Error, ErrorKind},
    data::{Chunk, Collector, Fields, Tuple, Type, Value},
    format::json_get,
};
use arrow::{
    array::{ArrayRef, AsArray, StringArray},
    datatypes::DataType,
};
use datafusion_common::{DataFusionError, Result, TableReference, config::ConfigOptions, plan_err};
use datafusion_expr::{
    AggregateUDF, ColumnarValue, HigherOrderUDF, ScalarUDF, TableSource, Volatility, WindowUDF, create_udf,
    planner::{ContextProvider, ExprPlanner},
};
use datafusion_functions::{core, datetime, unicode};
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::new);

/// The catalog, and the functions that a program has registered.
#[derive(Clone, Default)]
pub(crate) struct Functions(Arc<BTreeMap<String, Arc<ScalarUDF>>>);

impl Functions {
    pub fn register(
        &mut self,
        name: &str,
        inputs: Fields,
        output: Type,
        function: impl for<'a> Fn(&Tuple<'a>) -> Result<Value<'a>, Error> + Send + Sync + 'static,
    ) {
        let (name, signature, result) =
            (name.to_lowercase(), inputs.iter().map(|input| input.ty.arrow()).collect(), output.arrow());
        let output = Fields::unnamed([output]);
        let call = move |chunk: Chunk| -> Result<ArrayRef, Error> {
            let (columns, mut out) = (chunk.views(&inputs), Collector::new(&output));
            for row in 0..chunk.len() {
                out.emit([function(&Tuple::new(&columns, &inputs, row))?]);
            }
            Ok(out.take()?.0.columns.remove(0))
        };
        let run = move |arrays: &[ArrayRef]| {
            let chunk = Chunk::new(arrays.to_vec(), arrays.first().map_or(1, |array| array.len()));
            call(chunk).map_err(|error| DataFusionError::External(Box::new(error)))
        };
        Arc::make_mut(&mut self.0).insert(name.clone(), scalar_function(&name, signature, result, run));
    }
}

/// Fails if a registered function said that its server is away, or there are too many rows. Neither is a row's fault.
pub(super) fn unavailable(error: &DataFusionError) -> Result<(), Error> {
    let DataFusionError::External(cause) = error.find_root() else { return Ok(()) };
    cause
        .downcast_ref::<Error>()
        .filter(|error| matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutOfMemory))
        .cloned()
        .map_or(Ok(()), Err)
}

struct Catalog {
    functions: BTreeMap<String, Arc<ScalarUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    options: ConfigOptions,
}

impl Catalog {
    fn new() -> Self {
        let all = datafusion_functions::all_default_functions()
            .into_iter()
            .chain(datafusion_functions_nested::all_default_nested_functions())
            .chain([
                text_function("split", Type::List(Box::new(Type::String)), split),
                text_function("json_get", Type::String, get),
            ]);
        let mut functions = BTreeMap::new();
        for function in all.filter(|function| function.signature().volatility != Volatility::Volatile).map(bounded) {
            for name in function.aliases().iter().map(String::as_str).chain([function.name()]) {
                functions.insert(name.to_owned(), function.clone());
            }
        }
        let planners: Vec<Arc<dyn ExprPlanner>> = vec![
            Arc::new(core::planner::CoreFunctionPlanner::default()),
            Arc::new(NestedFunctionPlanner),
            Arc::new(FieldAccessPlanner),
            Arc::new(datetime::planner::DatetimeFunctionPlanner),
            Arc::new(unicode::planner::UnicodeFunctionPlanner),
        ];
        Self { functions, planners, options: ConfigOptions::default() }
    }
}

/// A function of two strings.
fn text_function(name: &str, output: Type, run: fn(&StringArray, &StringArray) -> Result<ArrayRef>) -> Arc<ScalarUDF> {
    scalar_function(name, vec![DataType::Utf8; 2], output.arrow(), move |arrays| {
        run(arrays[0].as_string(), arrays[1].as_string())
    })
}

fn scalar_function(
    name: &str,
    inputs: Vec<DataType>,
    output: DataType,
    run: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let call = move |arguments: &[ColumnarValue]| {
        let values = run(&ColumnarValue::values_to_arrays(arguments)?)?;
        if arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return datafusion_common::ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(values))
    };
    Arc::new(create_udf(name, inputs, output, Volatility::Immutable, Arc::new(call)))
}

fn get(documents: &StringArray, paths: &StringArray) -> Result<ArrayRef> {
    let values = documents
        .iter()
        .zip(paths)
        .map(|(json, path)| json.zip(path).map_or(Ok(None), |(json, path)| json_get(json, path)));
    Ok(Arc::new(values.collect::<Result<StringArray, _>>().map_err(DataFusionError::Execution)?))
}

impl ContextProvider for Functions {
    fn get_table_source(&self, _name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression can't read a table")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &CATALOG.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let name = name.to_lowercase();
        self.0.get(&name).or_else(|| CATALOG.functions.get(&name)).cloned()
    }

    fn get_higher_order_meta(&self, _name: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _name: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _name: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _names: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &CATALOG.options
    }

    fn udf_names(&self) -> Vec<String> {
        CATALOG.functions.keys().chain(self.0.keys()).cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
