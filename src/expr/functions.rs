//! The functions that expressions may call: DataFusion's that give the same answer on a replay, and Tine's own.

use super::{bounded::bounded, split::split, type_names::TypeNames};
use crate::{
    base::Error,
    data::{Chunk, Collector, Fields, Tuple, Type, Value},
    format::json_get,
};
use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, StringBuilder},
    datatypes::{DataType, IntervalUnit},
};
use datafusion_common::{DataFusionError, Result, TableReference, config::ConfigOptions, plan_err};
use datafusion_expr::{
    AggregateUDF, ColumnarValue, HigherOrderUDF, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TableSource,
    TypeSignature, Volatility, WindowUDF, create_udf,
    planner::{ContextProvider, ExprPlanner, TypePlanner},
};
use datafusion_functions::{core, datetime, unicode};
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

/// Ends the name of a function that stands for syntax which DataFusion would refuse. No user can write it.
pub(super) const HIDDEN: &str = "\0";

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::new);

/// The functions that a program has registered. They come before the catalog's, which every expression may call.
#[derive(Clone, Default)]
pub(crate) struct Functions(Arc<BTreeMap<String, Arc<ScalarUDF>>>);

impl Functions {
    /// The name must be in lower case.
    pub fn has(&self, name: &str) -> bool {
        self.get_function_meta(name).is_some()
    }

    /// Adds a user's function, which is called once for each row.
    pub fn register(
        &mut self,
        name: &str,
        inputs: Fields,
        output: Type,
        function: impl for<'a> Fn(&Tuple<'a>) -> Result<Value<'a>, Error> + Send + Sync + 'static,
    ) {
        let name = name.to_lowercase();
        let input_types = inputs.iter().map(|input| input.ty.arrow()).collect();
        let output_type = output.arrow();
        let output = Fields::unnamed([output]);
        let run = move |arrays: &[ArrayRef]| {
            call_for_each_row(&function, arrays, &inputs, &output)
                .map_err(|error| DataFusionError::External(Box::new(error)))
        };
        let registered = scalar_function(&name, input_types, output_type, run);
        Arc::make_mut(&mut self.0).insert(name, registered);
    }

    pub(super) fn is_users(&self, function: &Arc<ScalarUDF>) -> bool {
        self.0.get(function.name()).is_some_and(|registered| Arc::ptr_eq(registered, function))
    }
}

/// Runs a user's function over its arguments, and gives the column of its results.
fn call_for_each_row(
    function: &impl for<'a> Fn(&Tuple<'a>) -> Result<Value<'a>, Error>,
    arguments: &[ArrayRef],
    inputs: &Fields,
    output: &Fields,
) -> Result<ArrayRef, Error> {
    // A function of no arguments is called once, and its result is a constant.
    let rows = arguments.first().map_or(1, |array| array.len());
    let chunk = Chunk::new(arguments.to_vec(), rows);
    let columns = chunk.views(inputs);
    let mut out = Collector::new(output);
    for row in 0..rows {
        let result = function(&Tuple::new(&columns, inputs, row))?;
        out.emit([result]);
    }
    let (mut results, _parents) = out.take()?;
    Ok(results.columns.remove(0))
}

/// The built-in functions by each of their names, and what DataFusion needs to plan SQL's own syntax for some of them.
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
                text_function("json_get", Type::String, json_get_each),
                declared(&format!("*{HIDDEN}"), 2, DataType::Interval(IntervalUnit::MonthDayNano)),
                declared(&format!("/{HIDDEN}"), 2, DataType::Interval(IntervalUnit::MonthDayNano)),
                declared(&format!("not{HIDDEN}"), 1, DataType::Boolean),
                declared(&format!("-{HIDDEN}"), 1, None),
                declared("to_json", 1, Type::Json.arrow()),
                variadic("json_build_array", Type::Json.arrow()),
                variadic("json_build_object", Type::Json.arrow()),
                declared("md5", 1, Type::String.arrow()),
                declared("sha256", 1, Type::Bytes.arrow()),
                declared(&format!("timezone{HIDDEN}"), 2, Type::Timestamp.arrow()),
                declared(&format!("date_trunc{HIDDEN}"), 3, Type::Timestamp.arrow()),
            ]);
        let mut functions = BTreeMap::new();
        for function in all {
            // A volatile function, such as `random`, would give a replay other rows.
            if function.signature().volatility == Volatility::Volatile {
                continue;
            }
            let function = bounded(function);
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

/// A function that only Tine's rules carry out. DataFusion needs no more than its name and its type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: String,
    signature: Signature,
    /// With none, it has the type of its argument.
    output: Option<DataType>,
}

fn declared(name: &str, arguments: usize, output: impl Into<Option<DataType>>) -> Arc<ScalarUDF> {
    let signature = Signature::any(arguments, Volatility::Immutable);
    Arc::new(ScalarUDF::new_from_impl(Declared { name: name.to_owned(), signature, output: output.into() }))
}

/// As [`declared`], with any number of arguments.
fn variadic(name: &str, output: DataType) -> Arc<ScalarUDF> {
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
    Arc::new(ScalarUDF::new_from_impl(Declared { name: name.to_owned(), signature, output: Some(output) }))
}

impl ScalarUDFImpl for Declared {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.output.as_ref().unwrap_or_else(|| &arguments[0]).clone())
    }

    fn invoke_with_args(&self, _call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} does not take these types", self.name.trim_end_matches(HIDDEN))
    }
}

/// A function of two strings.
fn text_function(name: &str, output: Type, run: fn(&StringArray, &StringArray) -> Result<ArrayRef>) -> Arc<ScalarUDF> {
    scalar_function(name, vec![DataType::Utf8; 2], output.arrow(), move |arrays| {
        run(arrays[0].as_string(), arrays[1].as_string())
    })
}

/// A function of whole columns. If all its arguments are constants, so is its result.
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

/// `json_get(document, path)`, for each row.
fn json_get_each(documents: &StringArray, paths: &StringArray) -> Result<ArrayRef> {
    let mut values = StringBuilder::with_capacity(documents.len(), 1024);
    for (document, path) in documents.iter().zip(paths) {
        if let Some(document) = document
            && let Some(path) = path
        {
            values.append_option(json_get(document, path).map_err(DataFusionError::Execution)?);
        } else {
            values.append_null();
        }
    }
    Ok(Arc::new(values.finish()))
}

impl ContextProvider for Functions {
    fn get_table_source(&self, _name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression can't read a table")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &CATALOG.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TypeNames))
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
        let built_in = CATALOG.functions.keys().filter(|name| !name.ends_with(HIDDEN));
        built_in.chain(self.0.keys()).cloned().collect()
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
