//! Imports point one way.

use regex::Regex;
use std::path::{Path, PathBuf};

/// A module may use only those of later layers.
const LAYERS: [&[&str]; 13] = [
    &["cli", "bench"],
    &["testkit"],
    &["server"],
    &["admin", "cluster"],
    &["engine"],
    &["plan", "spec"],
    &["topology", "builtin"],
    &["operator", "runtime"],
    &["aggregate", "expr", "spout", "sink", "ledger"],
    &["external"],
    &["state", "format", "kafka"],
    &["data"],
    &["base"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_test = |path: &PathBuf| path.file_stem().unwrap() == "tests";
    paths
        .filter(|path| !is_test(path))
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .collect()
}

/// The first name of each path that starts at `crate::`, outside comments and tests.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let (token, mut names) = (Regex::new(r"\w+|[{},;]").unwrap(), Vec::new());
    for (_, path) in code.match_indices("crate::").map(|(start, text)| code.split_at(start + text.len())) {
        let (mut depth, mut is_first) = (0, true);
        for token in token.find_iter(path).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first = depth == 1,
                name if std::mem::take(&mut is_first) => names.push(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn imports_point_one_way() {
    assert_eq!(imports("use crate::{a::{B, C}, d::E}; crate::f::g(h, i);"), ["a", "d", "f"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in sources(&root).into_iter().filter(|path| !path.ends_with("lib.rs") && !path.ends_with("main.rs")) {
        let layer = |module: &str| {
            LAYERS
                .iter()
                .position(|layer| layer.contains(&module))
                .unwrap_or_else(|| panic!("{path:?}: `{module}` is in no layer"))
        };
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let source = std::fs::read_to_string(&path).unwrap();
        assert!(!source.contains("super::super"), "{path:?} hides an import");
        for used in imports(&source) {
            // The runtime still names a few operators' types.
            let is_one_module = layer(module) == layer("runtime") && layer(&used) == layer("runtime");
            assert!(is_one_module || used == module || layer(&used) > layer(module), "{path:?} may not use {used}");
        }
    }
}
