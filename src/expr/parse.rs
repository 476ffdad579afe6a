//! From text to SQL syntax, and the two shapes that are not plain expressions: `unnest(…)` and aggregates.

use crate::data::{Error, Fields, Result, excerpt};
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

/// An expression's syntax, and the text to blame for its faults.
#[derive(Clone, Debug)]
pub(crate) struct Sql {
    pub(super) text: String,
    pub(super) syntax: Expr,
}

/// Such as `sum(amount) FILTER (WHERE paid)`.
pub(crate) struct AggregateCall {
    pub function: String,
    /// `None` for `*`. It is null for the rows that a `FILTER` leaves out.
    pub argument: Option<Sql>,
    /// The same however the call is spaced, for the manifest.
    pub canonical: String,
}

impl Sql {
    pub fn parse(text: &str, fields: &Fields) -> Result<Self> {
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
        // A field may be called `user`, `order` or `end`. If taking each such word for the field fails, it was SQL's.
        let syntax = expression(quote_fields(tokens.clone(), fields)).or_else(|_| expression(tokens));
        Ok(Self { text: text.to_owned(), syntax: syntax.map_err(|cause| syntax_error(text, &cause))? })
    }

    /// The list, if this is `unnest(LIST)`.
    pub fn unnested(&self) -> Option<Self> {
        match call(&self.syntax)? {
            (name, function, Some(list)) if name == "unnest" && function.filter.is_none() => {
                Some(self.part(list.clone()))
            }
            _ => None,
        }
    }

    pub fn aggregate_call(&self) -> Result<AggregateCall> {
        let Some((name, function, argument)) = call(&self.syntax) else {
            let message =
                format!("{} is not an aggregate. Write one call, such as count(*) or sum(amount)", excerpt(&self.text));
            return Err(Error::invalid(message).about(&self.text));
        };
        let mut canonical = format!("{name}({})", argument.map_or_else(|| "*".to_owned(), Expr::to_string));
        let mut argument = argument.cloned();
        if let Some(filter) = &function.filter {
            canonical = format!("{canonical} FILTER (WHERE {filter})");
            let counted = (name == "count").then(|| Expr::value(ast::Value::Boolean(true)));
            argument = argument.or(counted).map(|result| Expr::Case {
                case_token: ast::helpers::attached_token::AttachedToken::empty(),
                end_token: ast::helpers::attached_token::AttachedToken::empty(),
                operand: None,
                conditions: vec![ast::CaseWhen { condition: (**filter).clone(), result }],
                else_result: None,
            });
        }
        // Quotes depend on which words this version of the parser takes for keywords.
        Ok(AggregateCall {
            function: name,
            argument: argument.map(|syntax| self.part(syntax)),
            canonical: canonical.replace('"', ""),
        })
    }

    fn part(&self, syntax: Expr) -> Self {
        Self { text: self.text.clone(), syntax }
    }

    /// An error that points at the first use of `word`.
    pub(super) fn blame(&self, word: &str, message: String) -> Error {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut uses = self.text.match_indices(word).map(|(start, _)| start);
        let start = uses.find(|&start| {
            !self.text[..start].ends_with(is_word) && !self.text[start + word.len()..].starts_with(is_word)
        });
        Error::invalid(message).about_part(&self.text, self.text[..start.unwrap_or(0)].chars().count())
    }
}

/// A plain call with one argument, which is `None` for `*`.
fn call(syntax: &Expr) -> Option<(String, &ast::Function, Option<&Expr>)> {
    let Expr::Function(function) = syntax else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.over.is_none()
        && function.within_group.is_empty()
        && function.null_treatment.is_none();
    let argument = match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => None,
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] => Some(argument),
        _ => return None,
    };
    is_plain.then(|| (function.name.to_string().to_lowercase(), function, argument))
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

fn expression(tokens: Vec<TokenWithSpan>) -> Result<Expr, ParserError> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let syntax = parser.parse_expr()?;
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(syntax),
        more => parser.expected("the end of the expression", more),
    }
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
