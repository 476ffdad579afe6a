//! `tine test`: finds test files, runs their cases on the test kit, and prints a line for each.
//!
//! Every file is loaded before any case runs, so a mistake in one is reported at once.

use super::printer::{Printer, print_lines};
use crate::{
    base::{Error, Result, Warning},
    logical::DoubtKind,
    testkit::{Outcome, Suite},
    topology::Registry,
};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Test files, or folders to search for *.test.yaml
    #[arg(default_value = ".")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose name has this text
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// Fail a case that ends otherwise when its records fall into other batches
    #[arg(long)]
    strict: bool,
}

pub(super) fn execute(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let mut suites = Vec::new();
    for path in &arguments.paths {
        for file in test_files(path)? {
            suites.push((Suite::load(&file, registry)?, file));
        }
    }
    let wanted = arguments.case.as_deref().unwrap_or_default();
    let mut printer = Printer::new();
    let mut passed = 0;
    let mut failed = 0;
    for (suite, file) in &suites {
        for case in suite.cases.iter().filter(|case| case.name.contains(wanted)) {
            let line = match suite.run(case)? {
                Outcome::Passed { differences } if arguments.strict && !differences.is_empty() => {
                    failed += 1;
                    format!(
                        "FAIL {}: {}\n{}\n",
                        file.display(),
                        case.name,
                        per_batch_warning(file, &case.name, &differences)
                    )
                }
                Outcome::Passed { differences } => {
                    if !differences.is_empty() {
                        eprintln!("{}", per_batch_warning(file, &case.name, &differences));
                    }
                    passed += 1;
                    format!("ok   {}: {}", file.display(), case.name)
                }
                Outcome::Failed { report } => {
                    failed += 1;
                    format!("FAIL {}: {}\n{report}\n", file.display(), case.name)
                }
            };
            // The exit status must cover every case, so the run goes on even if no one reads its output.
            if printer.line(line).is_ok() {
                printer.flush().ok();
            }
        }
    }
    if failed > 0 {
        return Err(Error::failed(format!("{failed} failed, and {passed} passed")));
    }
    if passed == 0 {
        return Err(Error::invalid("no case has the text of --case in its name"));
    }
    print_lines([format!("{passed} passed")])
}

fn per_batch_warning(file: &Path, case: &str, differences: &[String]) -> Warning {
    let message = format!(
        "{}: {case}: its result depends on where batches end: {}. `tine validate` may name the step",
        file.display(),
        differences.join("; ")
    );
    Warning { name: DoubtKind::PerBatch.name(), message }
}

/// The test files that one argument stands for, sorted by path.
fn test_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    search(path, &mut found)?;
    found.sort();
    if found.is_empty() {
        return Err(Error::invalid(format!(
            "there is no *.test.yaml file under {}. `tine init` writes an example",
            path.display()
        )));
    }
    Ok(found)
}

/// Adds the test files under a folder. Hidden folders are skipped, and so are links to folders, which could loop.
fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir().map_err(|cause| Error::io("read", folder, cause))?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !name.starts_with('.') {
            search(&path, found)?;
        } else if name.ends_with(".test.yaml") || name.ends_with(".test.yml") {
            found.push(path.strip_prefix(".").unwrap_or(&path).to_owned());
        }
    }
    Ok(())
}
