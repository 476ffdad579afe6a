//! A schema registry that follows the REST API which Confluent publishes, with basic authentication and maybe TLS.

use super::helpers::certify;
use native_tls::{Identity, TlsAcceptor};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    sync::Arc,
};

/// The header for the user `me` with the password `p@ss`.
const AUTHORIZATION: &str = "authorization: Basic bWU6cEBzcw==";

#[derive(Default)]
struct Store {
    /// Each schema with its subject. A schema's id is its number within its context, counted from 1.
    schemas: Vec<(String, Json)>,
    is_away: bool,
    lacks_guids: bool,
}

pub struct Registry {
    /// The registry's URL, with the user and password.
    pub url: String,
    store: Arc<Mutex<Store>>,
}

struct Request {
    method: String,
    path: String,
    is_authorized: bool,
    body: Json,
}

struct Response {
    status: u16,
    body: Json,
}

impl Response {
    fn ok(body: Json) -> Self {
        Self { status: 200, body }
    }

    fn not_found(error_code: u32) -> Self {
        Self { status: 404, body: json!({"error_code": error_code, "message": "not found"}) }
    }
}

const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;

/// The start of a subject such as `:.staging:orders-value`. It is empty in the default context.
fn context_of(subject: &str) -> &str {
    subject.rfind(':').map_or("", |end| &subject[..=end])
}

impl Store {
    /// Every schema as the API describes it, with its id and subject.
    fn described(&self) -> Vec<Json> {
        let mut all = Vec::new();
        for (index, (subject, schema)) in self.schemas.iter().enumerate() {
            let in_context =
                self.schemas[..=index].iter().filter(|(other, _)| context_of(other) == context_of(subject));
            let versions = self.schemas[..=index].iter().filter(|(other, _)| other == subject);
            let mut described = schema.clone();
            described["id"] = in_context.count().into();
            described["guid"] = format!("00000000-0000-4000-8000-{index:012x}").into();
            described["subject"] = subject.as_str().into();
            described["version"] = versions.count().into();
            all.push(described);
        }
        all
    }

    fn add(&mut self, subject: &str, schema: Json) -> Json {
        self.schemas.push((subject.to_owned(), schema));
        self.described().pop().unwrap()
    }

    fn answer(&mut self, request: &Request) -> Response {
        if self.is_away {
            return Response { status: 503, body: Json::Null };
        }
        if !request.is_authorized {
            return Response { status: 401, body: json!({"error_code": 40101, "message": "Unauthorized"}) };
        }
        let decoded = request.path.split(['/', '?', '&']).map(|part| percent_decode_str(part).decode_utf8_lossy());
        let decoded: Vec<_> = decoded.skip(1).collect();
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        let mut all = self.described().into_iter();
        match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["schemas", "ids", id, query @ ..]) => {
                // The subject's own schema comes first, in whichever context it is, and then that of the default context.
                let wanted = query.iter().find_map(|parameter| parameter.strip_prefix("subject="));
                let with_id: Vec<Json> = all.filter(|each| each["id"] == id.parse::<u32>().unwrap()).collect();
                let subject_of = |schema: &Json| schema["subject"].as_str().unwrap().to_owned();
                let own = with_id.iter().find(|each| subject_of(each).rsplit(':').next() == wanted);
                let found = own.or_else(|| with_id.iter().find(|each| context_of(&subject_of(each)).is_empty()));
                found.cloned().map_or(Response::not_found(SCHEMA_NOT_FOUND), Response::ok)
            }
            ("GET", ["schemas", "guids", guid, ..]) if !self.lacks_guids => {
                all.find(|each| each["guid"] == *guid).map_or(Response::not_found(SCHEMA_NOT_FOUND), Response::ok)
            }
            ("GET", ["subjects", subject, "versions", version, ..]) => {
                let mut versions = all.filter(|each| each["subject"] == *subject);
                // A version that is no number is `latest`.
                let found = match version.parse::<usize>() {
                    Ok(number) => versions.nth(number - 1),
                    Err(_) => versions.next_back(),
                };
                found.map_or(Response::not_found(SUBJECT_NOT_FOUND), Response::ok)
            }
            ("POST", ["subjects", subject, rest @ ..]) => {
                match all.find(|each| each["subject"] == *subject && each["schema"] == request.body["schema"]) {
                    Some(known) => Response::ok(known),
                    None if rest.first() == Some(&"versions") => Response::ok(self.add(subject, request.body.clone())),
                    None => Response::not_found(SCHEMA_NOT_FOUND),
                }
            }
            _ => Response::not_found(404),
        }
    }
}

/// Gives `None` if the client goes away before its request is whole.
fn read_request(stream: &mut impl BufRead) -> Option<Request> {
    let head: Vec<String> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    let mut first_line = head.first()?.split(' ');
    Some(Request {
        method: first_line.next()?.to_owned(),
        path: first_line.next()?.to_owned(),
        is_authorized: head.iter().any(|line| line.eq_ignore_ascii_case(AUTHORIZATION)),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

/// Answers one request, and closes the connection.
fn serve(stream: impl Read + Write, store: &Mutex<Store>) {
    let mut stream = BufReader::new(stream);
    let Some(request) = read_request(&mut stream) else { return };
    let Response { status, body } = store.lock().answer(&request);
    let body = body.to_string();
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
    write!(stream.get_mut(), "{head}\r\n\r\n{body}").ok();
}

/// Serves TLS by a new certificate, which it leaves in the folder as `registry.crt`.
fn tls_acceptor(folder: &Path) -> TlsAcceptor {
    certify(folder, "registry");
    let certificate = std::fs::read(folder.join("registry.crt")).unwrap();
    let key = std::fs::read(folder.join("registry.key")).unwrap();
    TlsAcceptor::new(Identity::from_pkcs8(&certificate, &key).unwrap()).unwrap()
}

impl Registry {
    /// With a folder, it serves TLS by the `registry.crt` that it leaves there.
    pub fn start(tls: Option<&Path>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://me:p%40ss@{}", listener.local_addr().unwrap());
        let acceptor = tls.map(tls_acceptor);
        let store = Arc::<Mutex<Store>>::default();
        let served = store.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &acceptor {
                    Some(acceptor) => {
                        if let Ok(stream) = acceptor.accept(stream) {
                            serve(stream, &served);
                        }
                    }
                    None => serve(stream, &served),
                }
            }
        });
        Self { url, store }
    }

    /// Adds a schema. Gives the five bytes that a record of it starts with.
    pub fn register(&self, subject: &str, schema: Json) -> Vec<u8> {
        let id = self.store.lock().add(subject, schema)["id"].as_u64().unwrap();
        [&[0], &(id as u32).to_be_bytes()[..]].concat()
    }

    /// The subject and the schema that have this id.
    pub fn schema(&self, id: usize) -> (String, Json) {
        self.store.lock().schemas[id - 1].clone()
    }

    /// Makes it a registry before version 8, which has no route for GUIDs.
    pub fn drop_guids(&self) {
        self.store.lock().lacks_guids = true;
    }

    /// While the registry is away, it answers every request with 503.
    pub fn set_away(&self, is_away: bool) {
        self.store.lock().is_away = is_away;
    }
}
