//! A client of a schema registry with Confluent's REST API. Its calls block.

use crate::base::{Error, Result, Secret, excerpt, http_agent};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use ureq::Agent;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REFERENCES: usize = 1000;

/// Where a Confluent-style schema registry is.
#[derive(Clone, Debug)]
pub struct SchemaRegistry {
    url: Secret,
    login: Option<Secret>,
    ca_file: Option<PathBuf>,
}

impl SchemaRegistry {
    /// At a URL, which may have a user and password, as in `https://me:secret@registry:8081`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: Secret(url.into()), login: None, ca_file: None }
    }

    /// Sets the user and password of HTTP's basic authentication.
    pub fn login(mut self, user: &str, password: &str) -> Self {
        self.login = Some(Secret(format!("{user}:{password}")));
        self
    }

    /// Trusts the certificates of this PEM file, in place of the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }
}

#[derive(Debug)]
pub(super) struct RegistryClient {
    /// With no password.
    url: String,
    authorization: Option<Secret>,
    agent: Agent,
}

fn encoded(subject: &str) -> String {
    utf8_percent_encode(subject, &const { NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_') }).to_string()
}

impl RegistryClient {
    pub fn new(registry: &SchemaRegistry, base: &Path) -> Result<Self> {
        let parts = registry.url.0.split_once("://").filter(|(scheme, _)| ["http", "https"].contains(scheme));
        let (scheme, rest) =
            parts.ok_or_else(|| Error::invalid("the registry's URL must start with http:// or https://"))?;
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let login = registry
            .login
            .as_ref()
            .map(|login| login.0.clone().into_bytes())
            .or(login.map(|login| percent_decode_str(login).collect()));
        let url = format!("{scheme}://{}", place.trim_end_matches('/'));
        url.parse::<ureq::http::Uri>()
            .map_err(|cause| Error::invalid(format!("the registry's URL is not one: {cause}")))?;
        Ok(Self {
            url,
            authorization: login.map(|login| Secret(format!("Basic {}", STANDARD.encode(login)))),
            agent: http_agent(registry.ca_file.as_ref().map(|path| base.join(path)).as_deref(), TIMEOUT)?,
        })
    }

    /// `None` if the registry says that it has no such thing. With a body it is a POST.
    fn call(&self, path: &str, body: Option<Json>) -> Result<Option<Json>> {
        let (url, place) = (format!("{}{path}", self.url), format!("the schema registry at {}", self.url));
        let mut request = ureq::http::Request::builder().method(if body.is_some() { "POST" } else { "GET" }).uri(url);
        request = request.header("Content-Type", "application/vnd.schemaregistry.v1+json");
        if let Some(Secret(value)) = &self.authorization {
            request = request.header("Authorization", value);
        }
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default());
        let away = |cause: ureq::Error| Error::unavailable(format!("{place} does not answer: {cause}"));
        let mut response = self.agent.run(request.map_err(|cause| away(cause.into()))?).map_err(away)?;
        let json: Json = serde_json::from_slice(&response.body_mut().read_to_vec().map_err(away)?).unwrap_or_default();
        let (status, message) = (response.status(), json["message"].as_str().unwrap_or_default().escape_debug());
        match (status.as_u16(), json["error_code"].as_u64()) {
            (200, _) if json.is_object() => Ok(Some(json)),
            (404, Some(40401..=40403)) => Ok(None),
            (408 | 429 | 500.., _) => Err(Error::unavailable(format!("{place} answers {status}"))),
            (401 | 403, _) => Err(Error::failed(format!("{place} answers {status}. Check its user and password"))),
            (409 | 422, _) => Err(Error::failed(format!(
                "{place} refuses the schema: {message}. Give the sink a `schema` that it takes"
            ))),
            _ => {
                Err(Error::failed(format!("{place} answers {status} for {path}, as no registry would. Check the URL")))
            }
        }
    }

    /// A schema's text, then those of all that it refers to. An inner `Err` is why it is none of Avro.
    pub fn avro_schemas(&self, id: u32) -> Result<Result<Vec<String>, String>> {
        let Some(first) = self.call(&format!("/schemas/ids/{id}"), None)? else {
            return Ok(Err(format!("the registry has no schema {id}")));
        };
        if let Some(kind) = first["schemaType"].as_str().filter(|kind| *kind != "AVRO") {
            return Ok(Err(format!("its schema {id} is of {}, and not of Avro", excerpt(kind))));
        }
        let (mut found, mut paths, mut next) = (vec![first], Vec::new(), 0);
        while let Some(schema) = found.get(next).filter(|_| next < MAX_REFERENCES) {
            for reference in schema["references"].as_array().cloned().unwrap_or_default() {
                let subject = encoded(reference["subject"].as_str().unwrap_or_default());
                let path = format!(
                    "/subjects/{subject}/versions/{}?deleted=true",
                    reference["version"].as_i64().unwrap_or(-1)
                );
                if !paths.contains(&path) {
                    let missing = || {
                        Error::failed(format!("schema {id} refers to {path}, which the registry lacks. Register it"))
                    };
                    found.push(self.call(&path, None)?.ok_or_else(missing)?);
                    paths.push(path);
                }
            }
            next += 1;
        }
        Ok(Ok(found.iter().map(|schema| schema["schema"].as_str().unwrap_or_default().to_owned()).collect()))
    }

    /// The id of a subject's schema, which is registered if it is new. With none given, that of its latest.
    pub fn id(&self, subject: &str, schema: Option<&str>) -> Result<u32> {
        let (path, body) = (format!("/subjects/{}", encoded(subject)), schema.map(|schema| json!({"schema": schema})));
        // Looking it up first needs no right to write.
        let known =
            self.call(&if body.is_some() { path.clone() } else { format!("{path}/versions/latest") }, body.clone())?;
        let answer =
            if known.is_none() && body.is_some() { self.call(&format!("{path}/versions"), body)? } else { known };
        let id = answer.and_then(|answer| answer["id"].as_u64()?.try_into().ok());
        id.ok_or_else(|| Error::failed(format!("the schema registry has no subject `{subject}`. Register its schema")))
    }
}
