//! Who may see data over HTTP.

use super::settings::Settings;
use crate::base::{Error, Result, Secret};
use axum::http::{HeaderMap, StatusCode, header};
use std::net::{IpAddr, SocketAddr};

#[derive(Clone)]
pub(super) enum Guard {
    Token(Secret),
    /// Only this machine can connect. A page in its browser still could, under a name of its own that resolves here.
    Loopback,
    Open,
    Closed,
}

/// It takes as long wherever they differ.
fn is_same(given: &[u8], wanted: &[u8]) -> bool {
    let differences = given.iter().zip(wanted).fold(0, |found, (a, b)| std::hint::black_box(found | (a ^ b)));
    given.len() == wanted.len() && differences == 0
}

impl Guard {
    pub fn new(settings: &Settings, address: SocketAddr) -> Result<Self> {
        Ok(match &settings.http_token {
            Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(Error::invalid("the HTTP token must be printable ASCII with no spaces, and not empty"));
            }
            Some(token) => Self::Token(Secret(token.clone())),
            None if settings.allow_anonymous => Self::Open,
            None if address.ip().is_loopback() => Self::Loopback,
            None => {
                tracing::warn!("{CLOSED}");
                Self::Closed
            }
        })
    }

    /// Gives the status and the reason of a refusal.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match self {
            Self::Open => Ok(()),
            Self::Closed => Err((StatusCode::FORBIDDEN, CLOSED)),
            Self::Token(Secret(token)) => {
                let given = header(header::AUTHORIZATION)
                    .split_once(' ')
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                let is_right = given.is_some_and(|(_, given)| is_same(given.trim().as_bytes(), token.as_bytes()));
                is_right.then_some(()).ok_or((
                    StatusCode::UNAUTHORIZED,
                    "this route needs the daemon's token, as `Authorization: Bearer TOKEN`",
                ))
            }
            Self::Loopback => {
                let host = header(header::HOST).parse::<axum::http::uri::Authority>();
                let is_local = |host: &str| {
                    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                };
                let refusal = "without a token, ask by `localhost` or an IP address. Behind a proxy, set a token or --allow-anonymous";
                host.ok().is_none_or(|host| is_local(host.host())).then_some(()).ok_or((StatusCode::FORBIDDEN, refusal))
            }
        }
    }
}

const CLOSED: &str = "Beyond loopback, the routes that show data need a token. Set TINE_HTTP_TOKEN or --http-token-file, or pass --allow-anonymous";
