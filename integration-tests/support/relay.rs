//! A TCP relay in front of brokers that `scripts/kafka` started with KAFKA_PROXIED, for the tests and the chaos run.
//!
//! It can cut off all clients or one, lose the reply to a commit, and make the brokers deny a topic. Otherwise it
//! passes each frame of Kafka's plaintext protocol on as it is. When one side of a connection ends, so does the other.

use super::kafka::TIMEOUT;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

/// The API key of the request that commits or aborts.
const END_TXN: i16 = 26;
const UNKNOWN_TOPIC_OR_PARTITION: u8 = 3;
/// How long a broker gets to act on a commit whose reply is lost, before the client is cut off.
const TIME_TO_COMMIT: Duration = Duration::from_millis(200);

/// Clones share their connections and faults.
#[derive(Clone, Default)]
pub struct Relay {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    connections: Vec<Arc<Connection>>,
    is_cut_for_all: bool,
    denied_topic: Option<String>,
    /// Every client that has sent a request, by its `client.id`.
    clients: HashMap<String, ClientFaults>,
}

#[derive(Default)]
struct ClientFaults {
    cut_until: Option<Instant>,
    /// For how long to cut the client off once its next commit has gone through.
    cut_after_commit: Option<Duration>,
}

struct Connection {
    client: TcpStream,
    broker: TcpStream,
    /// The `client.id` of its first request.
    client_id: OnceLock<String>,
    loses_replies: AtomicBool,
}

/// What becomes of one request.
enum Verdict {
    Pass,
    Refuse,
    /// The broker gets the request. The client gets no reply, and is cut off for so long.
    LoseReply(Duration),
}

impl Relay {
    /// A relay from the port `front` to one broker, which listens on the port `behind`.
    pub fn start(front: u16, behind: u16) -> Self {
        let relay = Self::default();
        relay.add_broker(front, behind);
        relay
    }

    /// Relays from the port `front` to the port `behind` until the process ends.
    pub fn add_broker(&self, front: u16, behind: u16) {
        let listener = TcpListener::bind(("127.0.0.1", front)).unwrap();
        let relay = self.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = relay.clone();
                std::thread::spawn(move || relay.serve(client, behind));
            }
        });
    }

    /// Cuts every client off, and returns when `time` is over.
    pub fn cut(&self, time: Duration) {
        self.cut_until(|| std::thread::sleep(time));
    }

    /// Cuts every client off, and lets them through again once `wait` returns.
    pub fn cut_until(&self, wait: impl FnOnce()) {
        let mut state = self.state.lock();
        state.is_cut_for_all = true;
        for connection in &state.connections {
            connection.close();
        }
        drop(state);
        wait();
        self.state.lock().is_cut_for_all = false;
    }

    /// Cuts one client off for `time`, and returns at once.
    pub fn cut_client(&self, client_id: &str, time: Duration) {
        let mut state = self.state.lock();
        state.faults_of(client_id).cut_until = Some(Instant::now() + time);
        for connection in &state.connections {
            if connection.client_id.get().is_some_and(|id| id == client_id) {
                connection.close();
            }
        }
    }

    /// Loses the reply to a client's next commit, and then cuts the client off. Returns once that commit has come.
    pub fn lose_commit_reply(&self, client_id: &str, then_cut: Duration) {
        self.state.lock().faults_of(client_id).cut_after_commit = Some(then_cut);
        let began = Instant::now();
        while self.state.lock().faults_of(client_id).cut_after_commit.is_some() {
            assert!(began.elapsed() < 3 * TIMEOUT, "{client_id} never committed");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Makes the brokers' metadata call a topic unknown, or with `None` ends that.
    pub fn deny(&self, topic: Option<&str>) {
        self.state.lock().denied_topic = topic.map(str::to_owned);
    }

    /// Relays one client's connection until it ends.
    fn serve(&self, client: TcpStream, broker_port: u16) -> io::Result<()> {
        if self.state.lock().is_cut_for_all {
            return Ok(());
        }
        let broker = TcpStream::connect(("127.0.0.1", broker_port))?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let connection =
            Arc::new(Connection { client, broker, client_id: OnceLock::new(), loses_replies: AtomicBool::new(false) });
        // A cut that began since the check above has missed this connection, and so refuses its first request.
        self.state.lock().connections.push(connection.clone());
        // Either direction ends with an error whenever a side hangs up, which is no news.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                self.pass_replies(&connection).ok();
                connection.close();
            });
            self.pass_requests(&connection).ok();
            connection.close();
        });
        self.state.lock().connections.retain(|other| !Arc::ptr_eq(other, &connection));
        Ok(())
    }

    fn pass_requests(&self, connection: &Connection) -> io::Result<()> {
        let mut broker = &connection.broker;
        loop {
            let request = read_frame(&connection.client)?;
            let client_id = connection.client_id.get_or_init(|| client_id_of(&request));
            let verdict = self.state.lock().judge(client_id, api_key_of(&request));
            match verdict {
                Verdict::Pass => broker.write_all(&request)?,
                Verdict::Refuse => return Ok(()),
                Verdict::LoseReply(cut_for) => {
                    connection.loses_replies.store(true, SeqCst);
                    broker.write_all(&request)?;
                    std::thread::sleep(TIME_TO_COMMIT);
                    self.cut_client(client_id, cut_for);
                }
            }
        }
    }

    fn pass_replies(&self, connection: &Connection) -> io::Result<()> {
        let mut client = &connection.client;
        loop {
            let mut reply = read_frame(&connection.broker)?;
            if let Some(topic) = &self.state.lock().denied_topic {
                call_unknown(topic, &mut reply[4..]);
            }
            if !connection.loses_replies.load(SeqCst) {
                client.write_all(&reply)?;
            }
        }
    }
}

