//! A schema registry that follows the REST API which Confluent publishes, with basic authentication and maybe TLS.

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    sync::Arc,
};

/// `me:p@ss`
const AUTHORIZATION: &str = "authorization: Basic bWU6cEBzcw==";

#[derive(Default)]
struct Held {
    /// Each with its subject. An id is its index, plus one.
    schemas: Vec<(String, Json)>,
    is_away: bool,
}

pub struct Registry {
    /// With the user and password.
    pub url: String,
    held: Arc<Mutex<Held>>,
}

impl Held {
    fn answer(&mut self, method: &str, path: &str, body: &Json) -> (u16, Json) {
        let mut all = self.schemas.iter().zip(1_u32..).map(|((subject, schema), id)| {
            let mut described = schema.clone();
            described["id"] = id.into();
            described["subject"] = subject.as_str().into();
            described
        });
        let (found, code) = match (method, &path.split(['/', '?']).skip(1).collect::<Vec<_>>()[..]) {
            ("GET", ["schemas", "ids", id]) => (all.find(|each| each["id"] == id.parse::<u32>().unwrap()), 40403),
            ("GET", ["subjects", subject, "versions", version, ..]) => {
                let mut versions = all.filter(|each| each["subject"] == *subject);
                (version.parse::<usize>().map_or(versions.clone().last(), |number| versions.nth(number - 1)), 40401)
            }
            ("POST", ["subjects", subject]) => {
                (all.find(|each| each["subject"] == *subject && each["schema"] == body["schema"]), 40403)
            }
            ("POST", ["subjects", subject, "versions"]) => {
                self.schemas.push(((*subject).to_owned(), body.clone()));
                (Some(json!({"id": self.schemas.len()})), 0)
            }
            _ => (None, 404),
        };
        found.map_or((404, json!({"error_code": code, "message": "not found"})), |found| (200, found))
    }
}

fn serve(stream: impl Read + Write, held: &Mutex<Held>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    let mut request = head.first()?.split(' ');
    stream.read_exact(&mut body).ok()?;
    let (status, json) = match held.lock() {
        held if held.is_away => (503, Json::Null),
        _ if !head.iter().any(|line| line == AUTHORIZATION) => {
            (401, json!({"error_code": 40101, "message": "Unauthorized"}))
        }
        mut held => held.answer(request.next()?, request.next()?, &serde_json::from_slice(&body).unwrap_or_default()),
    };
    let json = json.to_string();
    write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{json}", json.len())
        .ok()
}

impl Registry {
    /// With a folder, it serves TLS by the `registry.crt` that it leaves there.
    pub fn start(tls: Option<&Path>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let held = Arc::<Mutex<Held>>::default();
        let url = format!("http{}://me:p%40ss@{}", tls.map_or("", |_| "s"), listener.local_addr().unwrap());
        let acceptor = tls.map(|folder| {
            super::certify(folder, "registry");
            let [certificate, key] =
                ["crt", "key"].map(|end| std::fs::read(folder.join("registry").with_extension(end)).unwrap());
            native_tls::TlsAcceptor::new(native_tls::Identity::from_pkcs8(&certificate, &key).unwrap()).unwrap()
        });
        let served = held.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &acceptor {
                    Some(acceptor) => acceptor.accept(stream).ok().and_then(|stream| serve(stream, &served)),
                    None => serve(stream, &served),
                };
            }
        });
        Self { url, held }
    }

    /// Gives the five bytes that a record of it starts with.
    pub fn register(&self, subject: &str, schema: Json) -> Vec<u8> {
        let schemas = &mut self.held.lock().schemas;
        schemas.push((subject.to_owned(), schema));
        [&[0], &(schemas.len() as u32).to_be_bytes()[..]].concat()
    }

    pub fn schema(&self, id: usize) -> (String, Json) {
        self.held.lock().schemas[id - 1].clone()
    }

    pub fn set_away(&self, is_away: bool) {
        self.held.lock().is_away = is_away;
    }
}
