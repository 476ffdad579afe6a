use super::Document;
use crate::{
    base::{Error, Result},
    plan::{BoxKind, Plan},
    topology::Registry,
};
use std::path::Path;

const PAYMENTS: &str = include_str!("../../config/payments.yaml");

fn plan(text: &str) -> Result<Plan> {
    plan_with(text, &Registry::default())
}

fn plan_with(text: &str, registry: &Registry) -> Result<Plan> {
    let variables = |name: &str| (name == "TOPIC").then(|| "in".to_owned());
    let document = Document::parse("t.yaml", text, Path::new(""), &variables, registry)?;
    Plan::new(&document.topology).map_err(|error| document.locate(&error))
}

fn mistake(text: &str) -> String {
    plan(text).err().unwrap_or_else(|| panic!("this was accepted:\n{text}")).to_string()
}

#[test]
fn an_error_shows_its_line_and_the_nearest_name() {
    let expected = "t.yaml:17:25: totals.1.filter: unknown field `amont`. Did you mean `amount`?
 17 |       - filter: 0 < 1 + amont
    |                         ^";
    assert_eq!(mistake(&PAYMENTS.replace("amount > 0", "0 < 1 + amont")), expected);
}

#[test]
fn each_mistake_names_its_place_and_cure() {
    let cases = [
        ("name: payments", "name: a/b", "2:7", "letters, digits"),
        ("name: payments", "nam: payments", "2:1", "Did you mean `name`?"),
        ("name: payments", "name: p\nledger: local", "3:9", "needs `ledger: kafka`"),
        ("name: payments", "name: p\nparallelism: 0", "3:14", "from 1 to 1024"),
        ("name: payments", "name: p\nbatch: {interval: 100}", "3:19", "such as 100ms"),
        ("name: payments", "name: p\nname: q", "3:1", "given twice"),
        ("topics: [payments]", "topic: payments", "7:7", "Did you mean `topics`?"),
        ("topics: [payments]", "pattern: '('", "7:17", "not a regular expression"),
        ("[payments]", "[${TOPICS}]", "7:16", "TOPICS is not set"),
        ("format: json", "format: jsno", "8:13", "Did you mean `json`?"),
        ("type: string", "type: strng", "10:24", "Did you mean `string`?"),
        ("type: string", "type: decimal(18,2)", "10:24", "quote this"),
        ("required: true", "round: true", "10:7", "no meaning for the type string"),
        ("required: true", "from: $kee", "10:38", "Did you mean `$key`?"),
        ("from: payments", "from: payment", "15:11", "Did you mean `payments`?"),
        ("from: payments", "from: totals", "15:11", "in a circle"),
        ("- filter:", "- fliter:", "17:9", "Did you mean `filter`?"),
        ("amount > 0", "amount", "17:17", "true or false"),
        ("filter: amount > 0", "each: {parts: split(merchant, ' ')}", "17:23", "quote this"),
        ("filter: amount > 0", "each: {amount: amount * 2}", "17:16", "already a field"),
        ("group_by: [merchant]", "group_by: [merchant, Amount]", "18:30", "Did you mean `amount`?"),
        ("- group_by: [merchant]", "  group_by: [merchant]", "18:9", "one operation"),
        (
            "[merchant]\n",
            "[merchant]\n      - project: [amount]\n",
            "18:9",
            "groups nothing, since the `project` after it",
        ),
        ("group_by: [merchant]", "group_by: [lower(merchant)]", "18:20", "a field with `each`"),
        ("persistent_aggregate:", "window:\n          hopping: 5m", "20:20", "called `sliding`"),
        ("state: totals", "state: totals\n          emit: final", "21:17", "a Kafka spout has none"),
        ("sum(amount)", "sum(merchant)", "23:20", "only numbers"),
        ("sum(amount)", "summ(amount)", "23:20", "Did you mean `sum`?"),
        ("sum(amount)", "sum(amount) + 1", "23:20", "not an aggregate"),
        ("sum(amount)", "sum(distinct amount)", "23:20", "only count takes DISTINCT"),
        ("amount > 0", "amount > 'ten'", "17:17", "whatever the row"),
        ("amount > 0", "amount = '1.504'", "17:17", "without quotes"),
        ("amount > 0", "amount != null", "17:17", "IS NOT NULL"),
        ("amount > 0", "amount > 0 && true", "17:17", "AND"),
        ("amount > 0", "merchant = \"m1\"", "17:29", "single quotes"),
        (
            "filter: amount > 0",
            "window: {state: w, sliding: {length: 2, slide: 3}, fields: {n: count(*)}}",
            "17:17",
            "slide is longer",
        ),
        (
            "filter: amount > 0",
            "window: {state: totals, tumbling: 5s, fields: {amount: sum(amount), merchant: min(merchant)}}",
            "20:18",
            "already writes",
        ),
        ("filter: amount > 0", "state_query: {state: total, key: [merchant]}", "17:30", "Did you mean `totals`?"),
        (
            "filter: amount > 0",
            "state_query: {state: totals, key: [amount]}",
            "17:22",
            "is [merchant: string], and this gives",
        ),
        ("filter: amount > 0", "join: {with: payments, key: [merchant]}", "17:15", "`as` renames"),
        ("filter: amount > 0", "join: {with: payments, key: [merchant], as: [a, b]}", "17:15", "3 fields"),
        (
            "filter: amount > 0",
            "join: {with: payments, key: [merchant], with_key: [amount]}",
            "17:15",
            "differ in their types",
        ),
        ("filter: amount > 0", "join: {with: totals, key: [merchant]}", "17:22", "in a circle"),
        ("filter: amount > 0", "partition: merchant", "17:20", "must be an int"),
        (
            "streams:",
            "queries: {q: {steps: [{partition_persist: {state: s, key: [args]}}]}}\nstreams:",
            "13:43",
            "can only read",
        ),
        ("key: [merchant]", "key: [amount]", "25:45", "unknown field `amount`"),
        ("key: [merchant]", "delete_when: count = 0", "25:7", "needs a `key`"),
        ("    format: json", "\tformat: json", "8:", "not valid YAML"),
    ];
    for (old, new, place, cure) in cases {
        let message = mistake(&PAYMENTS.replacen(old, new, 1));
        assert!(message.starts_with(&format!("t.yaml:{place}")) && message.contains(cure), "{new}\n{message}");
    }
}

