//! The patterns of `to_char`, `to_timestamp` and `to_date`. One with a `%` is strftime's, and any other is Postgres's.

use crate::{
    base::{excerpt, planted},
    expr::term::RowResult,
};
use chrono::{
    Datelike, NaiveDateTime, Timelike,
    format::{Item, StrftimeItems},
};
use std::fmt::Write;

pub(super) enum Template {
    Strftime(Vec<Item<'static>>),
    Postgres(Vec<Piece>),
}

pub(super) enum Piece {
    Literal(char),
    Field {
        keyword: &'static Keyword,
        /// The keyword as it was written, whose case a name takes on.
        spelling: String,
        /// `FM` stood before it.
        is_unpadded: bool,
        /// `th` or `TH`, if that stood after it.
        ordinal: Option<String>,
    },
}

/// One of Postgres's patterns for a part of a time.
pub(super) struct Keyword {
    name: &'static str,
    content: Content,
    /// The strftime pattern that reads it, if there is one.
    reader: Option<&'static str>,
}

enum Content {
    /// A number, with zeros before it up to a width.
    Number(usize, fn(NaiveDateTime) -> i64),
    /// So many digits of the second's fraction.
    Fraction(u32),
    /// What a strftime pattern gives, with spaces after it up to a width.
    Name(usize, &'static str),
    /// A text that is the same for all times: that of an instant, and that of a local time.
    Fixed(&'static str, &'static str),
    /// Postgres has it, and Tine does not.
    Unsupported,
}

const fn keyword(name: &'static str, content: Content, reader: Option<&'static str>) -> Keyword {
    Keyword { name, content, reader }
}

/// The first that matches is taken, so a keyword stands before those that it starts with.
static KEYWORDS: &[Keyword] = {
    use Content::{Fixed, Fraction, Name, Number, Unsupported};
    &[
        keyword("YYYY", Number(4, |time| time.year().into()), Some("%Y")),
        keyword("YYY", Number(3, |time| (time.year() % 1000).into()), None),
        keyword("YY", Number(2, |time| (time.year() % 100).into()), Some("%y")),
        keyword("Y,YYY", Unsupported, None),
        keyword("Y", Number(1, |time| (time.year() % 10).into()), None),
        keyword("IYYY", Number(4, |time| time.iso_week().year().into()), Some("%G")),
        keyword("IYY", Number(3, |time| (time.iso_week().year() % 1000).into()), None),
        keyword("IY", Number(2, |time| (time.iso_week().year() % 100).into()), Some("%g")),
        keyword("IW", Number(2, |time| time.iso_week().week().into()), Some("%V")),
        keyword("IDDD", Unsupported, None),
        keyword("ID", Number(1, |time| time.weekday().number_from_monday().into()), Some("%u")),
        keyword("I", Number(1, |time| (time.iso_week().year() % 10).into()), None),
        keyword("CC", Number(2, |time| ((time.year() + 99) / 100).into()), None),
        keyword("Q", Number(1, |time| time.quarter().into()), None),
        keyword("MONTH", Name(9, "%B"), Some("%B")),
        keyword("MON", Name(3, "%b"), Some("%b")),
        keyword("MM", Number(2, |time| time.month().into()), Some("%m")),
        keyword("WW", Number(2, |time| (time.ordinal0() / 7 + 1).into()), None),
        keyword("W", Number(1, |time| (time.day0() / 7 + 1).into()), None),
        keyword("DAY", Name(9, "%A"), Some("%A")),
        keyword("DY", Name(3, "%a"), Some("%a")),
        keyword("DDD", Number(3, |time| time.ordinal().into()), Some("%j")),
        keyword("DD", Number(2, |time| time.day().into()), Some("%d")),
        keyword("D", Number(1, |time| time.weekday().number_from_sunday().into()), None),
        keyword("J", Number(1, |time| i64::from(time.date().to_epoch_days()) + 2_440_588), None),
        keyword("HH24", Number(2, |time| time.hour().into()), Some("%H")),
        keyword("HH12", Number(2, |time| time.hour12().1.into()), Some("%I")),
        keyword("HH", Number(2, |time| time.hour12().1.into()), Some("%I")),
        keyword("MI", Number(2, |time| time.minute().into()), Some("%M")),
        keyword("SSSSS", Number(1, |time| time.num_seconds_from_midnight().into()), None),
        keyword("SSSS", Number(1, |time| time.num_seconds_from_midnight().into()), None),
        keyword("SS", Number(2, |time| time.second().into()), Some("%S")),
        keyword("MS", Fraction(3), Some("%f")),
        keyword("US", Fraction(6), Some("%f")),
        keyword("FF1", Fraction(1), Some("%f")),
        keyword("FF2", Fraction(2), Some("%f")),
        keyword("FF3", Fraction(3), Some("%f")),
        keyword("FF4", Fraction(4), Some("%f")),
        keyword("FF5", Fraction(5), Some("%f")),
        keyword("FF6", Fraction(6), Some("%f")),
        keyword("AM", Name(2, "%p"), Some("%p")),
        keyword("PM", Name(2, "%p"), Some("%p")),
        keyword("TZH:TZM", Fixed("+00:00", "+00:00"), Some("%:z")),
        keyword("TZH", Fixed("+00", "+00"), Some("%#z")),
        keyword("TZM", Fixed("00", "00"), None),
        keyword("TZ", Fixed("UTC", ""), Some("%Z")),
        keyword("OF", Fixed("+00", "+00"), Some("%#z")),
        keyword("A.M.", Unsupported, None),
        keyword("P.M.", Unsupported, None),
        keyword("A.D.", Unsupported, None),
        keyword("B.C.", Unsupported, None),
        keyword("AD", Unsupported, None),
        keyword("BC", Unsupported, None),
        keyword("RM", Unsupported, None),
        keyword("FX", Unsupported, None),
        keyword("TM", Unsupported, None),
    ]
};

impl Keyword {
    /// A keyword is all in capitals or all in lower case. The name of a month or a day may also start with a capital.
    fn matches<'a>(&self, text: &'a str) -> Option<&'a str> {
        let spelling = text.get(..self.name.len())?;
        let is_title = matches!(self.content, Content::Name(3.., _)) && spelling == title_case(self.name);
        (spelling == self.name || spelling == self.name.to_ascii_lowercase() || is_title).then_some(spelling)
    }
}

