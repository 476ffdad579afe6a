//! A client of a schema registry with Confluent's REST API. Its calls block.
//!
//! No message holds the password. A registry that is away or busy gives an `Unavailable` error, which is tried again.

use crate::base::{Error, Result, Secret, excerpt, http_agent};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use ureq::{
    Agent,
    http::{Request, StatusCode, Uri},
};

/// In Confluent's wire format a record starts with this byte, and then its schema's id in four big-endian bytes.
pub(in crate::format) const MAGIC_BYTE: u8 = 0;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The references of so many schemas are followed from one id.
const MAX_REFERENCES: usize = 1000;

/// Where a Confluent-style schema registry is.
#[derive(Clone, Debug)]
pub struct SchemaRegistry {
    url: Secret,
    login: Option<Secret>,
    ca_file: Option<PathBuf>,
}

impl SchemaRegistry {
    /// The registry at a URL, which may have a user and password, as in `https://me:secret@registry:8081`.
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

/// The schema's id and the rest of a record, if the record is in Confluent's wire format.
#[inline]
pub(in crate::format) fn split_schema_id(payload: &[u8]) -> Option<(u32, &[u8])> {
    let (&[MAGIC_BYTE, id @ ..], rest) = payload.split_first_chunk::<5>()? else { return None };
    Some((u32::from_be_bytes(id), rest))
}

/// What a registry has under a schema's id.
pub(in crate::format) enum AvroLookup {
    /// The schema's text, and then the texts of all that it refers to.
    Found(Vec<String>),
    /// The id is not that of an Avro schema, so the records that name it are bad for this cause.
    Unusable(String),
}

#[derive(Debug)]
pub(in crate::format) struct RegistryClient {
    /// The URL with no user and password, which messages may show.
    url: String,
    authorization: Option<Secret>,
    agent: Agent,
}

impl RegistryClient {
    /// Checks the settings, and calls no one. A relative `ca_file` starts at `base`.
    pub fn new(registry: &SchemaRegistry, base: &Path) -> Result<Self> {
        let Secret(full_url) = &registry.url;
        let Some((scheme @ ("http" | "https"), rest)) = full_url.split_once("://") else {
            return Err(Error::invalid("the registry's URL must start with http:// or https://"));
        };
        let (login_in_url, address) = match rest.rsplit_once('@') {
            Some((login, address)) => (Some(login), address),
            None => (None, rest),
        };
        let login: Option<Vec<u8>> = match &registry.login {
            Some(Secret(login)) => Some(login.clone().into_bytes()),
            None => login_in_url.map(|login| percent_decode_str(login).collect()),
        };
        let url = format!("{scheme}://{}", address.trim_end_matches('/'));
        if let Err(cause) = url.parse::<Uri>() {
            return Err(Error::invalid(format!("the registry's URL is not one: {cause}")).caused_by(cause));
        }
        let ca_file = registry.ca_file.as_ref().map(|path| base.join(path));
        Ok(Self {
            url,
            authorization: login.map(|login| Secret(format!("Basic {}", STANDARD.encode(login)))),
            agent: http_agent(ca_file.as_deref(), TIMEOUT)?,
        })
    }

    /// Fetches the Avro schema of an id, with all that it refers to.
    pub fn avro_schemas(&self, id: u32) -> Result<AvroLookup> {
        let Some(first) = self.call(&format!("/schemas/ids/{id}"), None)? else {
            return Ok(AvroLookup::Unusable(format!("the registry has no schema {id}")));
        };
        if let Some(kind) = first["schemaType"].as_str()
            && kind != "AVRO"
        {
            return Ok(AvroLookup::Unusable(format!("its schema {id} is of {}, and not of Avro", excerpt(kind))));
        }
        // References are followed breadth first, and each is fetched once.
        let mut schemas = vec![first];
        let mut fetched_paths = Vec::new();
        let mut next = 0;
        while next < schemas.len() && next < MAX_REFERENCES {
            for path in reference_paths(&schemas[next]) {
                if fetched_paths.contains(&path) {
                    continue;
                }
                let Some(schema) = self.call(&path, None)? else {
                    return Err(Error::failed(format!(
                        "schema {id} refers to {path}, which the registry lacks. Register it"
                    )));
                };
                schemas.push(schema);
                fetched_paths.push(path);
            }
            next += 1;
        }
        let texts = schemas.iter().map(|schema| schema["schema"].as_str().unwrap_or_default().to_owned());
        Ok(AvroLookup::Found(texts.collect()))
    }

