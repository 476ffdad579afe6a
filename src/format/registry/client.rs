//! A client of a schema registry with Confluent's REST API. Its calls block.
//!
//! No message holds the password. A registry that is away or busy gives an `Unavailable` error, which is tried again.

use super::framing::SchemaId;
use crate::base::{Error, Result, Secret, excerpt, http_agent};
use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use ureq::{
    Agent,
    http::{Request, StatusCode, Uri},
};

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

/// The language of a schema.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::format) enum SchemaKind {
    Avro,
    Json,
    Protobuf,
}

impl SchemaKind {
    /// Its name as a schema's `schemaType`.
    fn name(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Json => "JSON",
            Self::Protobuf => "PROTOBUF",
        }
    }

    /// A registry names no type for Avro.
    fn of(schema: &Json) -> Option<Self> {
        let name = schema["schemaType"].as_str().unwrap_or(Self::Avro.name());
        [Self::Avro, Self::Json, Self::Protobuf].into_iter().find(|kind| kind.name() == name)
    }
}

/// A schema, or one that it refers to.
pub(in crate::format) struct SchemaText {
    /// The name by which it is referred to, which for Protobuf is the path of an import.
    pub name: String,
    pub text: String,
}

/// What a registry has under a schema's id.
pub(super) enum Lookup {
    /// The schema, and then all that it refers to.
    Found(Vec<SchemaText>),
    /// The id is not that of a schema of the spout's format, so the records that name it are bad for this cause.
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

    /// Fetches the schema of an id, with all that it refers to.
    pub(super) fn look_up(&self, id: SchemaId, subject: &str, kind: SchemaKind) -> Result<Lookup> {
        let Some(schema) = self.find(id, subject)? else {
            return Ok(Lookup::Unusable(format!("the registry has no schema {id}")));
        };
        let cure = match SchemaKind::of(&schema) {
            Some(found) if found == kind => return Ok(Lookup::Found(self.with_references(schema)?)),
            Some(SchemaKind::Avro) => "`format: {avro: {registry: URL}}` reads it",
            Some(SchemaKind::Json) => "`format: json` reads it",
            Some(SchemaKind::Protobuf) => "`format: {protobuf: {registry: URL}}` reads it",
            None => "Tine has no format for it",
        };
        let found = excerpt(schema["schemaType"].as_str().unwrap_or(SchemaKind::Avro.name()));
        Ok(Lookup::Unusable(format!("its schema {id} is of {found}, and not of {kind:?}. {cure}")))
    }

    /// The language of an id's schema. `None` if the registry lacks the id, or Tine the language.
    pub fn kind_of(&self, id: SchemaId, subject: &str) -> Result<Option<SchemaKind>> {
        Ok(self.find(id, subject)?.as_ref().and_then(SchemaKind::of))
    }

    fn find(&self, id: SchemaId, subject: &str) -> Result<Option<Json>> {
        let SchemaId::Number(number) = id else { return self.find_guid(id) };
        // Only the subject leads to a context other than the default. But producers may have named theirs otherwise.
        match self.call(&format!("/schemas/ids/{number}?subject={}", escaped(subject)), None)? {
            Some(schema) => Ok(Some(schema)),
            None => self.call(&format!("/schemas/ids/{number}"), None),
        }
    }

    /// Any junk may look like a GUID, and a registry before version 8 has no route for them. It then has no such schema.
    fn find_guid(&self, id: SchemaId) -> Result<Option<Json>> {
        let path = format!("/schemas/guids/{id}");
        let (status, json) = self.send(&path, None)?;
        if status == StatusCode::NOT_FOUND {
            // This fails if the URL is not that of a registry at all.
            return self.call("/schemas/ids/1", None).map(|_| None);
        }
        self.read_answer(&path, status, json)
    }