fn title_case(word: &str) -> String {
    word[..1].to_ascii_uppercase() + &word[1..].to_ascii_lowercase()
}

/// Takes a word off the front of a text, if that starts with it in capitals or in lower case.
fn take_word<'a>(text: &mut &'a str, word: &str) -> Option<&'a str> {
    let start = text.get(..word.len())?;
    if start != word && start != word.to_ascii_lowercase() {
        return None;
    }
    *text = &text[word.len()..];
    Some(start)
}

fn parse_postgres(pattern: &str) -> RowResult<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut rest = pattern;
    while !rest.is_empty() {
        let is_unpadded = take_word(&mut rest, "FM").is_some();
        let Some((keyword, spelling)) = KEYWORDS.iter().find_map(|keyword| Some((keyword, keyword.matches(rest)?)))
        else {
            rest = take_literal(rest, &mut pieces);
            continue;
        };
        if let Content::Unsupported = keyword.content {
            return Err(format!(
                "the pattern `{spelling}` is not supported. To write it as text, put it in double quotes"
            ));
        }
        rest = &rest[spelling.len()..];
        let ordinal = take_word(&mut rest, "TH").map(str::to_owned);
        pieces.push(Piece::Field { keyword, spelling: spelling.to_owned(), is_unpadded, ordinal });
    }
    check_minutes(pattern, &pieces)?;
    Ok(pieces)
}

/// Takes one character, or a text in double quotes. Gives what is left.
fn take_literal<'a>(text: &'a str, pieces: &mut Vec<Piece>) -> &'a str {
    let mut characters = text.chars();
    if let Some(rest) = text.strip_prefix("\\\"") {
        pieces.push(Piece::Literal('"'));
        return rest;
    }
    match characters.next() {
        Some('"') => {
            while let Some(character) = characters.next().filter(|&character| character != '"') {
                let escaped = if character == '\\' { characters.next() } else { None };
                pieces.push(Piece::Literal(escaped.unwrap_or(character)));
            }
        }
        other => pieces.extend(other.map(Piece::Literal)),
    }
    characters.as_str()
}

