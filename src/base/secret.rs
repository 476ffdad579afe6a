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
        let named = r#"((?:pass\w*|secret|token)["']?\s*[:=]\s*-?)("[^"]*"?|'[^']*'?|\S+)"#;
        Regex::new(&format!(r"(?i)(://[^:/\s]*:)(\S*)@|{named}")).expect("the pattern is valid")
    });
    SECRET.replace_all(text, |found: &Captures<'_>| {
        let [lead, secret] = if found.get(1).is_some() { [&found[1], &found[2]] } else { [&found[3], &found[4]] };
        let is_reference = secret.trim_start_matches(['"', '\'']).starts_with("${") && !secret.contains(":-");
        let shown = if is_reference { secret.to_owned() } else { "*".repeat(secret.chars().count()) };
        format!("{lead}{shown}{}", &found[0][lead.len() + secret.len()..])
    })
}

/// A file's text, less the line break that an editor or `echo` leaves at its end.
pub(crate) fn read_secret(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())))?;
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
