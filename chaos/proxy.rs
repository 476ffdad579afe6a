//! Stands between the daemons and each broker, where it can cut a job's connections or lose the reply to its commit.

use crate::kafka;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

/// The API key of the request that commits or aborts.
const END_TXN: i16 = 26;
/// As `scripts/kafka` lays them out above a broker's port: where it listens for the proxy, and where it says that is.
const BEHIND: u16 = 200;
const FRONT: u16 = 300;

#[derive(Default)]
struct Client {
    connections: Vec<Arc<TcpStream>>,
    cut_until: Option<Instant>,
    /// For how long to cut it off after its next commit has gone through.
    loses_commit: Option<Duration>,
}

impl Client {
    fn cut(&mut self, time: Duration) {
        self.cut_until = Some(Instant::now() + time);
        for connection in self.connections.drain(..) {
            drop(connection.shutdown(Shutdown::Both));
        }
    }
}

/// Clients go by their `client.id`.
#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<HashMap<String, Client>>>);

fn broker_ports() -> Vec<u16> {
    kafka::brokers().split(',').map(|address| address.rsplit_once(':').unwrap().1.parse().unwrap()).collect()
}

impl Proxy {
    pub fn start() -> Self {
        let proxy = Self::default();
        for port in broker_ports() {
            let listener = TcpListener::bind(("127.0.0.1", port + FRONT)).unwrap();
            let proxy = proxy.clone();
            std::thread::spawn(move || {
                for client in listener.incoming().flatten() {
                    let proxy = proxy.clone();
                    std::thread::spawn(move || proxy.connect(Arc::new(client), port + BEHIND));
                }
            });
        }
        proxy
    }

    pub fn brokers(&self) -> String {
        broker_ports().iter().map(|port| format!("127.0.0.1:{}", port + FRONT)).collect::<Vec<_>>().join(",")
    }

    /// The first of some that no broker or proxy takes.
    pub fn spare_port(&self) -> u16 {
        broker_ports()[0] + FRONT + 100
    }

    pub fn cut(&self, client: &str, time: Duration) {
        self.0.lock().get_mut(client).unwrap().cut(time);
    }

    /// Returns once a commit has reached its broker.
    pub fn lose_commit_reply(&self, client: &str, then_cut: Duration) {
        self.0.lock().get_mut(client).unwrap().loses_commit = Some(then_cut);
        let began = Instant::now();
        while self.0.lock()[client].loses_commit.is_some() {
            assert!(began.elapsed() < 3 * kafka::TIMEOUT, "{client} never committed");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn connect(&self, client: Arc<TcpStream>, port: u16) -> io::Result<()> {
        let broker = TcpStream::connect(("127.0.0.1", port))?;
        let is_deaf = AtomicBool::new(false);
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        let close = |_: io::Result<()>| [&*client, &broker].map(|side| side.shutdown(Shutdown::Both).ok());
        std::thread::scope(|scope| {
            scope.spawn(|| close(pass_replies(&broker, &client, &is_deaf)));
            close(self.pass_requests(&client, &broker, &is_deaf));
        });
        let others = |known: &mut Client| known.connections.retain(|other| !Arc::ptr_eq(other, &client));
        self.0.lock().values_mut().for_each(others);
        Ok(())
    }

    fn pass_requests(&self, client: &Arc<TcpStream>, mut broker: &TcpStream, is_deaf: &AtomicBool) -> io::Result<()> {
        for is_first in (0..).map(|count| count == 0) {
            let mut frame = vec![0; 4];
            (&**client).read_exact(&mut frame)?;
            frame.resize(4 + u32::from_be_bytes([frame[0], frame[1], frame[2], frame[3]]) as usize, 0);
            (&**client).read_exact(&mut frame[4..])?;
            // After the size: the API key, its version, the correlation id, and the client id with its length.
            let short = |at: usize| i16::from_be_bytes([frame[at], frame[at + 1]]);
            let name = String::from_utf8_lossy(&frame[14..14 + short(12).max(0) as usize]).into_owned();
            let lost_for = {
                let mut clients = self.0.lock();
                let known = clients.entry(name.clone()).or_default();
                if known.cut_until.is_some_and(|until| Instant::now() < until) {
                    break;
                }
                known.connections.extend(is_first.then(|| client.clone()));
                known.loses_commit.take_if(|_| short(4) == END_TXN)
            };
            is_deaf.fetch_or(lost_for.is_some(), SeqCst);
            broker.write_all(&frame)?;
            if let Some(time) = lost_for {
                // Time for the broker to act on it.
                std::thread::sleep(Duration::from_millis(200));
                self.cut(&name, time);
            }
        }
        Ok(())
    }
}

fn pass_replies(mut broker: &TcpStream, mut client: &TcpStream, is_deaf: &AtomicBool) -> io::Result<()> {
    let mut bytes = vec![0; 64 << 10];
    loop {
        match broker.read(&mut bytes)? {
            0 => return Ok(()),
            _ if is_deaf.load(SeqCst) => {}
            count => client.write_all(&bytes[..count])?,
        }
    }
}
