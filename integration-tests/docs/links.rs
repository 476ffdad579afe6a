//! Every link between the pages leads to a file, and to a heading if it names one.

use super::markdown::ROOT;
use regex::Regex;
use std::{fs, path::Path};

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let title = heading.trim_start_matches(['#', ' ']);
    title.to_lowercase().replace(' ', "-").replace(['`', '\'', ','], "")
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    text.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

fn check_links(page: &Path) {
    // A link with a colon is a URL, and is not checked.
    let link_pattern = Regex::new(r"\]\((?<file>[^):#]*)(?:#(?<anchor>[^)]*))?\)").unwrap();
    let text = fs::read_to_string(page).unwrap();
    for link in link_pattern.captures_iter(&text) {
        let target = if link["file"].is_empty() { page.to_owned() } else { page.with_file_name(&link["file"]) };
        assert!(target.exists(), "{page:?}: {}", &link[0]);
        if let Some(anchor) = link.name("anchor") {
            assert!(has_heading(&target, anchor.as_str()), "{page:?}: {}", &link[0]);
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    for pattern in ["*.md", "docs/**/*.md", "migrations/*.md"] {
        for page in glob::glob(&format!("{ROOT}/{pattern}")).unwrap() {
            check_links(&page.unwrap());
        }
    }
}
