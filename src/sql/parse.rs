//! From a view's text to its syntax, and from a part of that back to its place in the text.

use crate::{
    base::{Error, Result, excerpt},
    expr::{MAX_OPERATORS, is_operator},
};
use datafusion_sql::sqlparser::{
    ast::{
        self, AccessExpr, Expr, FunctionArg, FunctionArgExpr, ObjectName, ObjectNamePart, Query, Spanned,
        UnaryOperator, Visit, Visitor,
    },
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer},
};
use itertools::Itertools;
use std::{fmt, ops::ControlFlow};

const STACK_BYTES: usize = 64 << 20;
const MAX_BYTES: usize = 64 << 10;
/// The most times that a query may say `SELECT` or `JOIN`. Planning recurses over both.
const MAX_CLAUSES: usize = 100;

/// The SQL of a view, or of a query.
pub(crate) struct ViewSql {
    text: String,
    pub(super) purpose: Purpose,
    pub(super) query: Query,
    /// The places of the literals that stand for parameters.
    pub(super) parameters: Vec<Span>,
}

/// What some SQL is for. It prints as the word that messages have for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It is kept up.
    View,
    /// It is answered once.
    Query,
}

impl Purpose {
    /// The cure for SQL that is too large.
    pub(super) fn how_to_shorten(self) -> &'static str {
        match self {
            Self::View => "Split it into several views",
            Self::Query => "Make a view of a part",
        }
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::View { "view" } else { "query" })
    }
}

/// A spout, a stream or a view that a query reads.
pub(crate) struct InputName {
    pub name: String,
    span: Span,
}

impl ViewSql {
    /// The parser has a thread of its own, since a deep query needs more stack than a program's threads may have.
    pub fn parse(text: &str, purpose: Purpose) -> Result<Self> {
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || Self::parse_here(text, purpose));
            let parser =
                parser.map_err(|cause| Error::failed(format!("can't start a thread: {cause}")).caused_by(cause))?;
            parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn parse_here(text: &str, purpose: Purpose) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let message = format!("a {purpose}'s SQL has at most {MAX_BYTES} bytes. {}", purpose.how_to_shorten());
            return Err(Error::invalid(message).about(text));
        }
        let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
        let tokens = tokens.map_err(|cause| syntax_error(text, purpose, cause.into()))?;
        check_is_select(text, purpose, &tokens)?;
        check_size(text, purpose, &tokens)?;
        check_no_descriptor(text, &tokens)?;
        let mut query = parse_query(split_signs(tokens)).map_err(|cause| syntax_error(text, purpose, cause))?;
        let _: ControlFlow<()> = ast::visit_expressions_mut(&mut query, |part| {
            normalize(part);
            ControlFlow::Continue(())
        });
        Ok(Self { text: text.to_owned(), purpose, query, parameters: Vec::new() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What it reads, each once, in the order of the text.
    pub fn inputs(&self) -> Vec<InputName> {
        let mut search = InputSearch::default();
        let _ = self.query.visit(&mut search);
        search.found
    }

    /// An error that points at where an input is first named.
    pub fn refuse_input(&self, input: &InputName, message: impl Into<String>) -> Error {
        self.refuse_at(input.span, message)
    }

    /// An error that points at a part of the query.
    pub(super) fn refuse(&self, part: &impl Spanned, message: impl Into<String>) -> Error {
        self.refuse_at(part.span(), message)
    }

    pub(super) fn refuse_at(&self, span: Span, message: impl Into<String>) -> Error {
        refusal(&self.text, span.start, message.into())
    }
}

fn refusal(text: &str, place: Location, message: String) -> Error {
    let lines_before = text.split_inclusive('\n').take(place.line.saturating_sub(1) as usize);
    let offset = lines_before.map(|line| line.chars().count()).sum::<usize>() + place.column.saturating_sub(1) as usize;
    Error::invalid(message).about_part(text, offset)
}

fn parse_query(tokens: Vec<TokenWithSpan>) -> Result<Query, ParserError> {
    let mut parser = Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens);
    let query = parser.parse_query()?;
    let _ = parser.consume_token(&Token::SemiColon);
    let next = parser.peek_token();
    if next.token != Token::EOF {
        return parser.expected("the end of the query", next);
    }
    Ok(*query)
}

