//! Stands in front of a broker that `scripts/kafka` started with KAFKA_PROXIED. It can cut every connection to it, and
//! make it deny a topic.

use parking_lot::Mutex;
use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

const UNKNOWN_TOPIC_OR_PARTITION: u8 = 3;

#[derive(Default)]
struct Shared {
    open: Vec<TcpStream>,
    is_cut: bool,
    denied: Option<String>,
}

pub struct Relay(Arc<Mutex<Shared>>);

impl Relay {
    pub fn start(front: u16, behind: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", front)).unwrap();
        let shared = Arc::<Mutex<Shared>>::default();
        let relay = Self(shared.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut locked = shared.lock();
                if !locked.is_cut
                    && let Ok(broker) = TcpStream::connect(("127.0.0.1", behind))
                {
                    join(&client, &broker, shared.clone());
                    locked.open.extend([client, broker]);
                }
            }
        });
        relay
    }

    pub fn cut(&self, time: Duration) {
        self.cut_until(|| std::thread::sleep(time));
    }

    /// Lets clients through again once `wait` returns.
    pub fn cut_until(&self, wait: impl FnOnce()) {
        let mut shared = self.0.lock();
        shared.is_cut = true;
        for side in shared.open.drain(..) {
            side.shutdown(Shutdown::Both).ok();
        }
        drop(shared);
        wait();
        self.0.lock().is_cut = false;
    }

    /// Makes the broker's metadata call a topic unknown, or with `None` ends that.
    pub fn deny(&self, topic: Option<&str>) {
        self.0.lock().denied = topic.map(str::to_owned);
    }
}

fn join(client: &TcpStream, broker: &TcpStream, shared: Arc<Mutex<Shared>>) {
    let handle = |side: &TcpStream| {
        side.set_nodelay(true).ok();
        side.try_clone().unwrap()
    };
    let [mut from_client, mut to_broker, from_broker, to_client] = [client, broker, broker, client].map(handle);
    std::thread::spawn(move || io::copy(&mut from_client, &mut to_broker));
    std::thread::spawn(move || pass_responses(from_broker, to_client, &shared));
}

fn pass_responses(mut broker: TcpStream, mut client: TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        broker.read_exact(&mut length)?;
        let mut response = vec![0; u32::from_be_bytes(length) as usize];
        broker.read_exact(&mut response)?;
        if let Some(topic) = &shared.lock().denied {
            // In metadata a topic starts with its error code of two bytes, its name's length plus one, and its name.
            let start = [&[0, 0, topic.len() as u8 + 1], topic.as_bytes()].concat();
            if let Some(at) = response.windows(start.len()).position(|bytes| bytes == start) {
                response[at + 1] = UNKNOWN_TOPIC_OR_PARTITION;
            }
        }
        client.write_all(&[&length[..], &response].concat())?;
    }
}
