//! Asks a daemon over HTTP, with the token and the certificates of this process's own settings.

use super::settings::Settings;
use crate::base::{Error, Result, Secret, http_agent};
use std::time::Duration;
use ureq::{
    Body,
    http::{Method, Request, Response, StatusCode},
};

const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// An HTTP client for daemons. Its calls block.
#[derive(Clone)]
pub(crate) struct Remote {
    agent: ureq::Agent,
    scheme: &'static str,
    token: Option<Secret>,
}

/// Why a request to a daemon failed.
pub(crate) enum RemoteError {
    /// No daemon was reached, or its answer did not arrive whole.
    NoAnswer(Error),
    /// The daemon answered with an error status.
    Refused(Error),
}

impl From<RemoteError> for Error {
    fn from(failure: RemoteError) -> Self {
        match failure {
            RemoteError::NoAnswer(error) | RemoteError::Refused(error) => error,
        }
    }
}

impl Remote {
    /// `timeout` covers a whole request, up to the last byte of its answer.
    pub fn new(settings: &Settings, timeout: Duration) -> Result<Self> {
        let agent = http_agent(settings.tls_ca.as_deref().or(settings.tls_cert.as_deref()), timeout)?;
        Ok(Self { agent, scheme: settings.scheme(), token: settings.http_token.clone().map(Secret) })
    }

    /// Gives the body of a successful answer. A request with a body is a POST, and one without is a GET.
    pub fn ask(&self, address: &str, path: &str, body: Option<&[u8]>) -> Result<Vec<u8>, RemoteError> {
        let mut answer = self.open(address, path, body)?;
        read_whole(address, &mut answer)
    }

    /// As [`Self::ask`], for an answer that is read as it comes.
    pub fn open(&self, address: &str, path: &str, body: Option<&[u8]>) -> Result<Body, RemoteError> {
        self.request(if body.is_some() { Method::POST } else { Method::GET }, address, path, body.unwrap_or_default())
    }

    /// As [`Self::open`], with any method.
    pub fn request(&self, method: Method, address: &str, path: &str, body: &[u8]) -> Result<Body, RemoteError> {
        let mut response = self.send(method, address, path, body).map_err(|cause| no_answer(address, cause))?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let answer = read_whole(address, response.body_mut())?;
        Err(RemoteError::Refused(error_of(address, response.status(), &answer)))
    }

    fn send(&self, method: Method, address: &str, path: &str, body: &[u8]) -> Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method);
        if let Some(Secret(token)) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.uri(format!("{}://{address}{path}", self.scheme)).body(body)?;
        self.agent.run(request)
    }
}

fn read_whole(address: &str, body: &mut Body) -> Result<Vec<u8>, RemoteError> {
    body.with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(|cause| no_answer(address, cause))
}

fn no_answer(address: &str, cause: ureq::Error) -> RemoteError {
    let error = Error::unavailable(format!("no answer from a daemon at {address} ({cause})"));
    RemoteError::NoAnswer(error.caused_by(cause))
}

/// The error that an answer with an error status stands for. A proxy's answer may have any body.
fn error_of(address: &str, status: StatusCode, body: &[u8]) -> Error {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let message = match json["error"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("{address} answered {status}"),
    };
    match status {
        StatusCode::UNAUTHORIZED => {
            Error::invalid(message).advise("Give it in TINE_HTTP_TOKEN or with --http-token-file")
        }
        StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => Error::invalid(message),
        StatusCode::SERVICE_UNAVAILABLE => Error::unavailable(message),
        _ => Error::failed(message),
    }
}
