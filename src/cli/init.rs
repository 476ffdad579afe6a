//! `tine init`.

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
    spec::grammar::{TESTS, TOPOLOGY, json_schema},
    topology::Registry,
};
use std::{fs, path::PathBuf};

const SAMPLE: usize = 1000;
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

pub(super) fn execute(Arguments { folder, topic }: &Arguments, settings: &Settings, registry: &Registry) -> Result<()> {
    let own_files = ["job.yaml", "job.test.yaml"].into_iter().chain(topic.is_none().then_some("payments.jsonl"));
    if let Some(taken) = own_files.map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::invalid(format!(
            "{} is there already. Name a new folder: `tine init FOLDER`",
            taken.display()
        )));
    }
    let (name, source, records) = match topic {
        Some(topic) => {
            check_name("topic", topic, 249)?;
            let admin = Admin::new(&settings.cluster()?)?;
            let name = free_name(&admin, topic)?;
            let records = kafka::sample(&admin, &name, topic, SAMPLE)?;
            (name, format!("kafka: {{topics: [{}]}}", quoted(topic)), records)
        }
        None => (
            "payment-totals".to_owned(),
            "file: {path: payments.jsonl}".to_owned(),
            PAYMENTS.lines().map(Vec::from).collect(),
        ),
    };
    let proposal = fit(propose(&records), &records)?;
    let starter = Starter::new(&name, source, &proposal, records.len());

    let schema = |section| format!("{:#}\n", json_schema(section, registry));
    let mut files = vec![("job.yaml", starter.topology()), ("job.test.yaml", starter.test())];
    files.extend([(SCHEMA_FILE, schema(&TOPOLOGY)), (TEST_SCHEMA_FILE, schema(&TESTS))]);
    files.extend(topic.is_none().then(|| ("payments.jsonl", PAYMENTS.to_owned())));
    files.extend((!folder.join(".gitignore").exists()).then(|| (".gitignore", "tine-data/\n".to_owned())));
    for (name, content) in files {
        let path = folder.join(name);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        written.map_err(|cause| Error::io("write", &path, cause))?;
    }

    let what = starter
        .amount
        .map_or("counts records".to_owned(), |amount| format!("counts records and adds up `{}`", amount.name));
    let by = Vec::from_iter(starter.keys.iter().map(|key| format!(" by `{}`", key.name))).join(" and");
    let mut lines = vec![format!("Wrote job.yaml, which {what}{by}, and its test.")];
    lines.extend(
        topic.as_ref().map(|_| format!("Its fields and types are a guess from {} records: check them.", records.len())),
    );
    lines.extend(
        (starter.bad_records > 0)
            .then(|| format!("{} of those are not JSON objects. Such records go to bad.jsonl.", starter.bad_records)),
    );
    lines.push("Next:".to_owned());
    lines.extend((folder.as_os_str() != ".").then(|| format!("  cd {}", folder.display())));
    let flags = match topic {
        None => " --stay".to_owned(),
        Some(_) if settings.brokers == Settings::default().brokers => String::new(),
        Some(_) => format!(" --brokers {}", settings.brokers),
    };
    lines.extend(["  tine test".to_owned(), format!("  tine run job.yaml{flags}")]);
    print_lines(lines)
}

/// A job with the name of an earlier one would go on from that one's ledger.
fn free_name(admin: &Admin, topic: &str) -> Result<String> {
    let (taken, stem) = (admin.topic_names()?, format!("{}-totals", &topic[..topic.len().min(180)]));
    let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    Ok(names.find(|name| !taken.contains(&KafkaLedger::topic_of(name))).unwrap_or_default())
}

/// Records that are mostly not JSON are read as text, if they are that.
fn fit(mut proposal: Proposal, records: &[Vec<u8>]) -> Result<Proposal> {
    if 2 * proposal.objects >= records.len() && !proposal.fields.is_empty() {
        return Ok(proposal);
    }
    if records.iter().all(|record| std::str::from_utf8(record).is_ok_and(|text| !text.contains('\0'))) {
        proposal.fields.clear();
        return Ok(proposal);
    }
    let likely = if records.iter().any(|record| record.starts_with(&[0])) {
        "They seem to carry a schema registry's id. "
    } else {
        ""
    };
    Err(Error::failed(format!(
        "the topic's records are neither JSON nor text. {likely}Run `tine init` with no --topic, and give its spout `kafka`, \
         its fields, and a `format` such as {{avro: {{registry: URL}}}}"
    )))
}