    /// The id of a schema in a subject. The schema is registered if it is new.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let path = subject_path(subject);
        let body = json!({"schema": schema});
        // Looking the schema up first needs no right to write.
        let mut answer = self.call(&path, Some(&body))?;
        if answer.is_none() {
            answer = self.call(&format!("{path}/versions"), Some(&body))?;
        }
        id_in(answer, subject)
    }

    /// The id of a subject's latest schema.
    pub fn latest_id(&self, subject: &str) -> Result<u32> {
        let answer = self.call(&format!("{}/versions/latest", subject_path(subject)), None)?;
        id_in(answer, subject)
    }

    /// Makes a GET, or with a body a POST. Gives `None` if the registry says that it has no such thing.
    fn call(&self, path: &str, body: Option<&Json>) -> Result<Option<Json>> {
        let place = format!("the schema registry at {}", self.url);
        let (status, json) = self
            .send(path, body)
            .map_err(|cause| Error::unavailable(format!("{place} does not answer: {cause}")).caused_by(cause))?;
        match (status.as_u16(), json["error_code"].as_u64()) {
            (200, _) if json.is_object() => Ok(Some(json)),
            // These codes are for a missing subject, version and schema. Any other 404 is not a registry's.
            (404, Some(40401..=40403)) => Ok(None),
            (408 | 429 | 500.., _) => Err(Error::unavailable(format!("{place} answers {status}"))),
            (401 | 403, _) => Err(Error::failed(format!("{place} answers {status}. Check its user and password"))),
            (409 | 422, _) => {
                let message = json["message"].as_str().unwrap_or_default().escape_debug();
                let cure = "Give the sink a `schema` that it takes";
                Err(Error::failed(format!("{place} refuses the schema: {message}. {cure}")))
            }
            _ => {
                Err(Error::failed(format!("{place} answers {status} for {path}, as no registry would. Check the URL")))
            }
        }
    }

    /// The status and the body of a request's answer. A body that is not JSON is null.
    fn send(&self, path: &str, body: Option<&Json>) -> Result<(StatusCode, Json), ureq::Error> {
        let mut request = Request::builder()
            .method(if body.is_some() { "POST" } else { "GET" })
            .uri(format!("{}{path}", self.url))
            .header("Content-Type", "application/vnd.schemaregistry.v1+json");
        if let Some(Secret(value)) = &self.authorization {
            request = request.header("Authorization", value);
        }
        let request = request.body(body.map(Json::to_string).unwrap_or_default())?;
        let mut response = self.agent.run(request)?;
        let bytes = response.body_mut().read_to_vec()?;
        Ok((response.status(), serde_json::from_slice(&bytes).unwrap_or_default()))
    }
}

fn subject_path(subject: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    format!("/subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

/// The path of each schema that a schema refers to. Old records may need one that has been deleted.
fn reference_paths(schema: &Json) -> Vec<String> {
    let Some(references) = schema["references"].as_array() else { return Vec::new() };
    let mut paths = Vec::new();
    for reference in references {
        let subject = subject_path(reference["subject"].as_str().unwrap_or_default());
        // To a registry, version -1 is the latest.
        let version = reference["version"].as_i64().unwrap_or(-1);
        paths.push(format!("{subject}/versions/{version}?deleted=true"));
    }
    paths
}

fn id_in(answer: Option<Json>, subject: &str) -> Result<u32> {
    let id = answer.and_then(|answer| answer["id"].as_u64()?.try_into().ok());
    id.ok_or_else(|| Error::failed(format!("the schema registry has no subject `{subject}`. Register its schema")))
}