/// The parser gives the place of a fault only in its message.
fn syntax_error(text: &str, purpose: Purpose, error: ParserError) -> Error {
    let message = match &error {
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
        ParserError::RecursionLimitExceeded => &format!("it nests more than 50 deep. {}", purpose.how_to_shorten()),
    };
    let (cause, place) = message.split_once(" at Line: ").unwrap_or((message, ""));
    let message =
        format!("its SQL can't be read: {}", cause.replace("Expected:", "expected").replace("found:", "found"));
    let numbers = place.split_once(", Column: ").and_then(|(line, column)| line.parse().ok().zip(column.parse().ok()));
    let refusal = match numbers {
        Some((line, column)) => refusal(text, Location { line, column }, message),
        None if cause.ends_with("EOF") => Error::invalid(message).about_part(text, text.trim_end().chars().count()),
        None => Error::invalid(message).about(text),
    };
    refusal.caused_by(error)
}

/// The tokenizer takes `>-` in `a>-1` for one operator. Postgres takes it for a comparison and a sign.
fn split_signs(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut split = Vec::with_capacity(tokens.len());
    for token in tokens {
        let Token::CustomBinaryOperator(operator) = &token.token else {
            split.push(token);
            continue;
        };
        let comparisons =
            [(">", Token::Gt), (">=", Token::GtEq), ("<>", Token::Neq), ("<", Token::Lt), ("<=", Token::LtEq)];
        let pairs = comparisons.into_iter().cartesian_product([("-", Token::Minus), ("+", Token::Plus)]);
        match pairs.into_iter().find(|((comparison, _), (sign, _))| *operator == format!("{comparison}{sign}")) {
            Some(((_, comparison), (_, sign))) => {
                split.extend([comparison, sign].map(|part| TokenWithSpan::new(part, token.span)))
            }
            None => split.push(token),
        }
    }
    split
}

/// Whether some SQL ends with a semicolon that is in no text and no comment.
#[cfg(feature = "cli")]
pub(crate) fn is_ended(text: &str) -> bool {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize().unwrap_or_default();
    tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(&Token::SemiColon)
}

/// Refuses a query that begins as another statement does. A change inside one is refused when it is bound.
fn check_is_select(text: &str, purpose: Purpose, tokens: &[TokenWithSpan]) -> Result<()> {
    let first = tokens.iter().find(|token| !matches!(token.token, Token::Whitespace(_)));
    if purpose == Purpose::Query
        && let Some(TokenWithSpan { token: Token::Word(word), span }) = first
        && !matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES)
    {
        let message =
            format!("a query only reads, so it starts with SELECT or WITH, and not with {}", excerpt(&word.value));
        return Err(refusal(text, span.start, message));
    }
    Ok(())
}

/// Flink writes a window as `TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), …))`, which the parser would only call unreadable.
fn check_no_descriptor(text: &str, tokens: &[TokenWithSpan]) -> Result<()> {
    for pair in tokens.windows(2) {
        if let Token::Word(word) = &pair[0].token
            && word.value.eq_ignore_ascii_case("descriptor")
            && pair[1].token == Token::LParen
        {
            let message = "a window takes no TABLE and no DESCRIPTOR. Write it as in FROM TUMBLE(payments, ts, INTERVAL '1 hour')";
            return Err(refusal(text, pair[0].span.start, message.to_owned()));
        }
    }
    Ok(())
}

/// How deep the syntax between one pair of brackets may come to nest.
#[derive(Default)]
struct Nesting {
    /// The operators of the present item of its list, and the depth of that item's deepest brackets.
    operators: usize,
    inner: usize,
    /// The depth of the deepest earlier item.
    earlier: usize,
}

impl Nesting {
    fn depth(&self) -> usize {
        self.earlier.max(self.operators + self.inner)
    }
}

/// Refuses a query whose syntax would be too deep for the stack, before that is built.
fn check_size(text: &str, purpose: Purpose, tokens: &[TokenWithSpan]) -> Result<()> {
    let mut outer = Vec::new();
    let mut nesting = Nesting::default();
    let mut clauses = 0;
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::Whitespace(_) | Token::Period => {}
            Token::Comma => nesting = Nesting { earlier: nesting.depth(), ..Nesting::default() },
            Token::LParen | Token::LBracket => {
                nesting.operators += 1;
                outer.push(std::mem::take(&mut nesting));
            }
            Token::RParen | Token::RBracket => {
                let depth = nesting.depth();
                nesting = outer.pop().unwrap_or_default();
                nesting.inner = nesting.inner.max(depth);
            }
            Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::VALUES | Keyword::JOIN) => {
                clauses += 1
            }
            other => nesting.operators += usize::from(is_operator(other)),
        }
        let excess = if clauses > MAX_CLAUSES {
            format!("a {purpose}'s SQL has at most {MAX_CLAUSES} times SELECT or JOIN")
        } else if nesting.depth() > MAX_OPERATORS {
            format!("an expression has at most {MAX_OPERATORS} operators")
        } else {
            continue;
        };
        return Err(refusal(text, span.start, format!("{excess}. {}", purpose.how_to_shorten())));
    }
    Ok(())
}