#[test]
fn ordinary_variety_reads_the_same() {
    let text = "\u{FEFF}streams:
  later: {from: [first, first], steps: [{project: [on, no]}], to: [stdout, {file: {path: '${OUT:-a,b}.jsonl'}}]}
  first: {from: one}
spouts:
  one: &spout
    kafka: {topics: [${TOPIC}, ${OTHER:-b}], start: 2025-03-01T10:00:00Z}
    fields: {no: int, on: 'decimal(4,1)'}
  two:
    <<: *spout
    on_error: skip
parallelism: ${CORES:-3}
name: variety
";
    let plan = plan(&text.replace('\n', "\r\n")).unwrap();
    assert_eq!(plan.streams[1].fields.to_string(), "on: decimal(4,1), no: int");
    assert_eq!((plan.program.stages[0].partitions, plan.spouts.len()), (3, 2));
    assert!(plan.targets.keys().any(|name| name.ends_with("/a,b.jsonl")));
}

#[test]
fn a_file_that_stands_for_too_much_is_refused() {
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(mistake(&format!("a0: &a0 x\n{aliases}")).contains("at most 200000 values"));
    assert!(mistake(&format!("a: {}{}", "[".repeat(100), "]".repeat(100))).contains("nests at most"));
    assert!(mistake("# nothing\n").contains("the file is empty"));
}

/// Each row looks up the last row of its key, and then replaces it. So the state's fields depend on the lookup's.
const SELF_LOOKUP: &str = "name: deltas
spouts:
  rows:
    file: {path: none.jsonl}
    fields: {id: int, v: int}
streams:
  changes:
    from: rows
    steps:
      - state_query: {state: last, key: [id], fields: {old: v}}
  remember:
    from: changes
    steps:
      - project: [id, v]
      - partition_persist: {state: last, key: [id]}
  plus: {from: changes, steps: [{map: {d: v}}]}
  minus: {from: changes, steps: [{map: {d: -old}}]}
  both: {from: [plus, minus], to: stdout}
