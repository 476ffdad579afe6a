//! Small tools for any test: waiting, other programs, snapshots and JSON.

use super::kafka::{self, eventually};
use std::{
    fmt::Debug,
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
    time::Instant,
};

/// Waits for a value that must come, and shows the last one if it never does.
#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(what: &str, mut probe: impl FnMut() -> T, expected: U) {
    let began = Instant::now();
    eventually(what, || {
        let found = probe();
        assert!(found == expected || began.elapsed() < kafka::TIMEOUT, "{what} is {found:?}, not {expected:?}");
        (found == expected).then_some(())
    });
}

/// Runs a program to its end, and gives what it printed.
#[track_caller]
pub fn output_of(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        piped.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}. `make test` installs what tests need"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A file of the repository.
pub fn repository_path(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// What `scripts/test-tools` prints: the folder of Debezium's and Kafka's jars, or for `python` that program.
pub fn test_tool(name: &str) -> String {
    let printed = output_of(Command::new(repository_path("scripts/test-tools")).arg(name), b"");
    String::from_utf8(printed).unwrap().trim().to_owned()
}

/// Runs a program of one file beside this one, with those jars.
pub fn java(file: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", test_tool("jars"))]);
    java.arg(repository_path(&format!("integration-tests/support/{file}")));
    java
}

/// Writes `<name>.crt` and `<name>.key`: a certificate for 127.0.0.1 that signs itself.
pub fn certify(folder: &Path, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
    );
    output_of(Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder), b"");
}

/// Compares text with a file of the repository, or under UPDATE=1 writes it there.
#[track_caller]
pub fn assert_snapshot(path: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let kept = std::fs::read_to_string(path).unwrap();
    for (now, kept) in text.lines().chain(["(end)"]).zip(kept.lines().chain(["(end)"])) {
        assert_eq!(now, kept, "If the change is meant, run `make docs`");
    }
}

/// Parses JSON that must be valid.
pub fn json(text: impl AsRef<[u8]>) -> serde_json::Value {
    serde_json::from_slice(text.as_ref())
        .unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(text.as_ref())))
}

/// JSON lines with only their values left: a comma between values and a space between rows, as in `1,a 2,b`.
pub fn values_only(lines: &str) -> String {
    let noise = regex::Regex::new(r#""\w+":|["{}]"#).unwrap();
    noise.replace_all(lines.trim(), "").replace('\n', " ")
}

/// A child process that does not outlive its test.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            self.0.wait().ok();
        }
    }
}
