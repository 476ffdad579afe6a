//! Who may see data over HTTP. With no token and no `--allow-anonymous`, only this machine may.

use super::{refusal::Refusal, settings::Settings};
use crate::base::{Error, Result, Secret};
use axum::http::{HeaderMap, HeaderName, StatusCode, header, uri::Authority};
use std::net::{IpAddr, SocketAddr};

const NEEDS_TOKEN: &str = "this route needs the daemon's token, as `Authorization: Bearer TOKEN`";
const NEEDS_LOCAL_HOST: &str =
    "without a token, ask by `localhost` or an IP address. Behind a proxy, set a token or --allow-anonymous";
const CLOSED: &str = "Beyond loopback, the routes that show data need a token. Set TINE_HTTP_TOKEN or \
                      --http-token-file, or pass --allow-anonymous";

/// The rule for the routes that show data.
#[derive(Clone)]
pub(super) enum Guard {
    /// A request must carry this bearer token.
    Token(Secret),
    /// Only this machine can connect. So can a foreign page in its browser, through a DNS name that resolves to
    /// loopback (DNS rebinding), and therefore the request's `Host` is checked.
    Loopback,
    /// Every request is allowed.
    Open,
    /// No request is allowed, since other machines can connect and there is no token.
    Closed,
}

impl Guard {
    /// The rule for a daemon that listens on `address`.
    pub fn new(settings: &Settings, address: SocketAddr) -> Result<Self> {
        if let Some(token) = &settings.http_token {
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Error::invalid("the HTTP token must be printable ASCII with no spaces, and not empty"));
            }
            Ok(Self::Token(Secret(token.clone())))
        } else if settings.allow_anonymous {
            Ok(Self::Open)
        } else if address.ip().is_loopback() {
            Ok(Self::Loopback)
        } else {
            tracing::warn!("{CLOSED}");
            Ok(Self::Closed)
        }
    }

    /// Allows or refuses the request that has these headers.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        match self {
            Self::Token(Secret(token)) if has_token(headers, token) => Ok(()),
            Self::Token(_) => Err(Refusal::new(StatusCode::UNAUTHORIZED, NEEDS_TOKEN)),
            Self::Loopback if has_foreign_host(headers) => Err(Refusal::new(StatusCode::FORBIDDEN, NEEDS_LOCAL_HOST)),
            Self::Loopback | Self::Open => Ok(()),
            Self::Closed => Err(Refusal::new(StatusCode::FORBIDDEN, CLOSED)),
        }
    }
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let Some((scheme, given)) = header_text(headers, header::AUTHORIZATION).split_once(' ') else { return false };
    scheme.eq_ignore_ascii_case("bearer") && is_equal_in_constant_time(given.trim().as_bytes(), token.as_bytes())
}

/// Whether `Host` is a DNS name other than `localhost`. A request with no valid `Host` does not come from a browser.
fn has_foreign_host(headers: &HeaderMap) -> bool {
    let Ok(authority) = header_text(headers, header::HOST).parse::<Authority>() else { return false };
    let host = authority.host();
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    !is_address && !host.eq_ignore_ascii_case("localhost")
}

/// A header's value, or empty text if it is missing or not ASCII.
fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The comparison takes as long wherever the bytes differ, so its time tells nothing about the token.
fn is_equal_in_constant_time(given: &[u8], wanted: &[u8]) -> bool {
    let mut differences = 0;
    for (a, b) in given.iter().zip(wanted) {
        differences = std::hint::black_box(differences | (a ^ b));
    }
    given.len() == wanted.len() && differences == 0
}
