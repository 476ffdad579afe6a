//! From text to SQL syntax, and the two shapes that are not plain expressions: `unnest(…)` and aggregates.

use super::{errors::syntax_error, field::FieldTypes, functions::Functions};
use crate::{
    base::{Error, Result, excerpt},
    data::Fields,
    state::key::Direction,
};
use datafusion_sql::sqlparser::{
    ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, helpers::attached_token::AttachedToken},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};
use std::ops::ControlFlow;

const MAX_BYTES: usize = 256 << 10;
/// A chain of operators nests as deep as it is long, and planning recurses, so this limit guards the stack. The items
/// of a list don't count.
pub(crate) const MAX_OPERATORS: usize = 500;

/// What an expression may name.
#[derive(Clone)]
pub(crate) struct Scope {
    pub fields: Fields,
    pub functions: Functions,
    pub field_types: FieldTypes,
}

impl Scope {
    /// The scope of these fields and the built-in functions.
    pub fn of(fields: Fields) -> Self {
        Self { fields, functions: Functions::default(), field_types: FieldTypes::Free }
    }
}

/// An expression's syntax, and the text to blame for its faults.
#[derive(Clone)]
pub(crate) struct Sql {
    pub(super) text: String,
    pub(super) syntax: Expr,
}

/// The parts of an aggregate's call, such as `array_agg(item ORDER BY at) FILTER (WHERE paid)`.
pub(crate) struct AggregateCall {
    /// The function's name, in lower case.
    pub function: String,
    pub is_distinct: bool,
    /// The arguments, of which `*` has none. They are null for the rows that the filter leaves out, so that those rows
    /// can't fail.
    pub arguments: Vec<Sql>,
    /// The last argument, if it is a plain number.
    pub last_number: Option<f64>,
    pub order: Vec<(Sql, Direction)>,
    pub filter: Option<Sql>,
    /// The call in one spelling, however it was spaced. Manifests hold this text, so the spelling must never change.
    pub canonical: String,
}

/// Parses the whole of `text` by one rule of the parser's grammar.
fn parse<T>(text: &str, fields: &Fields, rule: impl Fn(&mut Parser<'_>) -> Result<T, ParserError>) -> Result<T> {
    let tokens = tokenize(text)?;
    // A field may be called `user`, `order` or `end`. If taking each such word for the field fails, it was SQL's.
    if let Ok(syntax) = parse_tokens(quote_fields(tokens.clone(), fields), &rule) {
        return Ok(syntax);
    }
    parse_tokens(tokens, &rule).map_err(|cause| syntax_error(text, cause))
}

/// The tokens of a text, without whitespace. A text that is too large to plan is refused.
fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        let message = format!("an expression has at most {MAX_BYTES} bytes. Split it over several steps");
        return Err(Error::invalid(message).about(text));
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|cause| syntax_error(text, cause.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.iter().filter(|token| is_operator(&token.token)).count() > MAX_OPERATORS {
        let message = format!("an expression has at most {MAX_OPERATORS} operators. Use IN (…), or several steps");
        return Err(Error::invalid(message).about(text));
    }
    Ok(tokens)
}

/// Applies a rule, which must use up all the tokens.
fn parse_tokens<T>(
    tokens: Vec<TokenWithSpan>,
    rule: &impl Fn(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, ParserError> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let syntax = rule(&mut parser)?;
    let next = parser.peek_token();
    if next.token != Token::EOF {
        return parser.expected("the end of the expression", next);
    }
    Ok(syntax)
}

/// The direction of one item of an `ORDER BY`. As in PostgreSQL, a null is greater than any value.
pub(crate) fn direction(item: &ast::OrderByExpr) -> Direction {
    let descending = item.options.sort == Some(ast::OrderBySort::Desc);
    Direction { descending, nulls_first: item.options.nulls_first.unwrap_or(descending) }
}

impl Sql {
    pub fn parse(text: &str, fields: &Fields) -> Result<Self> {
        let syntax = parse(text, fields, |parser| parser.parse_expr())?;
        Ok(Self { text: text.to_owned(), syntax })
    }

    /// Reads what would follow `ORDER BY`.
    pub fn parse_order(text: &str, fields: &Fields) -> Result<Vec<(Self, Direction)>> {
        let items = parse(text, fields, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))?;
        let mut order = Vec::new();
        for item in items {
            let direction = direction(&item);
            order.push((Self { text: text.to_owned(), syntax: item.expr }, direction));
        }
        Ok(order)
    }

    /// The list, if this is `unnest(LIST)`.
    pub fn unnested(&self) -> Option<Self> {
        let mut call = self.aggregate_call().ok()?;
        let is_plain = call.arguments.len() == 1 && call.filter.is_none() && call.order.is_empty() && !call.is_distinct;
        if call.function == "unnest" && is_plain { call.arguments.pop() } else { None }
    }

    /// The fields that its value stands for, if it only copies them, writes them as text or hashes them, as a key does.
    pub fn identified_fields(&self) -> Vec<String> {
        const KEY_FUNCTIONS: [&str; 5] = ["concat", "concat_ws", "md5", "sha256", "encode"];
        let mut fields = Vec::new();
        let walk = ast::visit_expressions(&self.syntax, |part| {
            match part {
                Expr::Identifier(name) => fields.push(name.value.clone()),
                Expr::Value(_) | Expr::Nested(_) | Expr::BinaryOp { op: ast::BinaryOperator::StringConcat, .. } => {}
                Expr::Cast {
                    data_type: ast::DataType::Text | ast::DataType::Varchar(_) | ast::DataType::String(_),
                    ..
                } => {}
                Expr::Function(call) if KEY_FUNCTIONS.contains(&&*call.name.to_string().to_lowercase()) => {}
                _ => return ControlFlow::Break(()),
            }
            ControlFlow::Continue(())
        });
        if walk.is_break() { Vec::new() } else { fields }
    }

    /// Takes this apart as an aggregate's call. Whether the function exists is not checked here.
    pub fn aggregate_call(&self) -> Result<AggregateCall> {
        self.call().ok_or_else(|| self.not_an_aggregate())
    }

    pub fn not_an_aggregate(&self) -> Error {
        let cure = "Write one call, such as count(*) or sum(amount), and work on its result in a later `each`";
        self.blame(format!("{} is not an aggregate. {cure}", excerpt(&self.text)))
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
        let condition = function.filter.as_deref();
        let guarded = |value: &Expr| self.part(null_unless(condition, value));
        let name = function.name.to_string().to_lowercase();
        let filter = match condition {
            Some(condition) => format!(" FILTER (WHERE {condition})"),
            None => String::new(),
        };
        Some(AggregateCall {
            // Quotes depend on which words this version of the parser takes for keywords.
            canonical: format!("{name}({list}){filter}").replace('"', ""),
            function: name,
            is_distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            last_number: arguments.last().and_then(|last| last.to_string().parse().ok()),
            arguments: arguments.into_iter().map(guarded).collect(),
            order: order.iter().map(|item| (guarded(&item.expr), direction(item))).collect(),
            filter: condition.map(|condition| self.part(condition.clone())),
        })
    }

    /// A piece of this expression, whose faults are laid to the whole text.
    fn part(&self, syntax: Expr) -> Self {
        Self { text: self.text.clone(), syntax }
    }

    /// An error that points at the start of the expression.
    pub(super) fn blame(&self, message: impl Into<String>) -> Error {
        Error::invalid(message).about(&self.text)
    }

    /// An error that points at the first use of `word`, or else at the start of the expression.
    pub(super) fn blame_word(&self, word: &str, message: String) -> Error {
        let start = find_word(&self.text, word).unwrap_or(0);
        Error::invalid(message).about_part(&self.text, self.text[..start].chars().count())
    }
}

/// `CASE WHEN condition THEN value END`, or just the value if there is no condition.
fn null_unless(condition: Option<&Expr>, value: &Expr) -> Expr {
    let Some(condition) = condition else { return value.clone() };
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![ast::CaseWhen { condition: condition.clone(), result: value.clone() }],
        else_result: None,
    }
}