";

#[test]
fn streams_behind_a_lookup_of_their_own_state_can_be_merged() {
    assert_eq!(plan(SELF_LOOKUP).unwrap().stream("both").unwrap().to_string(), "d: int");
}

#[test]
fn a_writer_may_use_what_was_looked_up_in_its_own_state() {
    let (start, _) = SELF_LOOKUP.split_once("      - state_query").unwrap();
    let deletes = "      - state_query: {state: last, key: [id], fields: {old: v}}
      - partition_persist: {state: last, key: [id], delete_when: old = v}";
    let groups = "      - state_query: {state: last, fields: {old: n}}
      - group_by: [old]
      - aggregate: {rows: count(*)}
      - persistent_aggregate: {state: last, fields: {n: sum(rows)}}";
    for (steps, fields) in [(deletes, "id: int, v: int, old: int"), (groups, "n: int")] {
        assert_eq!(plan(&format!("{start}{steps}")).unwrap().state("last").unwrap().fields.to_string(), fields);
    }
    assert!(mistake(&format!("{start}{deletes}").replace("= v", "= vw")).contains("unknown field `vw`"));
}

#[test]
fn a_mistake_on_the_way_to_a_later_writer_is_the_one_reported() {
    let message = mistake(&SELF_LOOKUP.replace("project: [id, v]", "project: [id, w]"));
    assert!(message.starts_with("t.yaml:14:23: remember.1.project: unknown field `w`"), "{message}");
}

#[test]
fn a_registered_step_sees_the_fields_of_a_state_whose_writer_comes_later() {
    let registry = Registry::default().step("without", |stream, unwanted| {
        let fields = stream.output_fields();
        let kept: Vec<&str> = fields.iter().map(String::as_str).filter(|name| unwanted != name).collect();
        if kept.len() == fields.len() {
            return Err(Error::invalid(format!("there is no field {unwanted}")));
        }
        Ok(stream.project(&kept))
    });
    let text = SELF_LOOKUP.replace("project: [id, v]", "without: old");
    let plan = plan_with(&text, &registry).unwrap();
    assert_eq!(plan.state("last").unwrap().fields.to_string(), "id: int, v: int");

    let error = plan_with(&text.replace("without: old", "without: new"), &registry).err().unwrap();
    assert!(error.to_string().starts_with("t.yaml:14:9: without: there is no field \"new\""), "{error}");
}

#[test]
fn a_spout_may_have_the_name_of_an_operation() {
    let text = SELF_LOOKUP.replace("  rows:", "  merge:").replace("from: rows", "from: merge");
    let outline = plan(&text).unwrap().outline();
    let spout = outline.nodes.iter().position(|drawn| drawn.kind == BoxKind::Spout && drawn.name == "merge").unwrap();
    let readers = outline.edges.iter().filter(|arrow| arrow.from == spout);
    let readers: Vec<&str> = readers.map(|arrow| outline.nodes[arrow.to].name.as_str()).collect();
    assert_eq!(readers, ["changes"]);
}

#[test]
fn a_mistake_keeps_the_source_of_its_cause() {
    let error = plan(&PAYMENTS.replace("amount > 0", "amount >")).err().unwrap();
    let source = std::error::Error::source(&error).expect("the parser's error is kept");
    assert!(source.to_string().starts_with("sql parser error"), "{source}");
}

#[test]
fn a_registered_step_is_not_called_after_a_mistake() {
    let registry = Registry::default().step("first", |stream, _| Ok(stream.project(&[&stream.output_fields()[0]])));
    let text = PAYMENTS.replace("amount > 0", "amont > 0\n      - first");
    let error = plan_with(&text, &registry).err().unwrap();
    assert!(error.to_string().contains("Did you mean `amount`?"), "{error}");
}

#[test]
fn a_state_of_windows_has_the_fields_of_its_aggregates() {
    let text = PAYMENTS.replace("persistent_aggregate:", "window:\n          tumbling: 10");
    let fields = plan(&text).unwrap().state("totals").unwrap().fields.to_string();
    assert_eq!(fields, "merchant: string, count: int, total: decimal(38,2)");
}
