//! Imports point one way: down the layers between top-level modules, and never in a circle within a folder.
//!
//! An import is a `use` or an inline path, outside test code. A name that is reached through a `mod.rs` counts as an
//! import of the file that defines it, and a `mod.rs` that uses a name itself counts like any other file.

mod modules;
mod source;
mod tokens;

use modules::{Import, Modules};
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::Path,
};

/// The top-level modules, top first. A module may import only those of later rows, and none of its own row.
const LAYERS: &[&[&str]] = &[
    &["cli", "bench"],
    &["testkit"],
    &["server"],
    &["replay"],
    &["admin", "cluster"],
    &["engine"],
    &["plan", "spec", "builtin"],
    &["operator"],
    &["topology", "sql"],
    &["logical"],
    &["runtime"],
    &["aggregate", "expr", "spout", "sink", "ledger"],
    &["external"],
    &["state", "format", "kafka"],
    &["data"],
    &["base"],
];

const LAYER_CURE: &str = "A module may import only from the layers below its own. Move what both modules need into the \
                          lower one or below it, or have the upper one pass it in. LAYERS in integration-tests/layers.rs \
                          has the order.";

const CIRCLE_CURE: &str = "The files and subfolders of a folder may not import each other in a circle. Move what they \
                           share into a file that imports none of them. Where a mod.rs is on the circle, move its items \
                           into files of their own.";

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// A line for each module that is in no layer, and for each file and module that it must not import but does.
fn layer_violations(modules: &Modules) -> Vec<String> {
    let mut violations = Vec::new();
    for module in modules.top_level() {
        if layer_of(module).is_none() {
            violations.push(format!("src/lib.rs declares `{module}`, which is in no layer: add it to LAYERS"));
        }
    }
    let mut reported = BTreeSet::new();
    for Import { file, written, from, to } in &modules.imports() {
        let Some(from) = from.first() else { continue };
        let Some(to) = to.first() else { continue };
        let Some(from_layer) = layer_of(from) else { continue };
        let Some(to_layer) = layer_of(to) else { continue };
        if from == to || to_layer > from_layer {
            continue;
        }
        let relation = if to_layer == from_layer { "in the same layer as" } else { "above" };
        if reported.insert((file, to)) {
            violations.push(format!("{file} imports `{written}`, but `{to}` is {relation} `{from}`"));
        }
    }
    violations
}

/// The imports among the members of one folder, which are its files, its subfolders and its `mod.rs`.
#[derive(Default)]
struct Folder<'a> {
    /// For each member, the members that it imports, each with the first import that does so.
    imports: BTreeMap<&'a str, BTreeMap<&'a str, &'a Import>>,
}

impl<'a> Folder<'a> {
    /// The shortest chain of imports from one member to another, with both ends.
    fn chain(&self, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
        let mut seen = BTreeSet::from([from]);
        let mut chains = VecDeque::from([vec![from]]);
        while let Some(chain) = chains.pop_front() {
            let last = chain[chain.len() - 1];
            if last == to {
                return Some(chain);
            }
            let Some(imported) = self.imports.get(last) else { continue };
            for &next in imported.keys() {
                if seen.insert(next) {
                    chains.push_back([chain.as_slice(), &[next]].concat());
                }
            }
        }
        None
    }
}

/// Files each import under the innermost folder that holds both of its ends.
fn folders(imports: &[Import]) -> BTreeMap<&[String], Folder<'_>> {
    let mut folders = BTreeMap::<_, Folder<'_>>::new();
    for import in imports {
        let depth = import.from.iter().zip(&import.to).take_while(|(from, to)| from == to).count();
        let from = import.from.get(depth).map_or("mod.rs", String::as_str);
        let to = import.to.get(depth).map_or("mod.rs", String::as_str);
        let folder = folders.entry(&import.from[..depth]).or_default();
        folder.imports.entry(from).or_default().entry(to).or_insert(import);
    }
    folders
}

/// A line for each pair of a folder's members whose import lies on a circle.
fn circles(modules: &Modules) -> Vec<String> {
    let imports = modules.imports();
    let mut circles = Vec::new();
    for folder in folders(&imports).values() {
        for (from, imported) in &folder.imports {
            for (to, Import { file, written, .. }) in imported {
                if let Some(way_back) = folder.chain(to, from) {
                    circles.push(format!("{file} imports `{written}`: {from} -> {}", way_back.join(" -> ")));
                }
            }
        }
    }
    circles
}

fn library() -> Modules {
    Modules::load(|file| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).ok())
}

