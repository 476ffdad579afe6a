//! Formats, with bytes that their own makers' libraries wrote and read.

mod avro;
mod confluent;
mod connect;
mod debezium;
mod mariadb;
mod protobuf;
mod records;
mod variety;

use crate::support::{Project, json, kafka};

/// A job that copies a topic to stdout, or to `<name>-out`, and sets bad records aside.
struct Copying {
    name: String,
    project: Project,
}

impl Copying {
    fn new(format: &str, fields: &str, to: &str) -> Self {
        let name = kafka::unique_topic("format", 1);
        kafka::create_topic(&format!("{name}-out"), 1);
        let aside = "on_error: {dead_letter: {file: {path: bad}}}";
        let topology = format!(
            "spouts:\n  input:\n    kafka: {{topics: [{name}]}}\n    format: {format}\n    fields: {fields}\n    {aside}\n\
             streams:\n  out:\n    from: input\n    {aside}\n    to: {to}"
        );
        Self { project: Project::on_kafka(&name, &topology), name }
    }

    fn send(&self, payloads: &[Vec<u8>]) {
        kafka::send_all(&self.name, 0, payloads);
    }

    #[track_caller]
    fn run(&self, payloads: &[Vec<u8>]) -> String {
        self.send(payloads);
        self.project.tine("run job.yaml --until-idle").succeeds()
    }

    fn written(&self) -> Vec<Vec<u8>> {
        kafka::read_committed(&format!("{}-out", self.name)).into_iter().map(|record| record.payload.unwrap()).collect()
    }

    #[track_caller]
    fn has_set_aside(&self, causes: &[&str]) {
        let errors: Vec<String> =
            self.project.read("bad").lines().map(|line| json(line)["error"].to_string()).collect();
        assert!(
            errors.len() == causes.len() && errors.iter().zip(causes).all(|(error, cause)| error.contains(cause)),
            "{errors:#?}"
        );
    }
}

/// A job from the file `in` to stdout, or to another sink.
fn from_file(format: &str, fields: &str, to: &str) -> Project {
    Project::new(&format!(
        "name: t\nspouts:\n  input:\n    file: {{path: in}}\n    format: {format}\n    fields: {fields}\nstreams:\n  out:\n    from: input\n    to: {to}"
    ))
}

const ALL_TYPES: &str =
    "{b: bool, n: int, f: float, s: string, y: bytes, day: date, ts: timestamp, d: 'decimal(20,2)', l: list<int>}";
const ALL_VALUES: &str = concat!(
    r#"{"b":true,"n":-9007199254740993,"f":0.1,"s":" é,\"\n","y":"AP8=","day":"1969-12-31","ts":"2025-03-01T10:00:05.250Z","d":-1.28,"l":[1,-2]}"#,
    "\n"
);

/// Writes every type to a file in two runs, and reads that back. Gives the file.
fn round_trip(format: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let writer = from_file("json", ALL_TYPES, &format!("{{file: {{path: out}}, format: {format}}}"));
    let reader = from_file(format, ALL_TYPES, "stdout");
    for copies in 1..=2 {
        for (name, content) in files {
            writer.write(name, content);
            reader.write(name, content);
        }
        writer.write("in", ALL_VALUES.repeat(copies));
        writer.tine("run job.yaml").succeeds();
        reader.write("in", std::fs::read(writer.path("out")).unwrap());
        assert_eq!(reader.tine("run job.yaml").succeeds(), ALL_VALUES, "{format}");
    }
    std::fs::read(writer.path("out")).unwrap()
}
