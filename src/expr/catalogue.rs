//! Writes `docs/functions.md` from the functions that the planner registers, and fails if that file has drifted.
//!
//! Every function on the page has an example, and the result beside it comes from running that example, under each
//! alias too. So the page lists only what Tine accepts, and a function that has no example fails the test.
//! DataFusion supplies the names, aliases, argument forms and sections. Its descriptions are linked, not copied.

use super::{Expression, Functions, Scope};
use crate::{
    base::Error,
    data::{Chunk, ChunkBuilder, Column, Field, Fields, Type, Value},
    format::write_json,
};
use datafusion_expr::{Documentation, ScalarUDF, planner::ContextProvider};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

const MANUAL: &str = "https://datafusion.apache.org/user-guide/sql/scalar_functions.html";

/// 2025-03-01T10:20:30Z: the batch's time in the examples, and the value of their field `ts`.
const EXAMPLE_TIME_MS: i64 = 1_740_824_430_000;

const INTRODUCTION: &str = "# SQL functions

`make docs` writes this page from the functions that Tine registers, and runs each example to get its result.
[expressions.md](expressions.md) has the rules of expressions, and where they differ from Postgres's.
";

const ABOUT_AGGREGATES: &str = "
## Aggregates

An aggregate is the whole expression of a field in [a step that aggregates](steps.md#aggregating). Any aggregate may
have a `FILTER (WHERE …)`. All of them skip nulls. Over no rows, counts and sums are 0, and the others are null.

| aggregate | gives |
| --- | --- |
";

const ABOUT_SCALAR_FUNCTIONS: &str = "
## Scalar functions

In the examples, the field `ts` and the batch's time are both `2025-03-01T10:20:30Z`. Results are shown as JSON, where
bytes are base64.

A field can't hold a struct, a map or a time of day. Take such a value apart, or cast it, in the expression that makes
it. Tine has none of DataFusion's functions that take a lambda.

### Tine's own functions

| function | gives | example | result |
| --- | --- | --- | --- |
";

/// The form and the meaning of each aggregate, by name.
const AGGREGATES: [(&str, &str, &str); 11] = [
    (
        "count",
        "`count(*)`, `count(x)`, `count(distinct x)`",
        "The number of rows, of values, or of distinct values. Across batches, each distinct value is stored in a \
         cell of its own",
    ),
    ("sum", "`sum(x)`", "The sum. It is exact for decimals. A float's last digits can vary with the size of batches"),
    ("avg", "`avg(x)`", "The mean, from the same sum. The mean of decimals has four more places than its input"),
    ("min", "`min(x)`", "The least value, of any type"),
    ("max", "`max(x)`", "The greatest value, of any type"),
    ("first_value", "`first_value(x)`, `first_value(x ORDER BY at)`", "The first value, by arrival or in that order"),
    ("last_value", "`last_value(x)`, `last_value(x ORDER BY at)`", "The last value, by arrival or in that order"),
    (
        "array_agg",
        "`array_agg(x)`, `array_agg(x ORDER BY at)`",
        "A list of the values, by arrival or in that order. In a `persistent_aggregate`, each batch that has a row \
         of a key holds that key's whole list in memory",
    ),
    ("stddev", "`stddev(x)`", "The sample standard deviation"),
    ("approx_distinct", "`approx_distinct(x)`", "The number of distinct values, with a standard error of 1.6%"),
    ("approx_percentile", "`approx_percentile(x, 0.95)`", "That percentile, within 0.8% of its true value"),
];

/// A scalar function that Tine adds to DataFusion's.
struct OwnFunction {
    name: &'static str,
    arguments: &'static str,
    meaning: &'static str,
    example: &'static str,
}

const OWN_FUNCTIONS: [OwnFunction; 7] = [
    OwnFunction {
        name: "json_build_array",
        arguments: "value, …",
        meaning: "A JSON array of the values, which may be of any types",
        example: "json_build_array(1.50, 'a', NULL)",
    },
    OwnFunction {
        name: "json_build_object",
        arguments: "key, value, …",
        meaning: "A JSON object. A decimal keeps every digit, and JSON nests",
        example: "json_build_object('paid', json_build_object('amount', 19.90, 'at', ts))",
    },
    OwnFunction {
        name: "json_get",
        arguments: "json, path",
        meaning: "The value at a path, as text, or null. Cast it to get another type",
        example: r#"json_get('{"card": {"country": "DE"}}', 'card.country')"#,
    },
    OwnFunction {
        name: "md5",
        arguments: "text",
        meaning: "The MD5 hash of a text or of bytes, in hex",
        example: "md5('a')",
    },
    OwnFunction {
        name: "sha256",
        arguments: "text",
        meaning: "The SHA-256 hash of a text or of bytes, as bytes",
        example: "left(encode(sha256('a'), 'hex'), 16)",
    },
    OwnFunction {
        name: "split",
        arguments: "text, separator",
        meaning: "A list of the pieces that are not empty",
        example: "split('a,,b', ',')",
    },
    OwnFunction {
        name: "to_json",
        arguments: "value",
        meaning: "A value as JSON. A text becomes a string, whereas a cast to `json` parses it",
        example: "to_json('[1]')",
    },
];

/// These are registered, but the page leaves them out: they take a union, and no field is one.
const UNUSABLE: [&str; 2] = ["union_extract", "union_tag"];

/// A call of each of DataFusion's functions, by name.
const EXAMPLES: &[(&str, &str)] = &[
    ("abs", "abs(-2.50)"),
    ("acos", "acos(1)"),
    ("acosh", "acosh(1)"),
    ("array_add", "array_add([1, 2], [10, 20])"),
    ("array_any_value", "array_any_value([NULL, 2, 3])"),
    ("array_append", "array_append([1, 2], 3)"),
    ("array_avg", "array_avg([1, 2])"),
    ("array_compact", "array_compact([1, NULL, 2])"),
    ("array_concat", "array_concat([1], [2, 3])"),
    ("array_dims", "array_dims([1, 2, 3])"),
    ("array_distance", "array_distance([0, 0], [3, 4])"),
    ("array_distinct", "array_distinct([1, 1, 2])"),
    ("array_element", "array_element([7, 8, 9], 2)"),
    ("array_except", "array_except([1, 2, 3], [2])"),
    ("array_has", "array_has([1, 2], 2)"),
    ("array_has_all", "array_has_all([1, 2, 3], [1, 3])"),
    ("array_has_any", "array_has_any([1, 2], [2, 9])"),
    ("array_intersect", "array_intersect([1, 2], [2, 3])"),
    ("array_length", "array_length([7, 8, 9])"),
    ("array_max", "array_max([7, 9, 8])"),
    ("array_min", "array_min([7, 9, 8])"),
    ("array_ndims", "array_ndims([[1], [2]])"),
    ("array_normalize", "array_normalize([3, 4])"),
    ("array_pop_back", "array_pop_back([1, 2, 3])"),
    ("array_pop_front", "array_pop_front([1, 2, 3])"),
    ("array_position", "array_position([7, 8, 8], 8)"),
    ("array_positions", "array_positions([7, 8, 8], 8)"),
    ("array_prepend", "array_prepend(1, [2, 3])"),
    ("array_product", "array_product([2, 3])"),
    ("array_remove", "array_remove([1, 1, 2], 1)"),
    ("array_remove_all", "array_remove_all([1, 1, 2], 1)"),
    ("array_remove_n", "array_remove_n([1, 1, 1], 1, 2)"),
    ("array_repeat", "array_repeat('a', 2)"),
    ("array_replace", "array_replace([1, 1], 1, 9)"),
    ("array_replace_all", "array_replace_all([1, 1], 1, 9)"),
    ("array_replace_n", "array_replace_n([1, 1, 1], 1, 9, 2)"),
    ("array_resize", "array_resize([1], 3, 0)"),
    ("array_reverse", "array_reverse([1, 2, 3])"),
    ("array_scale", "array_scale([1, 2], 10)"),
    ("array_slice", "array_slice([7, 8, 9], 2, 3)"),
    ("array_sort", "array_sort([3, 1, 2])"),
    ("array_subtract", "array_subtract([10, 20], [1, 2])"),
    ("array_sum", "array_sum([1, 2])"),
    ("array_to_string", "array_to_string([1, 2], '-')"),
    ("array_union", "array_union([1, 2], [2, 3])"),
    ("arrays_zip", "arrays_zip([1], ['a'])[1]['2']"),
    ("arrow_cast", "arrow_cast(1, 'Float64')"),
    ("arrow_field", "arrow_field(ts)['name']"),
    ("arrow_metadata", "arrow_metadata(ts, 'a')"),
    ("arrow_try_cast", "arrow_try_cast('x', 'Int64')"),
    ("arrow_typeof", "arrow_typeof(1.5)"),
    ("ascii", "ascii('A')"),
    ("asin", "asin(0)"),
    ("asinh", "asinh(0)"),
    ("atan", "atan(0)"),
    ("atan2", "atan2(0, 1)"),
    ("atanh", "atanh(0)"),
    ("bit_length", "bit_length('ab')"),
    ("btrim", "btrim('--a--', '-')"),
    ("cardinality", "cardinality([[1, 2], [3, 4]])"),
    ("cast_to_type", "cast_to_type('7', 1)"),
    ("cbrt", "cbrt(8)"),
    ("ceil", "ceil(1.2)"),
    ("character_length", "character_length('café')"),
    ("chr", "chr(65)"),
    ("coalesce", "coalesce(NULL, 'b', 'c')"),
    ("concat", "concat('a', NULL, 'b')"),
    ("concat_ws", "concat_ws('-', 'a', 'b')"),
    ("contains", "contains('bakery', 'ake')"),
    ("cos", "cos(0)"),
    ("cosh", "cosh(0)"),
    ("cosine_distance", "cosine_distance([1, 0], [0, 1])"),
    ("cot", "round(cot(1), 3)"),
    ("current_date", "current_date()"),
    ("current_time", "current_time()::text"),
    ("date_bin", "date_bin(INTERVAL '15 minutes', ts)"),
    ("date_part", "date_part('hour', ts)"),
    ("date_trunc", "date_trunc('day', ts)"),
    ("decode", "decode('6869', 'hex')"),
    ("degrees", "degrees(pi())"),
    ("empty", "empty([1])"),
    ("encode", "encode('hi', 'hex')"),
    ("ends_with", "ends_with('bakery', 'ry')"),
    ("exp", "exp(0)"),
    ("factorial", "factorial(5)"),
    ("find_in_set", "find_in_set('b', 'a,b,c')"),
    ("flatten", "flatten([[1], [2, 3]])"),
    ("floor", "floor(1.8)"),
    ("from_unixtime", "from_unixtime(86400)"),
    ("gcd", "gcd(12, 18)"),
    ("generate_series", "generate_series(1, 3)"),
    ("get_field", "get_field(named_struct('a', 1), 'a')"),
    ("greatest", "greatest(3, 7, 5)"),
    ("initcap", "initcap('the moon')"),
    ("inner_product", "inner_product([1, 2], [3, 4])"),
    ("isnan", "isnan(1.5::double)"),
    ("iszero", "iszero(0)"),
    ("lcm", "lcm(4, 6)"),
    ("least", "least(3, 7, 5)"),
    ("left", "left('bakery', 4)"),
    ("levenshtein", "levenshtein('bake', 'cake')"),
    ("ln", "ln(1)"),
    ("log", "log(2, 8)"),
    ("log10", "log10(100)"),
    ("log2", "log2(8)"),
    ("lower", "lower('DE')"),
    ("lpad", "lpad('7', 3, '0')"),
    ("ltrim", "ltrim('007', '0')"),
    ("make_array", "make_array(1, 2)"),
    ("make_date", "make_date(2025, 3, 1)"),
    ("make_time", "make_time(10, 20, 30)::text"),
    ("map", "map(['a'], [1])['a']"),
    ("map_entries", "map_entries(map(['a'], [1]))[1]['key']"),
    ("map_extract", "map_extract(map(['a'], [1]), 'a')"),
    ("map_keys", "map_keys(map(['a'], [1]))"),
    ("map_values", "map_values(map(['a'], [1]))"),
    ("named_struct", "named_struct('a', 1)['a']"),
    ("nanvl", "nanvl('NaN'::double, 0)"),
    ("now", "now()"),
    ("nullif", "nullif('n/a', 'n/a')"),
    ("nvl", "nvl(NULL, 'b')"),
    ("nvl2", "nvl2('a', 'set', 'unset')"),
    ("octet_length", "octet_length('café')"),
    ("overlay", "overlay('bakery' PLACING 'c' FROM 1 FOR 1)"),
    ("pi", "pi()"),
    ("power", "power(2, 10)"),
    ("radians", "radians(180)"),
    ("range", "range(1, 3)"),
    ("regexp_count", "regexp_count('a1b22', '[0-9]+')"),
    ("regexp_instr", "regexp_instr('a1b22', '[0-9]')"),
    ("regexp_like", "regexp_like('a1', '^[a-z][0-9]$')"),
    ("regexp_match", "regexp_match('a1', '([a-z])([0-9])')"),
    ("regexp_replace", "regexp_replace('a1b22', '[0-9]', '#', 'g')"),
    ("repeat", "repeat('ab', 2)"),
    ("replace", "replace('a-b', '-', '+')"),
    ("reverse", "reverse('abc')"),
    ("right", "right('bakery', 2)"),
    ("round", "round(1.255, 2)"),
    ("rpad", "rpad('7', 3, '0')"),
    ("rtrim", "rtrim('700', '0')"),
    ("signum", "signum(-7)"),
    ("sin", "sin(0)"),
    ("sinh", "sinh(0)"),
    ("split_part", "split_part('a.b.c', '.', 2)"),
    ("sqrt", "sqrt(16)"),
    ("starts_with", "starts_with('bakery', 'ba')"),
    ("string_to_array", "string_to_array('a,,b', ',')"),
    ("strpos", "strpos('bakery', 'k')"),
    ("struct", "struct(7, 8)['c1']"),
    ("substr", "substr('bakery', 3, 2)"),
    ("substr_index", "substr_index('a.b.c', '.', 2)"),
    ("tan", "tan(0)"),
    ("tanh", "tanh(0)"),
    ("timezone", "timezone('Europe/Berlin', ts)"),
    ("to_char", "to_char(ts, '%d.%m.%Y')"),
    ("to_date", "to_date('01.03.2025', '%d.%m.%Y')"),
    ("to_hex", "to_hex(255)"),
    ("to_local_time", "to_local_time(ts AT TIME ZONE 'Europe/Berlin')"),
    ("to_time", "to_time('10:20:30')::text"),
    ("to_timestamp", "to_timestamp('2025-03-01 10:20:30')"),
    ("to_timestamp_micros", "to_timestamp_micros(1000000)"),
    ("to_timestamp_millis", "to_timestamp_millis(1000)"),
    ("to_timestamp_nanos", "to_timestamp_nanos(1000000000)"),
    ("to_timestamp_seconds", "to_timestamp_seconds(1)"),
    ("to_unixtime", "to_unixtime(ts)"),
    ("translate", "translate('abc', 'ab', 'xy')"),
    ("trunc", "trunc(1.259, 2)"),
    ("try_cast_to_type", "try_cast_to_type('x', 1)"),
    ("upper", "upper('de')"),
    ("version", "starts_with(version(), 'Apache DataFusion')"),
    ("with_metadata", "with_metadata(1, 'a', 'b')"),
];

/// The value of an expression over one row as JSON, or why it is refused or fails.
pub(super) fn try_evaluate(sql: &str) -> Result<String, String> {
    let fields = Fields::new([Field::new("ts", Type::Timestamp)]).unwrap();
    let mut row = ChunkBuilder::new(&fields, 1);
    row.push(&[Value::Timestamp(EXAMPLE_TIME_MS * 1000)]).unwrap();

    let expression = Expression::parse(sql, &Scope::of(fields)).map_err(|error| error.to_string())?;
    let reject = |_: &Chunk, _, cause| Err(Error::invalid(cause));
    let outcome = expression.evaluate(row.finish().unwrap(), EXAMPLE_TIME_MS, reject);
    let (_, values) = outcome.map_err(|error| error.to_string())?;

    let mut json = Vec::new();
    write_json(&mut json, &Column::new(&values, &expression.ty).get(0), false);
    Ok(String::from_utf8(json).unwrap())
}

fn evaluate(sql: &str) -> String {
    try_evaluate(sql).unwrap_or_else(|cause| panic!("{sql} fails: {cause}"))
}

/// The functions that the planner finds, by their main name.
fn registered_functions() -> BTreeMap<String, Arc<ScalarUDF>> {
    let functions = Functions::default();
    let mut by_name = BTreeMap::new();
    for name_or_alias in functions.udf_names() {
        let function = functions.get_function_meta(&name_or_alias).unwrap();
        by_name.insert(function.name().to_owned(), function);
    }
    by_name
}

/// DataFusion's documentation, by name. It is read from the library, since Tine's wrappers don't pass it on.
fn library_documentation() -> BTreeMap<String, Documentation> {
    let mut functions = datafusion_functions::all_default_functions();
    functions.extend(datafusion_functions_nested::all_default_nested_functions());
    let mut by_name = BTreeMap::new();
    for function in functions {
        if let Some(documentation) = function.documentation() {
            by_name.insert(function.name().to_owned(), documentation.clone());
        }
    }
    by_name
}

fn aggregate_rows(names: &[&str]) -> String {
    let described: BTreeSet<&str> = AGGREGATES.iter().map(|(name, _, _)| *name).collect();
    assert_eq!(described, names.iter().copied().collect(), "AGGREGATES must describe each aggregate");
    AGGREGATES.iter().map(|(_, forms, meaning)| format!("| {forms} | {meaning} |\n")).collect()
}

fn own_row(function: &OwnFunction) -> String {
    let OwnFunction { name, arguments, meaning, example } = function;
    format!("| `{name}({arguments})` | {meaning} | `{example}` | `{}` |\n", evaluate(example))
}

/// The table row of one of DataFusion's functions. It runs the example under the function's name and each alias.
fn library_row(function: &ScalarUDF, documentation: &Documentation) -> String {
    let name = function.name();
    let Some((_, example)) = EXAMPLES.iter().find(|(known, _)| *known == name) else {
        panic!("the function {name} needs a call in EXAMPLES");
    };
    let call_start = format!("{name}(");
    assert!(example.contains(&call_start), "{example} does not call {name}");
    let result = evaluate(example);

    let mut aliases = Vec::new();
    for alias in function.aliases().iter().filter(|alias| *alias != name) {
        let aliased_example = example.replacen(&call_start, &format!("{alias}("), 1);
        assert_eq!(evaluate(&aliased_example), result, "{aliased_example}");
        aliases.push(format!("`{alias}`"));
    }

    // DataFusion also lists forms under other names, such as `make_map`, which Tine does not accept.
    let forms = documentation.syntax_example.lines().filter(|form| form.starts_with(&call_start));
    let links: Vec<String> = forms.map(|form| format!("[`{form}`]({MANUAL}#{})", name.replace('_', "-"))).collect();
    assert!(!links.is_empty(), "DataFusion gives no form of {name}");
    format!("| {} | {} | `{example}` | `{result}` |\n", links.join(", "), aliases.join(", "))
}

/// A table for each section of DataFusion's manual in which Tine has a function.
fn library_sections() -> String {
    let documentation = library_documentation();
    let mut rows_by_section: BTreeMap<&str, String> = BTreeMap::new();
    for (name, function) in registered_functions() {
        let is_own = OWN_FUNCTIONS.iter().any(|own| own.name == name);
        if is_own || UNUSABLE.contains(&name.as_str()) {
            continue;
        }
        let Some(documentation) = documentation.get(&name) else {
            panic!("DataFusion does not document {name}. Add it to OWN_FUNCTIONS");
        };
        let rows = rows_by_section.entry(documentation.doc_section.label).or_default();
        rows.push_str(&library_row(&function, documentation));
    }

    let mut text =
        format!("\nThe rest are DataFusion's. Each links to its meaning in [DataFusion's manual]({MANUAL}).\n");
    for (section, rows) in rows_by_section {
        text += &format!("\n### {section}\n\n| function | aliases | example | result |\n| --- | --- | --- | --- |\n");
        text += &rows;
    }
    text
}

fn page(aggregate_names: &[&str]) -> String {
    let mut page = INTRODUCTION.to_owned();
    page += ABOUT_AGGREGATES;
    page += &aggregate_rows(aggregate_names);
    page += ABOUT_SCALAR_FUNCTIONS;
    for function in &OWN_FUNCTIONS {
        page += &own_row(function);
    }
    page += &library_sections();
    page
}

#[cfg(test)]
mod tests {
    use super::{EXAMPLES, page, registered_functions};
    use crate::aggregate::Aggregate;

    #[test]
    fn the_list_of_functions_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
        let page = page(&Aggregate::NAMES);
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "docs/functions.md has drifted. Run `make docs`");
    }

    #[test]
    fn every_example_is_of_a_registered_function() {
        let functions = registered_functions();
        for (name, _) in EXAMPLES {
            assert!(functions.contains_key(*name), "{name} is no longer registered");
        }
    }
}
