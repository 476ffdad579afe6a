//! A crate's modules, and which of them each import leads to.
//!
//! Every module is taken to be a file. One that is written inline counts as part of the file around it.

use super::source::{Path, Source, Use};
use std::collections::BTreeMap;

/// A module's path from the crate's root, such as `["engine", "batch"]`.
pub type ModulePath = Vec<String>;

/// One module's use of a name that another module defines.
pub struct Import {
    /// The importing file, such as `src/engine/batch/mod.rs`.
    pub file: String,
    /// The path as that file writes it.
    pub written: String,
    pub from: ModulePath,
    pub to: ModulePath,
}

struct Module {
    file: String,
    source: Source,
}

pub struct Modules {
    by_path: BTreeMap<ModulePath, Module>,
}

impl Modules {
    /// Follows the `mod` lines from `src/lib.rs`, and so never reaches a module of tests. `read` gives a file's text.
    pub fn load(read: impl Fn(&str) -> Option<String>) -> Self {
        let mut modules = BTreeMap::new();
        let mut unread = vec![(ModulePath::new(), "src/lib.rs".to_owned())];
        while let Some((path, file)) = unread.pop() {
            let Some(text) = read(&file) else { continue };
            let source = Source::parse(&text);
            for name in &source.children {
                let child = joined(&path, name);
                let stem = child.join("/");
                unread.push((child.clone(), format!("src/{stem}.rs")));
                unread.push((child, format!("src/{stem}/mod.rs")));
            }
            modules.insert(path, Module { file, source });
        }
        Self { by_path: modules }
    }

    /// The names of the modules that `src/lib.rs` declares.
    pub fn top_level(&self) -> &[String] {
        &self.source(&[]).children
    }

    pub fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (from, module) in &self.by_path {
            for path in self.paths_used_by(from) {
                let to = self.resolve(from, &path);
                if to != *from {
                    imports.push(Import {
                        file: module.file.clone(),
                        written: path.join("::"),
                        from: from.clone(),
                        to,
                    });
                }
            }
        }
        imports
    }

    fn source(&self, module: &[String]) -> &Source {
        &self.by_path[module].source
    }

    /// Every path that `module` depends on. A folder does not depend on its own files merely by re-exporting them.
    fn paths_used_by(&self, module: &[String]) -> Vec<Path> {
        let source = self.source(module);
        let mut paths = Vec::new();
        for leaf in &source.uses {
            let is_reexport_of_child = leaf.is_reexport && self.resolve(module, &leaf.path).starts_with(module);
            if !is_reexport_of_child {
                paths.push(leaf.path.clone());
            }
        }
        for mention in &source.mentions {
            // A lone name can be a variable that is called like a child module.
            let is_variable = mention.len() == 1 && source.use_of(&mention[0]).is_none();
            if let Some(glob) = self.glob_with(module, &mention[0]) {
                paths.push([glob.as_slice(), mention].concat());
            } else if !is_variable {
                paths.push(mention.clone());
            }
        }
        paths
    }

    /// The module that defines what `path` names inside `module`. A name of another crate stays in `module`.
    fn resolve(&self, module: &[String], path: &[String]) -> ModulePath {
        let Some((name, rest)) = path.split_first() else { return module.to_vec() };
        match name.as_str() {
            "crate" => return self.resolve_from_outside(&[], rest),
            "super" => return self.resolve_from_outside(&module[..module.len() - 1], rest),
            "self" => return self.resolve(module, rest),
            _ => {}
        }
        let child = joined(module, name);
        let is_child = self.by_path.contains_key(&child);
        let leaf = self.source(module).use_of(name);
        // A module and a function may share a name, as after `use fold::fold`. Only the module can have a path go on.
        if is_child && (leaf.is_none() || !rest.is_empty()) {
            return self.resolve_from_outside(&child, rest);
        }
        let Some(leaf) = leaf else { return module.to_vec() };
        // `use glob::glob` leads to another crate, and `pub(crate) use some_macro` to this file.
        let leads_to_itself = leaf.path[0] == *name && (!is_child || leaf.path.len() == 1);
        if leads_to_itself {
            return module.to_vec();
        }
        self.resolve(module, &[leaf.path.as_slice(), rest].concat())
    }

    /// Resolves the rest of a path that has led into `module`.
    ///
    /// A re-export is followed to the file that defines the name. Where that file lies outside `module`, the import is
    /// one of `module` itself, so that no re-export hides a step up the layers.
    fn resolve_from_outside(&self, module: &[String], path: &[String]) -> ModulePath {
        let Some(name) = path.first() else { return module.to_vec() };
        if name == "super" {
            return self.resolve(module, path);
        }
        let found = match self.glob_with(module, name) {
            Some(glob) => self.resolve(module, &[glob.as_slice(), path].concat()),
            None => self.resolve(module, path),
        };
        if found.starts_with(module) { found } else { module.to_vec() }
    }

    /// The path of the glob import that brings `name` into `module`, if one does.
    fn glob_with(&self, module: &[String], name: &str) -> Option<&Path> {
        let source = self.source(module);
        let is_own = source.items.contains(name) || source.children.iter().any(|child| child == name);
        if is_own || source.use_of(name).is_some() {
            return None;
        }
        let mut globs = source.uses.iter().filter(|leaf| leaf.name.is_none()).map(|leaf| &leaf.path);
        globs.find(|glob| self.offers(&self.resolve(module, glob), name, module))
    }

    /// Whether `module` has a `name` for `importer`. Only the modules inside it see what it imports privately.
    fn offers(&self, module: &[String], name: &str, importer: &[String]) -> bool {
        let source = self.source(module);
        let is_visible = |leaf: &Use| leaf.is_reexport || importer.starts_with(module);
        source.items.contains(name) || source.use_of(name).is_some_and(is_visible)
    }
}

fn joined(module: &[String], name: &str) -> ModulePath {
    let mut path = module.to_vec();
    path.push(name.to_owned());
    path
}
