//! Asks a daemon over HTTP, with the token and the certificates of this process's own settings.

use super::settings::Settings;
use crate::base::{Error, Result, Secret, http_agent};
use std::time::Duration;
use ureq::Body;

const MAX_ANSWER_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Remote {
    agent: ureq::Agent,
    scheme: &'static str,
    token: Option<Secret>,
}

impl Remote {
    pub fn new(settings: &Settings, timeout: Duration) -> Result<Self> {
        let agent = http_agent(settings.tls_ca.as_deref().or(settings.tls_cert.as_deref()), timeout)?;
        Ok(Self { agent, scheme: settings.scheme(), token: settings.http_token.clone().map(Secret) })
    }

    /// Gives the body of a good answer. With a body it is a POST. It blocks.
    pub fn ask(&self, address: &str, path: &str, body: Option<&[u8]>) -> Result<Vec<u8>> {
        read(address, &mut self.open(address, path, body)?)
    }

    /// As [`Self::ask`], for an answer that is read as it comes.
    pub fn open(&self, address: &str, path: &str, body: Option<&[u8]>) -> Result<Body> {
        let mut request = ureq::http::Request::builder().method(if body.is_some() { "POST" } else { "GET" });
        if let Some(Secret(token)) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.uri(format!("{}://{address}{path}", self.scheme)).body(body.unwrap_or_default());
        let response = request.map_err(ureq::Error::from).and_then(|request| self.agent.run(request));
        let mut response = response.map_err(|cause| no_answer(address, &cause))?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let body = read(address, response.body_mut())?;
        let (status, json) =
            (response.status(), serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default());
        let message = json["error"].as_str().map_or_else(|| format!("{address} answered {status}"), str::to_owned);
        Err(match status.as_u16() {
            401 => Error::invalid(message).advise("Give it in TINE_HTTP_TOKEN or with --http-token-file"),
            400 | 404 => Error::invalid(message),
            503 => Error::unavailable(message),
            _ => Error::failed(message),
        })
    }
}

fn read(address: &str, body: &mut Body) -> Result<Vec<u8>> {
    body.with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(|cause| no_answer(address, &cause))
}

fn no_answer(address: &str, cause: &ureq::Error) -> Error {
    Error::unavailable(format!("no answer from a daemon at {address} ({cause})"))
}