    /// A schema's text, and then those of all that it refers to. Each is fetched once.
    fn with_references(&self, first: Json) -> Result<Vec<SchemaText>> {
        let mut schemas = vec![(String::new(), first)];
        let mut fetched = Vec::new();
        let mut next = 0;
        while next < schemas.len() && next < MAX_REFERENCES {
            let (_, referrer) = &schemas[next];
            for reference in references(referrer) {
                if fetched.contains(&reference) {
                    continue;
                }
                let Reference { name, path } = &reference;
                let Some(schema) = self.call(path, None)? else {
                    return Err(Error::failed(format!(
                        "a schema refers to {path}, which the registry lacks. Register it"
                    )));
                };
                schemas.push((name.clone(), schema));
                fetched.push(reference);
            }
            next += 1;
        }
        let text_of = |schema: &Json| schema["schema"].as_str().unwrap_or_default().to_owned();
        Ok(schemas.into_iter().map(|(name, schema)| SchemaText { name, text: text_of(&schema) }).collect())
    }

    /// The id of a schema in a subject. The schema is registered if it is new.
    pub fn register(&self, subject: &str, kind: SchemaKind, schema: &str) -> Result<u32> {
        let path = subject_path(subject);
        let mut body = json!({"schema": schema});
        // A registry that knows only Avro refuses a type.
        if kind != SchemaKind::Avro {
            body["schemaType"] = kind.name().into();
        }
        // Looking the schema up first needs no right to write.
        let mut answer = self.call(&path, Some(&body))?;
        if answer.is_none() {
            answer = self.call(&format!("{path}/versions"), Some(&body))?;
        }
        id_in(answer.as_ref(), subject)
    }

    /// The id of a subject's latest schema, and its texts.
    pub fn latest(&self, subject: &str) -> Result<(u32, Vec<SchemaText>)> {
        let answer = self.call(&format!("{}/versions/latest", subject_path(subject)), None)?;
        let id = id_in(answer.as_ref(), subject)?;
        Ok((id, self.with_references(answer.unwrap_or_default())?))
    }

    /// Makes a GET, or with a body a POST. Gives `None` if the registry says that it has no such thing.
    fn call(&self, path: &str, body: Option<&Json>) -> Result<Option<Json>> {
        let (status, json) = self.send(path, body)?;
        self.read_answer(path, status, json)
    }

    fn place(&self) -> String {
        format!("the schema registry at {}", self.url)
    }

    fn read_answer(&self, path: &str, status: StatusCode, json: Json) -> Result<Option<Json>> {
        let place = self.place();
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
    fn send(&self, path: &str, body: Option<&Json>) -> Result<(StatusCode, Json)> {
        self.try_send(path, body)
            .map_err(|cause| Error::unavailable(format!("{} does not answer: {cause}", self.place())).caused_by(cause))
    }

    fn try_send(&self, path: &str, body: Option<&Json>) -> Result<(StatusCode, Json), ureq::Error> {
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

fn escaped(subject: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(subject, ESCAPED)
}

fn subject_path(subject: &str) -> String {
    format!("/subjects/{}", escaped(subject))
}

#[derive(PartialEq)]
struct Reference {
    name: String,
    /// Where the registry has it.
    path: String,
}

/// Each schema that a schema refers to. Old records may need one that has been deleted.
fn references(schema: &Json) -> Vec<Reference> {
    let context = context_of(schema["subject"].as_str().unwrap_or_default());
    let mut all = Vec::new();
    for reference in schema["references"].as_array().into_iter().flatten() {
        let subject = reference["subject"].as_str().unwrap_or_default();
        // A subject that names no context is in that of the schema which refers to it.
        let context = if context_of(subject).is_empty() { context } else { "" };
        // To a registry, version -1 is the latest.
        let version = reference["version"].as_i64().unwrap_or(-1);
        all.push(Reference {
            name: reference["name"].as_str().unwrap_or_default().to_owned(),
            path: format!("{}/versions/{version}?deleted=true", subject_path(&format!("{context}{subject}"))),
        });
    }
    all
}

/// The start of a subject such as `:.staging:orders-value`. It is empty in the default context.
fn context_of(subject: &str) -> &str {
    match subject.strip_prefix(":.").and_then(|rest| rest.split_once(':')) {
        Some((_, name)) => &subject[..subject.len() - name.len()],
        None => "",
    }
}

fn id_in(answer: Option<&Json>, subject: &str) -> Result<u32> {
    let id = answer.and_then(|answer| answer["id"].as_u64()?.try_into().ok());
    id.ok_or_else(|| Error::failed(format!("the schema registry has no subject `{subject}`. Register its schema")))
}
