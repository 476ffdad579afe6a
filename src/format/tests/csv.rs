//! Tests of reading CSV.

use super::{Outcome, decode, x};
use crate::format::{csv::Csv, input::Format};

/// Reads a line whose delimiter is a semicolon as the field `x`.
fn read(options: Csv, ty: &str, line: &str) -> Result<String, String> {
    decode(&Format::csv(options.delimiter(";")).with(x(ty)), &[line.as_bytes()]).value_of_x()
}

fn number(decimal_comma: Option<bool>, text: &str) -> Result<String, String> {
    let options = match decimal_comma {
        Some(is_comma) => Csv::default().decimal_comma(is_comma),
        None => Csv::default(),
    };
    read(options, "decimal(12,3)", text)
}

#[test]
fn numbers_read_as_they_are_meant_or_name_the_setting() {
    let plain = [
        ("12,5", "12.500"),
        ("0,125", "0.125"),
        ("1234,567", "1234.567"),
        ("1.234,5", "1234.500"),
        ("-1,234.5", "-1234.500"),
        ("1,234,567", "1234567.000"),
    ];
    for (text, value) in plain {
        assert_eq!(number(None, text).as_deref(), Ok(value), "{text}");
    }
    assert!(number(None, "1,234").unwrap_err().contains("`decimal_comma: true` or `false`"));
    assert_eq!(number(Some(true), "1,234").unwrap(), "1.234");
    assert_eq!(number(Some(false), "1,234").unwrap(), "1234.000");
    assert_eq!(number(Some(true), "1.234").unwrap(), "1234.000");
    assert!(number(Some(true), "12.5").is_err());
    assert!(number(Some(false), "12,5").is_err());
    assert!(number(None, "1,23,4").is_err());
    assert!(read(Csv::default(), "date", "03/04/2025").unwrap_err().contains("`format`"));
}

#[test]
fn quotes_tell_text_from_null() {
    let text = |cell| read(Csv::default().nulls(["NA"]), "string", cell);
    let cases = [
        ("", "null"),
        ("NA", "null"),
        ("\"\"", "\"\""),
        ("\"NA\"", "\"NA\""),
        (" a b ", "\"a b\""),
        (" \" a;\"\"\n\" ", r#"" a;\"\n""#),
        ("5\" disk", r#""5\" disk""#),
    ];
    for (cell, value) in cases {
        assert_eq!(text(cell).as_deref(), Ok(value), "{cell}");
    }
    let bad = [("\"a", "never closed"), ("\"a\"b", "follows a closing quote"), ("a;b", "2 cells, and there are 1")];
    for (cell, cause) in bad {
        assert!(text(cell).unwrap_err().contains(cause), "{cell}");
    }
}

#[test]
fn a_record_may_name_its_columns_or_part_them_by_any_space() {
    let format = |options| Format::csv(options).with(x("list<int>"));
    assert_eq!(decode(&format(Csv::default().header(true)), &[b"y|X\r\n0|[1,2]\r\n"]).rows, [r#"{"x":[1,2]}"#]);
    assert_eq!(
        decode(&format(Csv::default().delimiter("whitespace").columns(["y", "x"])), &[b" 0 \t [1] "]).rows,
        [r#"{"x":[1]}"#]
    );
}

#[test]
fn a_row_that_is_partly_utf_8_is_bad_and_one_in_windows_1252_is_not() {
    let read = |options: Csv, row: &[u8]| decode(&Format::csv(options.columns(["x", "y"])).with(x("string")), &[row]);
    let Outcome { rows, causes } = read(Csv::default(), b"M\xc3\xbcnchen,caf\xe9");
    assert!(rows.is_empty(), "{rows:?}");
    assert!(causes[0].contains("not UTF-8 text, at byte 13") && causes[0].contains("`encoding`"), "{causes:?}");
    assert_eq!(read(Csv::default(), b"M\xfcnchen,caf\xe9").rows, [r#"{"x":"München"}"#]);
    // `ß“` in Windows-1252 happens to be a character of UTF-8.
    assert_eq!(read(Csv::default().encoding("windows-1252"), b"\x84Fu\xdf\x93,1").rows, [r#"{"x":"„Fuß“"}"#]);
}
