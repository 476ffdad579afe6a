//! `tine init`: writes a starter project. It never overwrites a topology, its test or its input.

use super::{
    printer::print_lines,
    starter::{SCHEMA_FILE, Starter, TEST_SCHEMA_FILE, quoted},
};
use crate::{
    base::{Error, Result, check_name, excerpt},
    data::{Origin, Type},
    format::{Records, SampledSpout, SchemaRegistry},
    kafka::{self, Admin, Sampled},
    ledger::KafkaLedger,
    server::Settings,
    spec::{TOPOLOGY, json_schema},
    testkit::TESTS,
    topology::Registry,
};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// How many of a topic's latest records are read to propose its fields.
const SAMPLE_RECORDS: usize = 1000;
const REGISTRY_VARIABLE: &str = "REGISTRY_URL";
/// The input of a project that is given no topic.
const PAYMENTS: &str = include_str!("../../config/merchant-totals/payments.jsonl");

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The folder to write to
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Read this topic, with fields and types proposed from its latest records
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// The schema registry that has the schemas of the topic's Avro or Protobuf
    #[arg(long, value_name = "URL", requires = "topic")]
    registry: Option<String>,
}

/// The input that a starter project is made for.
struct Sample {
    job_name: String,
    /// The spout's line of YAML that says where its records are.
    source: String,
    records: Records,
}

impl Sample {
    fn of_topic(topic: &str, settings: &Settings) -> Result<Self> {
        check_name("topic", topic, 249)?;
        let admin = Admin::new(&settings.cluster()?)?;
        let job_name = free_job_name(&admin, topic)?;
        let records = as_run(topic, kafka::sample(&admin, &job_name, topic, SAMPLE_RECORDS)?);
        Ok(Self { job_name, source: format!("kafka: {{topics: [{}]}}", quoted(topic)), records })
    }

    fn of_payments() -> Self {
        let record = |line: &str| Sampled { key: None, payload: line.into(), headers: Vec::new() };
        Self {
            job_name: "payment-totals".to_owned(),
            source: "file: {path: payments.jsonl}".to_owned(),
            records: as_run("payments", PAYMENTS.lines().map(record)),
        }
    }
}

fn as_run(topic: &str, sampled: impl IntoIterator<Item = Sampled>) -> Records {
    let mut run = Records::new(Origin { source: topic.into(), partition: Some(0) });
    for Sampled { key, payload, headers } in sampled {
        run.push(0, Some(&payload));
        run.keys.push(key.as_deref());
        run.headers.push(Some(&headers));
    }
    run
}

/// A registry's URL as the topology has it. One with a password comes from a variable.
fn registry_yaml(url: &str) -> String {
    match url.split_once("://").zip(url.rsplit_once('@')) {
        Some(((scheme, _), (_, address))) => format!("\"${{{REGISTRY_VARIABLE}:-{scheme}://{address}}}\""),
        None => quoted(url),
    }
}

pub(super) fn execute(arguments: &Arguments, settings: &Settings, registry: &Registry) -> Result<()> {
    check_nothing_is_overwritten(arguments)?;
    let Sample { job_name, source, records } = match &arguments.topic {
        Some(topic) => Sample::of_topic(topic, settings)?,
        None => Sample::of_payments(),
    };
    let schemas = arguments.registry.as_deref().map(|url| (SchemaRegistry::new(url), registry_yaml(url)));
    let spout = SampledSpout::of(&records, schemas.as_ref().map(|(registry, yaml)| (registry, yaml.as_str())))?;
    let starter = Starter::new(&job_name, source, &spout);
    write_project(arguments, &starter, registry)?;

    let mut lines = vec![format!("Wrote job.yaml, which {}, and its test.", describe(&starter))];
    if arguments.topic.is_some() {
        lines.push(format!("It is a draft, made from {} records: check its fields, types and totals.", records.len()));
        lines.extend(advice(&starter));
    }
    if spout.format.contains(REGISTRY_VARIABLE) {
        lines.push(format!("The registry's password is not in job.yaml. Put the whole URL in ${REGISTRY_VARIABLE}."));
    }
    lines.extend(next_steps(arguments, settings));
    print_lines(lines)
}

