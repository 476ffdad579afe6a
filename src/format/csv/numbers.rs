//! Numbers with a decimal comma, or with their thousands set apart.

use crate::base::excerpt;
use std::borrow::Cow;

/// The number with a point and no grouping. What is no number is left for its reader to refuse.
///
/// `doubts_points` is for files with semicolons, which mostly come from where a point sets thousands apart.
#[inline]
pub(super) fn plain(text: &str, decimal_comma: Option<bool>, doubts_points: bool) -> Result<Cow<'_, str>, String> {
    if decimal_comma != Some(true) && !text.contains(',') && !(doubts_points && text.contains('.')) {
        return Ok(text.into());
    }
    let (by_comma, by_point) = (read(text, ',', '.'), read(text, '.', ','));
    let quoted = || excerpt(text);
    match (decimal_comma, by_comma, by_point) {
        (None, Some(_), Some(_)) => Err(format!(
            "{} may have a decimal mark, or one between thousands. Say which with `decimal_comma: true` or `false`",
            quoted()
        )),
        (None | Some(true), Some(number), _) | (None | Some(false), _, Some(number)) => Ok(number.into()),
        (Some(is_comma), ..) => Err(format!("{} is not a number under `decimal_comma: {is_comma}`", quoted())),
        (None, ..) => Ok(text.into()),
    }
}

/// `None` if the marks stand where they can't.
fn read(text: &str, decimal: char, grouping: char) -> Option<String> {
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.trim_start_matches(['-', '+']).split(grouping);
    let first = groups.next()?;
    let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3);
    if (whole.contains(grouping) && !is_grouped) || fraction.is_some_and(|digits| digits.contains([',', '.'])) {
        return None;
    }
    Some(whole.replace(grouping, "") + &fraction.map(|digits| format!(".{digits}")).unwrap_or_default())
}