/// Java's `HH:mm` would silently give the hour on a clock of twelve, and then the month.
fn check_minutes(pattern: &str, pieces: &[Piece]) -> RowResult<()> {
    for run in pieces.windows(3) {
        if let [Piece::Field { keyword: hour, .. }, Piece::Literal(':'), Piece::Field { keyword: next, .. }] = run
            && hour.name.starts_with("HH")
            && next.name == "MM"
        {
            return Err(format!("in {}, MM is the month. For a time of day, write HH24:MI:SS", excerpt(pattern)));
        }
    }
    Ok(())
}

/// The strftime pattern that reads what a pattern of either kind describes.
pub(super) fn strftime_of(pattern: &str) -> RowResult<String> {
    if pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let mut strftime = String::new();
    for piece in parse_postgres(pattern)? {
        match piece {
            Piece::Literal(character) => strftime.push(character),
            Piece::Field { keyword: Keyword { reader: Some(reader), .. }, ordinal: None, .. } => strftime += reader,
            Piece::Field { spelling, ordinal, .. } => {
                return Err(format!(
                    "the pattern `{spelling}{}` can be written, and not read",
                    ordinal.unwrap_or_default()
                ));
            }
        }
    }
    Ok(strftime)
}

impl Template {
    pub fn parse(pattern: &str) -> RowResult<Self> {
        if !pattern.contains('%') && !planted!(OnlyStrftime) {
            return parse_postgres(pattern).map(Self::Postgres);
        }
        let items = StrftimeItems::new(pattern).parse_to_owned();
        items.map(Self::Strftime).map_err(|_| format!("{} is not a strftime pattern", excerpt(pattern)))
    }

    /// An instant is written as in UTC.
    pub fn write(&self, time: NaiveDateTime, is_instant: bool) -> RowResult<String> {
        let mut text = String::new();
        match self {
            Self::Strftime(items) => {
                let written = if is_instant {
                    time.and_utc().fixed_offset().format_with_items(items.iter()).write_to(&mut text)
                } else {
                    time.format_with_items(items.iter()).write_to(&mut text)
                };
                written.map_err(|_| "the pattern writes a zone, and a local time has none")?;
            }
            Self::Postgres(pieces) => {
                for piece in pieces {
                    piece.write(time, is_instant, &mut text);
                }
            }
        }
        Ok(text)
    }
}

impl Piece {
    fn write(&self, time: NaiveDateTime, is_instant: bool, text: &mut String) {
        let (keyword, spelling, is_unpadded, ordinal) = match self {
            Self::Literal(character) => return text.push(*character),
            Self::Field { keyword, spelling, is_unpadded, ordinal } => (keyword, spelling, *is_unpadded, ordinal),
        };
        let padded = |width: usize| if is_unpadded { 0 } else { width };
        let mut write_number = |number: i64, width: usize| {
            write!(text, "{number:0width$}").expect("a string takes any text");
            if let Some(spelling) = ordinal {
                *text += &in_case_of(spelling, ordinal_suffix(number));
            }
        };
        match keyword.content {
            Content::Number(width, number) => write_number(number(time), padded(width)),
            Content::Fraction(digits) => {
                write_number((time.nanosecond() / 10_u32.pow(9 - digits)).into(), digits as usize);
            }
            Content::Name(width, pattern) => {
                let name = in_case_of(spelling, &time.format(pattern).to_string());
                *text += &format!("{name:width$}", width = padded(width));
            }
            Content::Fixed(of_instant, of_local) => {
                *text += &in_case_of(spelling, if is_instant { of_instant } else { of_local });
            }
            Content::Unsupported => unreachable!("it was refused"),
        }
    }
}

/// A word in capitals, in lower case or as it is, as the pattern for it is spelled.
fn in_case_of(spelling: &str, word: &str) -> String {
    if !spelling.contains(char::is_lowercase) {
        word.to_ascii_uppercase()
    } else if !spelling.contains(char::is_uppercase) {
        word.to_ascii_lowercase()
    } else {
        word.to_owned()
    }
}

fn ordinal_suffix(number: i64) -> &'static str {
    match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}