impl State {
    fn faults_of(&mut self, client_id: &str) -> &mut ClientFaults {
        self.clients.get_mut(client_id).unwrap_or_else(|| panic!("the client {client_id} has sent no request"))
    }

    fn judge(&mut self, client_id: &str, api_key: i16) -> Verdict {
        let faults = self.clients.entry(client_id.to_owned()).or_default();
        if self.is_cut_for_all || faults.cut_until.is_some_and(|until| Instant::now() < until) {
            return Verdict::Refuse;
        }
        if api_key == END_TXN
            && let Some(cut_for) = faults.cut_after_commit.take()
        {
            return Verdict::LoseReply(cut_for);
        }
        Verdict::Pass
    }
}

impl Connection {
    fn close(&self) {
        self.client.shutdown(Shutdown::Both).ok();
        self.broker.shutdown(Shutdown::Both).ok();
    }
}

/// One request or reply, with the four bytes of its size in front.
fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(size) as usize];
    frame[..4].copy_from_slice(&size);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

fn api_key_of(request: &[u8]) -> i16 {
    i16::from_be_bytes([request[4], request[5]])
}

/// The client id follows the size, the API key, its version and the correlation id. A null one has the length -1.
fn client_id_of(request: &[u8]) -> String {
    let length = i16::from_be_bytes([request[12], request[13]]).max(0) as usize;
    String::from_utf8_lossy(&request[14..14 + length]).into_owned()
}

/// Sets the error code of `topic`, if `reply` is metadata that lists it.
fn call_unknown(topic: &str, reply: &mut [u8]) {
    // In metadata a topic starts with its error code of two bytes, its name's length plus one, and its name.
    let start = [&[0, 0, topic.len() as u8 + 1], topic.as_bytes()].concat();
    if let Some(at) = reply.windows(start.len()).position(|bytes| bytes == start) {
        reply[at + 1] = UNKNOWN_TOPIC_OR_PARTITION;
    }
}
