//! What one file declares, imports and mentions outside its tests.

use super::tokens::{Token, tokenize};
use std::collections::BTreeSet;

/// A path as it is written, such as `["super", "chain", "Chain"]`.
pub type Path = Vec<String>;

/// One leaf of a `use` declaration.
pub struct Use {
    /// The name that it brings into scope, or `None` for a glob, whose path ends before the `*`.
    pub name: Option<String>,
    pub path: Path,
    pub is_reexport: bool,
}

#[derive(Default)]
pub struct Source {
    /// The modules that it declares with `mod name;`.
    pub children: Vec<String>,
    /// The names of its top-level items.
    pub items: BTreeSet<String>,
    pub uses: Vec<Use>,
    /// The paths outside its `use` declarations. A lone name is a path too.
    pub mentions: BTreeSet<Path>,
}

const ITEM_KEYWORDS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

impl Source {
    pub fn parse(text: &str) -> Self {
        let tokens = tokenize(text);
        let mut source = Self::default();
        for pair in tokens.windows(2) {
            if let [Token::Word(keyword), Token::Word(name)] = pair
                && ITEM_KEYWORDS.contains(&keyword.as_str())
            {
                source.items.insert(name.clone());
            }
        }
        source.read(&tokens);
        source
    }

    /// The `use` that brings `name` into scope.
    pub fn use_of(&self, name: &str) -> Option<&Use> {
        self.uses.iter().find(|leaf| leaf.name.as_deref() == Some(name))
    }

    fn read(&mut self, mut tokens: &[Token]) {
        while !tokens.is_empty() {
            let (is_public, unmarked) = strip_visibility(tokens);
            tokens = match unmarked {
                [keyword, Token::Word(name), end, rest @ ..] if keyword.is("mod") && end.is(";") => {
                    self.children.push(name.clone());
                    rest
                }
                // `use<..>` is a bound, not a declaration.
                [keyword, rest @ ..] if keyword.is("use") && !rest[0].is("<") => {
                    let end = rest.iter().position(|token| token.is(";")).unwrap();
                    self.read_use(Path::new(), &rest[..end], is_public);
                    &rest[end..]
                }
                // The second dot of a range is followed by a path, and a lone dot by a field or a method.
                [first, second, rest @ ..] if first.is(".") && second.is(".") => rest,
                [before, Token::Word(_), rest @ ..] if before.is(".") || before.is("::") || before.is("fn") => rest,
                [Token::Word(first), rest @ ..] => self.read_mention(first, rest),
                [Token::Group(_, inner), rest @ ..] => {
                    self.read(inner);
                    rest
                }
                [Token::Symbol(_), rest @ ..] => rest,
                [] => &[],
            };
        }
    }

    /// Records the path that starts with `first`, and gives the tokens after it.
    fn read_mention<'a>(&mut self, first: &str, mut tokens: &'a [Token]) -> &'a [Token] {
        let mut path = vec![first.to_owned()];
        while let [separator, Token::Word(segment), rest @ ..] = tokens
            && separator.is("::")
        {
            path.push(segment.clone());
            tokens = rest;
        }
        self.mentions.insert(path);
        tokens
    }

    /// Records each leaf of `tree`, which is the part of a `use` declaration that follows `path`.
    fn read_use(&mut self, mut path: Path, tree: &[Token], is_reexport: bool) {
        match tree {
            [] => self.uses.push(Use { name: path.last().cloned(), path, is_reexport }),
            [star] if star.is("*") => self.uses.push(Use { name: None, path, is_reexport }),
            [keyword, Token::Word(alias)] if keyword.is("as") => {
                self.uses.push(Use { name: Some(alias.clone()), path, is_reexport });
            }
            [Token::Group(_, branches), ..] => {
                for branch in branches.split(|token| token.is(",")).filter(|branch| !branch.is_empty()) {
                    self.read_use(path.clone(), branch, is_reexport);
                }
            }
            [Token::Word(segment), rest @ ..] => {
                if segment != "self" || path.is_empty() {
                    path.push(segment.clone());
                }
                self.read_use(path, rest, is_reexport);
            }
            [Token::Symbol(_), rest @ ..] => self.read_use(path, rest, is_reexport),
        }
    }
}

/// Says whether `tokens` start with `pub` or `pub(..)`, and gives what follows. The path of `pub(in ..)` is no import.
fn strip_visibility(tokens: &[Token]) -> (bool, &[Token]) {
    let is_scope = |scope: &[Token]| ["crate", "super", "in"].iter().any(|word| scope[0].is(word));
    match tokens {
        [keyword, Token::Group('(', scope), rest @ ..] if keyword.is("pub") && is_scope(scope) => (true, rest),
        [keyword, rest @ ..] if keyword.is("pub") => (true, rest),
        _ => (false, tokens),
    }
}
