//! `tine test`.

use super::printer::Printer;
use crate::{
    base::{Error, Result},
    testkit::Suite,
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
}

pub(super) fn execute(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let mut suites = Vec::new();
    for path in &arguments.paths {
        for file in files(path)? {
            suites.push((Suite::load(&file, registry)?, file));
        }
    }
    let (mut printer, mut passed, mut failed) = (Printer::new(), 0, 0);
    for (suite, file) in &suites {
        for case in
            suite.cases.iter().filter(|case| arguments.case.as_ref().is_none_or(|text| case.name.contains(text)))
        {
            let failure = suite.run(case)?;
            *if failure.is_some() { &mut failed } else { &mut passed } += 1;
            let (verdict, report) = failure.map_or(("ok  ", String::new()), |report| ("FAIL", format!("\n{report}\n")));
            // The status must tell of every case, even if no one reads on.
            printer
                .line(format!("{verdict} {}: {}{report}", file.display(), case.name))
                .and_then(|()| printer.flush())
                .ok();
        }
    }
    match (passed, failed) {
        (0, 0) => Err(Error::invalid("no case has the text of --case in its name")),
        (_, 0) => super::printer::print_lines([format!("{passed} passed")]),
        _ => Err(Error::failed(format!("{failed} failed, and {passed} passed"))),
    }
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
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

/// It leaves out hidden folders, and links to folders, which could lead in a circle.
fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir().map_err(|cause| Error::io("read", folder, cause))?.flatten() {
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !name.starts_with('.') {
            search(&path, found)?;
        } else if name.ends_with(".test.yaml") || name.ends_with(".test.yml") {
            found.push(path.strip_prefix(".").unwrap_or(&path).to_owned());
        }
    }
    Ok(())
}
