//! The parameters of libpq that the client library lacks, or knows only some values of. They are taken out of the URL here.

use crate::base::{Error, Result};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use std::{collections::BTreeMap, env};

/// Each of those that Tine reads, and the variable that stands in for it.
const OWN: [(&str, Option<&str>); 11] = [
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslpassword", None),
    ("sslsni", None),
    ("ssl_min_protocol_version", None),
    ("ssl_max_protocol_version", None),
    ("passfile", Some("PGPASSFILE")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("keepalives_count", None),
];

/// Those that change nothing for Tine. It speaks only UTF-8, and has a name of its own.
const IGNORED: [&str; 6] =
    ["client_encoding", "fallback_application_name", "sslcompression", "krbsrvname", "gsslib", "gssdelegation"];

/// Those that Tine can't honour, each with its values that ask for nothing, and a cure.
const UNSUPPORTED: [(&str, &[&str], &str); 8] = [
    ("gssencmode", &["disable", "prefer"], "Use TLS, by `sslmode`"),
    ("sslcertmode", &["allow"], "Remove it"),
    ("sslcrl", &[], "Remove it, and trust only the server's own authority by `sslrootcert`"),
    ("sslcrldir", &[], "Remove it, and trust only the server's own authority by `sslrootcert`"),
    ("requirepeer", &[], "Remove it"),
    ("require_auth", &[], "To insist on SCRAM, write channel_binding=require"),
    ("service", &[], "Write that service's own parameters in its place"),
    ("replication", &["0", "false", "off", "no"], "Remove it"),
];

/// Their values, by name. It has no `Debug`, since one is a password.
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// Reads them from a URL of either form, or else from the environment. Gives the URL without them too.
    pub fn take_from(url: &str) -> Result<(String, Self)> {
        let of_environment =
            |(name, variable): (&str, Option<&str>)| Some((name.to_owned(), env::var(variable?).ok()?));
        let mut values: BTreeMap<_, _> = OWN.into_iter().filter_map(of_environment).collect();
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        // Each pattern takes any parameter whole, so that none is looked for inside another's value.
        let pattern = if is_url {
            r"(?<before>[?&])(?<name>\w+)=(?<value>[^&]*)"
        } else {
            r"(?<before>^|\s)(?<name>\w+)\s*=\s*(?<value>'(?:\\.|[^'\\])*'|(?:\\.|[^\s\\])*)"
        };
        let rest = Regex::new(pattern).expect("the pattern is valid").replace_all(url, |found: &Captures<'_>| {
            let name = &found["name"];
            if !is_taken(name) {
                return found[0].to_owned();
            }
            let value = &found["value"];
            let value =
                if is_url { percent_decode_str(value).decode_utf8_lossy().into_owned() } else { unquoted(value) };
            values.insert(name.to_owned(), value);
            // A parameter that the library knows keeps the URL whole, and is set anew afterwards.
            format!("{}sslmode=prefer", &found["before"])
        });
        let rest = rest.into_owned();
        let parameters = Self(values);
        for (name, harmless, cure) in UNSUPPORTED {
            if parameters.get(name).is_some_and(|value| !harmless.contains(&value)) {
                return Err(Error::invalid(format!("Tine can't honour this `{name}` in the URL of Postgres. {cure}")));
            }
        }
        Ok((rest, parameters))
    }

    /// To libpq, an empty value is none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

fn is_taken(name: &str) -> bool {
    OWN.iter().any(|(own, _)| *own == name)
        || IGNORED.contains(&name)
        || UNSUPPORTED.iter().any(|(own, ..)| *own == name)
}

/// A value without its quotes and backslashes.
fn unquoted(value: &str) -> String {
    let inner = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(value);
    Regex::new(r"\\(.)").expect("the pattern is valid").replace_all(inner, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_taken_out_of_either_form_of_url() {
        let (url, taken) =
            Parameters::take_from("postgres://db/shop?sslmode=verify-ca&sslrootcert=my%20ca.pem&user=me").unwrap();
        assert_eq!(url, "postgres://db/shop?sslmode=prefer&sslmode=prefer&user=me");
        assert_eq!(taken.get("sslmode"), Some("verify-ca"));
        assert_eq!(taken.get("sslrootcert"), Some("my ca.pem"));

        let (url, taken) =
            Parameters::take_from(r"sslmode = require password='a sslkey=b' sslcert='it\'s here'").unwrap();
        assert_eq!(url, "sslmode=prefer password='a sslkey=b' sslmode=prefer");
        assert_eq!(taken.get("sslmode"), Some("require"));
        assert_eq!(taken.get("sslcert"), Some("it's here"));
    }

    #[test]
    fn one_that_would_make_the_connection_safer_is_never_ignored() {
        assert!(Parameters::take_from("host=db gssencmode=disable").is_ok());
        for name in ["gssencmode", "sslcrl", "require_auth"] {
            let Err(error) = Parameters::take_from(&format!("host=db {name}=require")) else {
                panic!("{name} is taken")
            };
            assert!(error.to_string().contains(name));
        }
    }
}
