//! Splits Rust source into tokens, and drops its comments and its test code.
//!
//! Tokens serve better than a syntax tree here, since the arguments of macros have paths in them too.

use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A name, a keyword or a number.
    Word(String),
    /// `::`, or one character of punctuation.
    Symbol(String),
    /// An opening bracket and the tokens up to its partner, or a quote and the constants that its string captures.
    Group(char, Vec<Token>),
}

impl Token {
    /// Whether this is the word or symbol `text`.
    pub fn is(&self, text: &str) -> bool {
        match self {
            Self::Word(own) | Self::Symbol(own) => own == text,
            Self::Group(..) => false,
        }
    }
}

static LEXEME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r####"(?sx)
          //[^\n]* | /\*.*?\*/                                              # a comment
        | b?r\#\#".*?"\#\# | b?r\#".*?"\# | b?r".*?" | "(?:\\.|[^"\\])*"    # a string
        | '(?:\\.[^']*|[^'\\])'                                             # a character
        | [0-9A-Za-z_]+                                                     # a word
        | :: | \S"####;
    Regex::new(pattern).unwrap()
});

/// A name that a format string captures, as in `"{LIMIT}"`.
static CAPTURED_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([A-Z][A-Z0-9_]*)[}:]").unwrap());

/// The tokens of a file, without whatever `#[cfg(test)]` stands on.
pub fn tokenize(source: &str) -> Vec<Token> {
    read_group(&mut LEXEME.find_iter(source))
}

/// Reads up to a closing bracket or the end of the file.
fn read_group(lexemes: &mut regex::Matches<'_, '_>) -> Vec<Token> {
    let mut tokens = Vec::new();
    while let Some(lexeme) = lexemes.next() {
        match lexeme.as_str() {
            text if text.starts_with("//") || text.starts_with("/*") => {}
            text if text.starts_with('\'') => {}
            text if text.contains('"') => {
                let names = CAPTURED_NAME.captures_iter(text).map(|name| Token::Word(name[1].to_owned()));
                tokens.push(Token::Group('"', names.collect()));
            }
            text if text.starts_with(|first: char| first.is_alphanumeric() || first == '_') => {
                tokens.push(Token::Word(text.to_owned()));
            }
            "(" => tokens.push(Token::Group('(', read_group(lexemes))),
            "[" => tokens.push(Token::Group('[', read_group(lexemes))),
            "{" => tokens.push(Token::Group('{', read_group(lexemes))),
            ")" | "]" | "}" => break,
            text => tokens.push(Token::Symbol(text.to_owned())),
        }
    }
    without_test_code(&tokens)
}

fn without_test_code(mut tokens: &[Token]) -> Vec<Token> {
    let cfg_test = [Token::Word("cfg".to_owned()), Token::Group('(', vec![Token::Word("test".to_owned())])];
    let mut kept = Vec::new();
    loop {
        match tokens {
            [] => return kept,
            [hash, Token::Group('[', attribute), rest @ ..] if hash.is("#") && *attribute == cfg_test => {
                tokens = after_item(rest);
            }
            [token, rest @ ..] => {
                kept.push(token.clone());
                tokens = rest;
            }
        }
    }
}

/// What follows the first item, statement, field or variant of `tokens`.
fn after_item(tokens: &[Token]) -> &[Token] {
    // A comma ends a field or a variant, but not between the angle brackets of a type, nor in a `where` clause.
    let mut open_angles = 0_usize;
    let mut is_in_where_clause = false;
    for (index, token) in tokens.iter().enumerate() {
        if token.is("<") {
            open_angles += 1;
        } else if token.is(">") {
            open_angles = open_angles.saturating_sub(1);
        } else if token.is("where") {
            is_in_where_clause = true;
        }
        let ends_field = token.is(",") && open_angles == 0 && !is_in_where_clause;
        if ends_field || token.is(";") || matches!(token, Token::Group('{', _)) {
            return &tokens[index + 1..];
        }
    }
    &[]
}
