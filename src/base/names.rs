//! Users' names and text inside messages.

use super::{
    error::{Error, Result},
    secret::hide_secrets,
};

/// The message for a name that is none of the `known` ones.
pub(crate) fn unknown_name<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
    format!("unknown {what} {}. {}", excerpt(name), suggest(name, known))
}

/// The sentence that follows "unknown name": the nearest candidate, or else all of them.
pub(crate) fn suggest<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    const MAX_LISTED: usize = 30;
    let mut candidates: Vec<String> = candidates.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let wrong: String = wrong.to_lowercase().chars().take(200).collect();
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &name.to_lowercase());
    // About one slip in three characters is still the same word.
    let max_distance = (wrong.chars().count().saturating_sub(1) / 3).max(1);
    let is_near = |name: &str| distance(name) <= max_distance || strsim::jaro_winkler(&wrong, name) > 0.87;
    if let Some(nearest) = candidates.iter().filter(|name| is_near(name)).min_by_key(|name| distance(name)) {
        return format!("Did you mean `{nearest}`?");
    }
    if candidates.is_empty() {
        return "There are none".to_owned();
    }
    if candidates.len() <= MAX_LISTED {
        return format!("The choices are: {}", candidates.join(", "));
    }
    candidates.sort_by_cached_key(|name| distance(name));
    format!("The nearest of the {} choices are: {}", candidates.len(), candidates[..5].join(", "))
}

/// Quotes a piece of input for a message: short, and with no character that could forge a log line.
pub(crate) fn excerpt(input: impl AsRef<[u8]>) -> String {
    const SHOWN_BYTES: usize = 80;
    let input = input.as_ref();
    let mut quoted = String::from("`");
    // More is searched for secrets than is shown, since a password is known only by what follows it.
    let start = String::from_utf8_lossy(&input[..input.len().min(8 * SHOWN_BYTES)]);
    let start = hide_secrets(&start);
    for character in start[..start.floor_char_boundary(SHOWN_BYTES)].chars() {
        if character.is_control() {
            quoted.extend(character.escape_default());
        } else {
            quoted.push(character);
        }
    }
    if input.len() > SHOWN_BYTES {
        quoted.push('…');
    }
    quoted.push('`');
    quoted
}

/// Checks a name that ends up in topics, folders, URLs or metric labels.
pub(crate) fn check_name(what: &str, name: &str, longest: usize) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_only_dots = name.chars().all(|c| c == '.');
    if name.chars().all(allowed) && name.len() <= longest && !is_only_dots {
        return Ok(());
    }
    let rule = format!("Use 1 to {longest} letters, digits, `_`, `-` or `.`");
    Err(Error::invalid(format!("{} can't be the name of a {what}. {rule}", excerpt(name))).about(name))
}

/// A name as one word of a command that a message suggests.
pub(crate) fn shell_word(name: &str) -> String {
    if name.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c)) {
        return name.to_owned();
    }
    format!("'{}'", name.replace('\'', r"'\''"))
}

/// A count with its noun, as in "1 key" or "2 keys".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name_or_lists_all() {
        assert_eq!(suggest("Amont", ["merchant", "amount"]), "Did you mean `amount`?");
        assert_eq!(suggest("zzz", ["merchant", "amount"]), "The choices are: merchant, amount");
    }

    #[test]
    fn an_excerpt_stays_on_one_line() {
        assert_eq!(excerpt("a\nb\u{1b}"), "`a\\nb\\u{1b}`");
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for name in ["", "..", "a/b", "a b"] {
            assert!(check_name("topology", name, 100).is_err(), "{name}");
        }
    }
}