fn check_nothing_is_overwritten(Arguments { folder, topic, .. }: &Arguments) -> Result<()> {
    let mut names = vec!["job.yaml", "job.test.yaml"];
    if topic.is_none() {
        names.push("payments.jsonl");
    }
    for name in names {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok() {
            return Err(Error::invalid(format!(
                "{} is there already. Name a new folder: `tine init FOLDER`",
                path.display()
            )));
        }
    }
    Ok(())
}

/// A name that has no ledger yet. A job with the name of an earlier one would go on from that one's ledger.
fn free_job_name(admin: &Admin, topic: &str) -> Result<String> {
    let taken = admin.topic_names()?;
    let stem = format!("{}-totals", &topic[..topic.len().min(180)]);
    let mut name = stem.clone();
    let mut number = 1;
    while taken.contains(&KafkaLedger::topic_of(&name)) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    Ok(name)
}

/// What the user should know of the draft.
fn advice(starter: &Starter<'_>) -> Vec<String> {
    let spout = starter.spout;
    let mut lines = Vec::new();
    if spout.bad_records > 0 {
        lines.push(format!("{} of those can't be read so. Such records go to bad.jsonl.", spout.bad_records));
    }
    if !spout.other_messages.is_empty() {
        let others = spout.other_messages.join(", ");
        lines.push(format!("The topic also has {others}. To read those too, remove `message` from the format."));
    }
    for kind in &starter.kinds {
        let values = Vec::from_iter(kind.few_values.iter().map(excerpt)).join(", ");
        lines.push(format!(
            "`{}` seems to tell kinds of record apart ({values}), so each has its own total. Filter out those that should not count.",
            kind.name
        ));
    }
    if let Some(amount) = starter.amount.filter(|amount| amount.ty == Type::Int) {
        lines.push(format!("`{}` has only whole numbers. If they are cents, so is the total.", amount.name));
    }
    if spout.lacks_schema {
        lines.push(
            "The events have no schema, so decimals look like texts, and dates and times like numbers. Give those their \
             types, as docs/cdc.md says."
                .to_owned(),
        );
    }
    if spout.envelope == Some("debezium") && starter.primary_key.is_empty() {
        lines.push(
            "The events have no keys, so each change counts as a new row. Give the spout its `primary_key`.".to_owned(),
        );
    }
    lines
}

fn write_project(
    Arguments { folder, topic, .. }: &Arguments,
    starter: &Starter<'_>,
    registry: &Registry,
) -> Result<()> {
    let schema = |section| format!("{:#}\n", json_schema(section, registry));
    let mut files = vec![
        ("job.yaml", starter.topology()),
        ("job.test.yaml", starter.test()),
        (SCHEMA_FILE, schema(&TOPOLOGY)),
        (TEST_SCHEMA_FILE, schema(&TESTS)),
    ];
    if topic.is_none() {
        files.push(("payments.jsonl", PAYMENTS.to_owned()));
    }
    if !folder.join(".gitignore").exists() {
        files.push((".gitignore", "tine-data/\n".to_owned()));
    }
    for (name, content) in files {
        let path = folder.join(name);
        write_with_folders(&path, &content).map_err(|cause| Error::io("write", &path, cause))?;
    }
    Ok(())
}

fn write_with_folders(path: &Path, content: &str) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::write(path, content)
}

/// What the job does, such as "counts records by `merchant`".
fn describe(starter: &Starter<'_>) -> String {
    let counts =
        if starter.primary_key.is_empty() { "counts records" } else { "keeps a table, and in a view counts its rows" };
    let what = match starter.amount {
        Some(amount) => format!("{counts} and adds up `{}`", amount.name),
        None => counts.to_owned(),
    };
    let by = Vec::from_iter(starter.keys.iter().map(|key| format!(" by `{}`", key.name))).join(" and");
    format!("{what}{by}")
}

/// The commands that test and run the new project.
fn next_steps(Arguments { folder, topic, .. }: &Arguments, settings: &Settings) -> Vec<String> {
    let mut lines = vec!["Next:".to_owned()];
    if folder.as_os_str() != "." {
        lines.push(format!("  cd {}", folder.display()));
    }
    let flags = match topic {
        None => " --stay".to_owned(),
        Some(_) if settings.brokers == Settings::default().brokers => String::new(),
        Some(_) => format!(" --brokers {}", settings.brokers),
    };
    lines.push("  tine test".to_owned());
    lines.push(format!("  tine run job.yaml{flags}"));
    lines
}