#[test]
fn imports_point_down_the_layers() {
    let library = library();
    assert!(!library.imports().is_empty(), "the checker found no imports");
    let violations = layer_violations(&library);
    assert!(violations.is_empty(), "\n{}\n\n{LAYER_CURE}", violations.join("\n"));
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    let circles = circles(&library());
    assert!(circles.is_empty(), "\n{}\n\n{CIRCLE_CURE}", circles.join("\n"));
}

/// A made-up crate, from each file's name and text.
fn crate_of(files: &[(&str, &str)]) -> Modules {
    let files = BTreeMap::from_iter(files.iter().copied());
    Modules::load(|file| files.get(file).map(|text| text.to_string()))
}

#[test]
fn the_checker_finds_imports_that_point_up_or_sideways() {
    let modules = crate_of(&[
        ("src/lib.rs", "mod base; mod data; mod engine; mod kafka; mod state; mod stray; pub use engine::Engine;"),
        ("src/engine.rs", "use crate::{base::Error, data::Row}; pub(crate) use crate::base::Name; pub struct Engine;"),
        ("src/kafka.rs", "use crate::engine::Name;"),
        ("src/state.rs", "fn open() { assert!(super::kafka::is_up()); }"),
        ("src/data.rs", "use crate::{Engine as Runner, base::{self, Error}};"),
        ("src/base.rs", "pub struct Error; pub struct Name;"),
    ]);
    let expected = [
        "src/lib.rs declares `stray`, which is in no layer: add it to LAYERS",
        "src/data.rs imports `crate::Engine`, but `engine` is above `data`",
        "src/kafka.rs imports `crate::engine::Name`, but `engine` is above `kafka`",
        "src/state.rs imports `super::kafka::is_up`, but `kafka` is in the same layer as `state`",
    ];
    assert_eq!(layer_violations(&modules), expected);
}

/// The circles of a folder with a `mod.rs`, a file `a` and a subfolder `b`. The `mod.rs` re-exports `A` and `B`.
fn circles_of(in_mod: &str, in_a: &str, in_b: &str) -> Vec<String> {
    circles(&crate_of(&[
        ("src/lib.rs", "mod data;"),
        ("src/data/mod.rs", &format!("mod a; mod b; pub use a::*; pub(crate) use b::B; {in_mod}")),
        ("src/data/a.rs", &format!("pub struct A; {in_a}")),
        ("src/data/b/mod.rs", "mod inner; #[cfg(test)] mod tests; pub use inner::B;"),
        ("src/data/b/inner.rs", &format!("pub struct B; {in_b}")),
        ("src/data/b/tests.rs", "use crate::data::A;"),
    ]))
}

#[test]
fn the_checker_finds_a_circle_through_reexports() {
    let expected = [
        "src/data/a.rs imports `super::B`: a -> b -> a",
        "src/data/b/inner.rs imports `crate::data::A::new`: b -> a -> b",
    ];
    assert_eq!(circles_of("", "use super::B;", "fn f() { crate::data::A::new(); }"), expected);
    assert!(circles_of("", "use super::B;", "").is_empty());
}

#[test]
fn the_checker_counts_a_mod_rs_only_for_what_it_uses() {
    let in_b = "use crate::data::Shared;";
    assert!(circles_of("struct Shared;", "", in_b).is_empty());
    let expected = [
        "src/data/b/inner.rs imports `crate::data::Shared`: b -> mod.rs -> b",
        "src/data/mod.rs imports `B`: mod.rs -> b -> mod.rs",
    ];
    assert_eq!(circles_of("struct Shared(B);", "", in_b), expected);
    assert_eq!(circles_of("struct Shared; fn f() { b::run(); }", "", in_b).len(), 2);
}

#[test]
fn the_checker_skips_tests_comments_and_strings_but_not_what_follows_them() {
    let skipped = r##"
        /// See [`crate::data::A`].
        const TEXTS: (char, &str, &str) = ('"', "\" crate::data::A", r#"" crate::data::A"#);
        #[cfg(test)]
        use crate::data::{A, a};
        pub(in crate::data) struct Fields<'a> { #[cfg(test)] pair: Pair<u8, crate::data::A>, text: &'a str }
        #[cfg(test)]
        mod tests { use crate::data::A; }
    "##;
    assert!(circles_of("", "use super::B;", skipped).is_empty());
    assert_eq!(circles_of("", "use super::B;", &format!("{skipped} use crate::data::A;")).len(), 2);
}