/// The byte at which `word` first stands in `text` as a whole word.
fn find_word(text: &str, word: &str) -> Option<usize> {
    if word.is_empty() {
        return None;
    }
    let is_word_char = |c: char| c.is_alphanumeric() || c == '_';
    let mut starts = text.match_indices(word).map(|(start, _)| start);
    starts
        .find(|&start| !text[..start].ends_with(is_word_char) && !text[start + word.len()..].starts_with(is_word_char))
}

/// Whether a token may make the syntax one level deeper.
pub(crate) fn is_operator(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword && word.quote_style.is_none(),
        Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen | Token::RBracket => false,
        _ => true,
    }
}

/// Quotes each keyword that is also the name of a field, so that the parser takes it for the field.
fn quote_fields(mut tokens: Vec<TokenWithSpan>, fields: &Fields) -> Vec<TokenWithSpan> {
    for index in 0..tokens.len() {
        if must_be_keyword(&tokens, index) {
            continue;
        }
        if let Token::Word(word) = &mut tokens[index].token
            && word.keyword != Keyword::NoKeyword
            && fields.names().any(|name| name == word.value)
        {
            word.quote_style = Some('"');
            word.keyword = Keyword::NoKeyword;
        }
    }
    tokens
}

/// Whether a word at this index stands where no field can: as a function, a typed literal, the type of a cast, the unit
/// of an interval, or the part that `extract` takes.
fn must_be_keyword(tokens: &[TokenWithSpan], index: usize) -> bool {
    let before = |distance: usize| Some(&tokens[index.checked_sub(distance)?].token);
    let after = tokens.get(index + 1).map(|next| &next.token);
    matches!(after, Some(Token::LParen | Token::SingleQuotedString(_)))
        || matches!(before(1), Some(Token::DoubleColon | Token::SingleQuotedString(_) | Token::Number(..)))
        || matches!(before(1), Some(Token::Word(word)) if word.keyword == Keyword::AS)
        || matches!(before(2), Some(Token::Word(word)) if word.keyword == Keyword::EXTRACT)
}
