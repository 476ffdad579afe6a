//! From text to SQL syntax, and the two shapes that are not plain expressions: `unnest(…)` and aggregates.

use super::functions::Functions;
use crate::{
    base::{Error, Result, excerpt},
    data::Fields,
    state::key::Direction,
};
use datafusion_sql::sqlparser::{
    ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

const MAX_BYTES: usize = 256 << 10;
/// A chain of operators nests as deep as it is long, and planning recurses. Items of a list don't count.
const MAX_OPERATORS: usize = 500;

/// What an expression may name.
#[derive(Clone)]
pub(crate) struct Scope {
    pub fields: Fields,
    pub functions: Functions,
}

/// An expression's syntax, and the text to blame for its faults.
#[derive(Clone)]
pub(crate) struct Sql {
    pub(super) text: String,
    pub(super) syntax: Expr,
}

/// Such as `array_agg(item ORDER BY at) FILTER (WHERE paid)`.
pub(crate) struct AggregateCall {
    pub function: String,
    pub is_distinct: bool,
    /// None for `*`. They are null for the rows that the filter leaves out, so that those can't fail.
    pub arguments: Vec<Sql>,
    /// The last argument, if it is a plain number.
    pub last_number: Option<f64>,
    pub order: Vec<(Sql, Direction)>,
    pub filter: Option<Sql>,
    /// The same however the call is spaced, for the manifest.
    pub canonical: String,
}

fn parse<T>(text: &str, fields: &Fields, rule: impl Fn(&mut Parser<'_>) -> Result<T, ParserError>) -> Result<T> {
    let refuse = |cause: String| Error::invalid(cause).about(text);
    if text.len() > MAX_BYTES {
        return Err(refuse(format!("an expression has at most {MAX_BYTES} bytes. Split it over several steps")));
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|cause| syntax_error(text, &cause.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.iter().filter(|token| is_operator(&token.token)).count() > MAX_OPERATORS {
        return Err(refuse(format!(
            "an expression has at most {MAX_OPERATORS} operators. Use IN (…), or several steps"
        )));
    }
    let whole = |tokens| {
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
        let syntax = rule(&mut parser)?;
        match parser.peek_token() {
            end if end.token == Token::EOF => Ok(syntax),
            more => parser.expected("the end of the expression", more),
        }
    };
    // A field may be called `user`, `order` or `end`. If taking each such word for the field fails, it was SQL's.
    whole(quote_fields(tokens.clone(), fields)).or_else(|_| whole(tokens)).map_err(|cause| syntax_error(text, &cause))
}

/// As in PostgreSQL, a null is greater than any value.
fn direction(item: &ast::OrderByExpr) -> Direction {
    let descending = item.options.to_string().contains("DESC");
    Direction { descending, nulls_first: item.options.nulls_first.unwrap_or(descending) }
}

impl Sql {
    pub fn parse(text: &str, fields: &Fields) -> Result<Self> {
        Ok(Self { text: text.to_owned(), syntax: parse(text, fields, |parser| parser.parse_expr())? })
    }

    /// Reads what would follow `ORDER BY`.
    pub fn parse_order(text: &str, fields: &Fields) -> Result<Vec<(Self, Direction)>> {
        let items = parse(text, fields, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))?;
        Ok(items
            .iter()
            .map(|item| (Self { text: text.to_owned(), syntax: item.expr.clone() }, direction(item)))
            .collect())
    }

    /// The list, if this is `unnest(LIST)`.
    pub fn unnested(&self) -> Option<Self> {
        let mut call = self.aggregate_call().ok()?;
        let is_plain = call.arguments.len() == 1 && call.filter.is_none() && call.order.is_empty() && !call.is_distinct;
        call.arguments.pop().filter(|_| call.function == "unnest" && is_plain)
    }

    pub fn aggregate_call(&self) -> Result<AggregateCall> {
        self.call().ok_or_else(|| {
            let cure = "Write one call, such as count(*) or sum(amount), and work on its result in a later `each`";
            Error::invalid(format!("{} is not an aggregate. {cure}", excerpt(&self.text))).about(&self.text)
        })
    }

    fn call(&self) -> Option<AggregateCall> {
        let Expr::Function(function) = &self.syntax else { return None };
        let FunctionArguments::List(list) = &function.args else { return None };
        if function.over.is_some() || !function.within_group.is_empty() || function.null_treatment.is_some() {
            return None;
        }
        let order = match &list.clauses[..] {
            [] => &[][..],
            [ast::FunctionArgumentClause::OrderBy(order)] => order,
            _ => return None,
        };
        let mut arguments = Vec::new();
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if list.args.len() == 1 => {}
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => arguments.push(argument),
                _ => return None,
            }
        }
        let guarded = |result: &Expr| match &function.filter {
            None => self.part(result.clone()),
            Some(filter) => self.part(Expr::Case {
                case_token: ast::helpers::attached_token::AttachedToken::empty(),
                end_token: ast::helpers::attached_token::AttachedToken::empty(),
                operand: None,
                conditions: vec![ast::CaseWhen { condition: (**filter).clone(), result: result.clone() }],
                else_result: None,
            }),
        };
        let name = function.name.to_string().to_lowercase();
        let filter = function.filter.as_ref().map(|filter| format!(" FILTER (WHERE {filter})")).unwrap_or_default();
        Some(AggregateCall {
            // Quotes depend on which words this version of the parser takes for keywords.
            canonical: format!("{name}({list}){filter}").replace('"', ""),
            function: name,
            is_distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            last_number: arguments.last().and_then(|last| last.to_string().parse().ok()),
            arguments: arguments.into_iter().map(guarded).collect(),
            order: order.iter().map(|item| (guarded(&item.expr), direction(item))).collect(),
            filter: function.filter.as_ref().map(|filter| self.part((**filter).clone())),
        })
    }

    fn part(&self, syntax: Expr) -> Self {
        Self { text: self.text.clone(), syntax }
    }

    /// An error that points at the first use of `word`.
    pub(super) fn blame(&self, word: &str, message: String) -> Error {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut uses = self.text.match_indices(word).filter(|_| !word.is_empty()).map(|(start, _)| start);
        let start = uses.find(|&start| {
            !self.text[..start].ends_with(is_word) && !self.text[start + word.len()..].starts_with(is_word)
        });
        Error::invalid(message).about_part(&self.text, self.text[..start.unwrap_or(0)].chars().count())
    }
}

fn is_operator(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword && word.quote_style.is_none(),
        Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen | Token::RBracket => false,
        _ => true,
    }
}

