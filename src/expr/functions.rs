//! The functions that expressions may call: DataFusion's that give the same answer on a replay, and Tine's own two.

use crate::{data::Type, format::json_get};
use arrow::{
    array::{ArrayRef, AsArray, ListBuilder, StringArray, StringBuilder},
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

pub(super) static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::new);

pub(super) struct Catalog {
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
        for function in all.filter(|function| function.signature().volatility != Volatility::Volatile) {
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
    let call = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let values = run(arrays[0].as_string(), arrays[1].as_string())?;
        if arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return datafusion_common::ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(values))
    };
    Arc::new(create_udf(name, vec![DataType::Utf8; 2], output.arrow(), Volatility::Immutable, Arc::new(call)))
}

/// Leaves out empty pieces, as Trident's `Split` does.
fn split(texts: &StringArray, separators: &StringArray) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::with_capacity(1024, texts.values().len()));
    for (text, separator) in texts.iter().zip(separators) {
        let pieces = text.zip(separator).map(|(text, separator)| text.split(separator));
        lists.append_option(pieces.map(|pieces| pieces.filter(|piece| !piece.is_empty()).map(Some)));
    }
    Ok(Arc::new(lists.finish()))
}

fn get(documents: &StringArray, paths: &StringArray) -> Result<ArrayRef> {
    let values = documents
        .iter()
        .zip(paths)
        .map(|(json, path)| json.zip(path).map_or(Ok(None), |(json, path)| json_get(json, path)));
    Ok(Arc::new(values.collect::<Result<StringArray, _>>().map_err(DataFusionError::Execution)?))
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, _name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression can't read a table")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.get(&name.to_lowercase()).cloned()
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
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.functions.keys().cloned().collect()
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
