//! Text that must never be printed.

use super::error::{Error, Result};
use regex::{Captures, Regex};
use std::{borrow::Cow, fmt, path::Path, sync::LazyLock};

/// A password, or a URL that may hold one.
#[derive(Clone, PartialEq)]
pub(crate) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

/// Stars out the passwords of URLs, and the values of keys such as `password`. Columns stay where they were.
pub(crate) fn hide_secrets(text: &str) -> Cow<'_, str> {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        // Each form has two groups: what leads up to the secret, and the secret.
        let in_url = r"(://[^:/\s]*:)(\S*)@";
        let after_key = r#"((?:pass\w*|secret|token)["']?\s*[:=]\s*-?)("[^"]*"?|'[^']*'?|\S+)"#;
        Regex::new(&format!("(?i){in_url}|{after_key}")).expect("the pattern is valid")
    });
    SECRET.replace_all(text, star_out)
}

/// The text of one match, with stars for its secret.
fn star_out(found: &Captures<'_>) -> String {
    let is_in_url = found.get(1).is_some();
    let lead_group = if is_in_url { 1 } else { 3 };
    let lead = &found[lead_group];
    let secret = &found[lead_group + 1];
    let rest = &found[0][lead.len() + secret.len()..];
    // `${VAR}` only names a secret, unless it has a default.
    let is_reference = secret.trim_start_matches(['"', '\'']).starts_with("${") && !secret.contains(":-");
    let shown = if is_reference { secret.to_owned() } else { "*".repeat(secret.chars().count()) };
    format!("{lead}{shown}{rest}")
}

/// A file's text, less the line break that an editor or `echo` leaves at its end.
pub(crate) fn read_secret(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())).caused_by(cause))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_the_rest_is_not() {
        assert_eq!(hide_secrets("url: postgres://me:p@ss@db/x, table: t"), "url: postgres://me:****@db/x, table: t");
        assert_eq!(hide_secrets("https://me@corp:ab@host"), "https://me@corp:**@host");
        assert_eq!(hide_secrets("host=db password=ab user=me"), "host=db password=** user=me");
        assert_eq!(hide_secrets("password: 'a b' # ${X}"), "password: ***** # ${X}");
        assert_eq!(hide_secrets("${PG_PASSWORD:-ab}"), "${PG_PASSWORD:-***");
        for plain in ["registry: http://host:8081/a", "password: ${PASSWORD}", "postgres://me:${PW}@db"] {
            assert_eq!(hide_secrets(plain), plain);
        }
    }
}
