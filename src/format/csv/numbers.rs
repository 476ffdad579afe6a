//! Numbers with a decimal comma, or with their thousands set apart.

use super::dialect::Dialect;
use crate::base::excerpt;
use std::borrow::Cow;

/// Rewrites a number with a decimal point and no grouping. Text that is no number is left for its reader to refuse.
///
/// Without the `decimal_comma` option, a number is read in whichever way it can be, and refused if it can be in both.
#[inline]
pub(super) fn normalize(text: &str, decimal_comma: Option<bool>, dialect: Dialect) -> Result<Cow<'_, str>, String> {
    // Files with semicolons mostly come from countries where a point sets thousands apart.
    let doubts_points = dialect == Dialect::SEMICOLON;
    let is_plain = decimal_comma != Some(true) && !text.contains(',') && !(doubts_points && text.contains('.'));
    if is_plain {
        return Ok(text.into());
    }
    let by_comma = read_with_marks(text, ',', '.');
    let by_point = read_with_marks(text, '.', ',');
    if let Some(is_comma) = decimal_comma {
        let number = if is_comma { by_comma } else { by_point };
        let refusal = || format!("{} is not a number under `decimal_comma: {is_comma}`", excerpt(text));
        return number.map(Cow::from).ok_or_else(refusal);
    }
    match (by_comma, by_point) {
        (Some(_), Some(_)) => {
            let cure = "Say which with `decimal_comma: true` or `false`";
            Err(format!("{} may have a decimal mark, or one between thousands. {cure}", excerpt(text)))
        }
        (Some(number), None) | (None, Some(number)) => Ok(number.into()),
        (None, None) => Ok(text.into()),
    }
}

/// The number in its plain form, given its two marks. `None` if a mark stands where it can't.
fn read_with_marks(text: &str, decimal_mark: char, grouping_mark: char) -> Option<String> {
    let (whole, fraction) = match text.split_once(decimal_mark) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (text, None),
    };
    if whole.contains(grouping_mark) && !is_grouped_in_thousands(whole, grouping_mark) {
        return None;
    }
    if fraction.is_some_and(|digits| digits.contains([',', '.'])) {
        return None;
    }
    let mut number = whole.replace(grouping_mark, "");
    if let Some(digits) = fraction {
        number.push('.');
        number.push_str(digits);
    }
    Some(number)
}

fn is_grouped_in_thousands(whole: &str, mark: char) -> bool {
    let mut groups = whole.trim_start_matches(['-', '+']).split(mark);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3)
}