fn quote_fields(mut tokens: Vec<TokenWithSpan>, fields: &Fields) -> Vec<TokenWithSpan> {
    for index in 0..tokens.len() {
        let token = |index: Option<usize>| index.and_then(|index| tokens.get(index)).map(|token| &token.token);
        let is = |token: Option<&Token>, keyword| matches!(token, Some(Token::Word(word)) if word.keyword == keyword);
        let (before, after) = (token(index.checked_sub(1)), token(Some(index + 1)));
        // A function, a typed literal, the type of a cast, the unit of an interval, or the part that `extract` takes.
        let is_sql = matches!(after, Some(Token::LParen | Token::SingleQuotedString(_)))
            || matches!(before, Some(Token::DoubleColon | Token::SingleQuotedString(_) | Token::Number(..)))
            || is(before, Keyword::AS)
            || is(token(index.checked_sub(2)), Keyword::EXTRACT);
        if let Token::Word(word) = &mut tokens[index].token
            && !is_sql
            && word.keyword != Keyword::NoKeyword
            && fields.names().any(|name| name == word.value)
        {
            (word.quote_style, word.keyword) = (Some('"'), Keyword::NoKeyword);
        }
    }
    tokens
}

fn syntax_error(text: &str, error: &ParserError) -> Error {
    let cause = match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => cause,
        ParserError::RecursionLimitExceeded => "it nests too deeply",
    };
    let (cause, place) = cause.split_once(" at Line: ").unwrap_or((cause, ""));
    let offset = match place.strip_prefix("1, Column: ").and_then(|column| column.parse::<usize>().ok()) {
        Some(column) => column.saturating_sub(1),
        None if cause.ends_with("EOF") => text.chars().count(),
        None => 0,
    };
    let cause = cause
        .replace("Expected: ", "expected ")
        .replace("found: EOF", "found nothing more")
        .replace("found: ", "found ");
    Error::invalid(format!("{} is not a SQL expression: {cause}", excerpt(text))).about_part(text, offset)
}