/// Gives expressions that mean the same one syntax. The parts inside this one have had their turn.
fn normalize(part: &mut Expr) {
    match part {
        Expr::Nested(inner) => *part = std::mem::replace(inner, Expr::value(ast::Value::Null)),
        Expr::Function(function) => {
            for name in &mut function.name.0 {
                if let ObjectNamePart::Identifier(name) = name {
                    name.value = name.value.to_lowercase();
                }
            }
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
            if let Expr::Exists { negated, .. } = &mut **expr {
                *negated = !*negated;
                *part = std::mem::replace(expr, Expr::value(ast::Value::Null));
            }
        }
        // The parser takes `t.list[1]` for two steps into `t`.
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let Expr::Identifier(table) = &**root
                && let [AccessExpr::Dot(Expr::Identifier(column)), _, ..] = &access_chain[..]
            {
                **root = Expr::CompoundIdentifier(vec![table.clone(), column.clone()]);
                access_chain.remove(0);
            }
        }
        _ => {}
    }
}

/// A name in `FROM`, without quotes.
pub(super) fn plain_name(name: &ObjectName) -> String {
    let parts = name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), |part| part.value.clone()));
    parts.collect::<Vec<_>>().join(".")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WindowKind {
    Tumble,
    Hop,
    Session,
}

impl WindowKind {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "tumble" => Some(Self::Tumble),
            "hop" => Some(Self::Hop),
            "session" => Some(Self::Session),
            _ => None,
        }
    }
}

/// `TUMBLE`, `HOP` or `SESSION` in `FROM`.
pub(super) struct WindowCall<'a> {
    pub kind: WindowKind,
    /// The first names its rows. The list is empty if any is not a plain expression.
    pub arguments: Vec<&'a Expr>,
    pub alias: Option<&'a ast::TableAlias>,
}

impl<'a> WindowCall<'a> {
    pub fn of(table: &'a ast::TableFactor) -> Option<Self> {
        let ast::TableFactor::Table { name, args: Some(written), alias, with_ordinality: false, sample: None, .. } =
            table
        else {
            return None;
        };
        let kind = WindowKind::named(&plain_name(name).to_lowercase())?;
        let plain = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        };
        let arguments = written.args.iter().map(plain).collect::<Option<_>>().unwrap_or_default();
        Some(Self { kind, arguments, alias: alias.as_ref() })
    }
}

/// Finds the names in `FROM` that no `WITH` defines.
#[derive(Default)]
struct InputSearch {
    /// One for each query that the search is in.
    open: Vec<WithNames>,
    found: Vec<InputName>,
}

struct WithNames {
    names: Vec<String>,
    /// How many of them are defined so far. A query's `WITH` is the first of it that is visited.
    defined: usize,
}

impl Visitor for InputSearch {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let names: Vec<String> =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|table| table.alias.name.value.clone()).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.open.push(WithNames { defined: if is_recursive { names.len() } else { 0 }, names });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> ControlFlow<()> {
        self.open.pop();
        if let Some(outer) = self.open.last_mut() {
            outer.defined = outer.names.len().min(outer.defined + 1);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<()> {
        let (name, span) = match table {
            ast::TableFactor::Table { name, args: None, .. } => (plain_name(name), name.span()),
            _ => match WindowCall::of(table).as_ref().and_then(|call| call.arguments.first()) {
                Some(Expr::Identifier(name)) => (name.value.clone(), name.span),
                _ => return ControlFlow::Continue(()),
            },
        };
        let is_defined = self.open.iter().any(|with| with.names[..with.defined].contains(&name));
        if !is_defined && self.found.iter().all(|input| input.name != name) {
            self.found.push(InputName { name, span });
        }
        ControlFlow::Continue(())
    }
}
