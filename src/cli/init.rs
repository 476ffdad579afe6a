//! `tine init`: writes a starter project. It never overwrites a topology, its test or its input.

use super::{
    printer::print_lines,
    starter::{SCHEMA_FILE, Starter, TEST_SCHEMA_FILE, quoted},
};
use crate::{
    base::{Error, Result, check_name},
    format::{Proposal, propose},
    kafka::{self, Admin},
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
}

/// The input that a starter project is made for.
struct Sample {
    job_name: String,
    /// The spout's line of YAML that says where its records are.
    source: String,
    records: Vec<Vec<u8>>,
}

impl Sample {
    fn of_topic(topic: &str, settings: &Settings) -> Result<Self> {
        check_name("topic", topic, 249)?;
        let admin = Admin::new(&settings.cluster()?)?;
        let job_name = free_job_name(&admin, topic)?;
        let records = kafka::sample(&admin, &job_name, topic, SAMPLE_RECORDS)?;
        Ok(Self { job_name, source: format!("kafka: {{topics: [{}]}}", quoted(topic)), records })
    }

    fn of_payments() -> Self {
        Self {
            job_name: "payment-totals".to_owned(),
            source: "file: {path: payments.jsonl}".to_owned(),
            records: PAYMENTS.lines().map(Vec::from).collect(),
        }
    }
}

pub(super) fn execute(arguments: &Arguments, settings: &Settings, registry: &Registry) -> Result<()> {
    check_nothing_is_overwritten(arguments)?;
    let Sample { job_name, source, records } = match &arguments.topic {
        Some(topic) => Sample::of_topic(topic, settings)?,
        None => Sample::of_payments(),
    };
    let proposal = propose_json_or_text(&records)?;
    let starter = Starter::new(&job_name, source, &proposal, records.len());
    write_project(arguments, &starter, registry)?;

    let mut lines = vec![format!("Wrote job.yaml, which {}, and its test.", describe(&starter))];
    if arguments.topic.is_some() {
        lines.push(format!("Its fields and types are a guess from {} records: check them.", records.len()));
    }
    if starter.bad_records > 0 {
        lines.push(format!("{} of those are not JSON objects. Such records go to bad.jsonl.", starter.bad_records));
    }
    lines.extend(next_steps(arguments, settings));
    print_lines(lines)
}

fn check_nothing_is_overwritten(Arguments { folder, topic }: &Arguments) -> Result<()> {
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

/// Proposes fields if most records are JSON objects. For other text it proposes none, and the job reads lines.
fn propose_json_or_text(records: &[Vec<u8>]) -> Result<Proposal> {
    let mut proposal = propose(records);
    if 2 * proposal.objects >= records.len() && !proposal.fields.is_empty() {
        return Ok(proposal);
    }
    if records.iter().all(|record| std::str::from_utf8(record).is_ok_and(|text| !text.contains('\0'))) {
        proposal.fields.clear();
        return Ok(proposal);
    }
    // A schema registry's framing starts with a zero byte.
    let likely = if records.iter().any(|record| record.starts_with(&[0])) {
        "They seem to carry a schema registry's id. "
    } else {
        ""
    };
    Err(Error::failed(format!(
        "the topic's records are neither JSON nor text. {likely}Run `tine init` with no --topic, and give its spout \
         `kafka`, its fields, and a `format` such as {{avro: {{registry: URL}}}}"
    )))
}

fn write_project(Arguments { folder, topic }: &Arguments, starter: &Starter<'_>, registry: &Registry) -> Result<()> {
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
    let what = match starter.amount {
        Some(amount) => format!("counts records and adds up `{}`", amount.name),
        None => "counts records".to_owned(),
    };
    let by = Vec::from_iter(starter.keys.iter().map(|key| format!(" by `{}`", key.name))).join(" and");
    format!("{what}{by}")
}

/// The commands that test and run the new project.
fn next_steps(Arguments { folder, topic }: &Arguments, settings: &Settings) -> Vec<String> {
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
