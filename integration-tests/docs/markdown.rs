//! Reads the pages of the repository, and finds their fenced code blocks.

use std::path::Path;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A fenced code block.
pub struct Block {
    /// The prose between the previous block and this one.
    pub text_before: String,
    pub language: String,
    pub content: String,
}

/// The text of a file, by its path from the root of the repository.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// Every fenced block of a page, in order.
pub fn blocks(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut rest = page;
    while let Some((text_before, opened)) = rest.split_once("```") {
        let (inside, after) = opened.split_once("```").expect("a code block is never closed");
        let (language, content) = inside.split_once('\n').unwrap();
        blocks.push(Block {
            text_before: text_before.to_owned(),
            language: language.to_owned(),
            content: content.to_owned(),
        });
        rest = after;
    }
    blocks
}

/// The content of each block in one language, in order.
pub fn blocks_in(page: &str, language: &str) -> Vec<String> {
    blocks(page).into_iter().filter(|block| block.language == language).map(|block| block.content).collect()
}
