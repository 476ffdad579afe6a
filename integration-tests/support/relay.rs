//! Stands in front of a broker that `scripts/kafka` started with KAFKA_PROXIED, and can cut every connection to it.

use parking_lot::Mutex;
use std::{
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

/// The open connections, or `None` while they are cut.
pub struct Relay(Arc<Mutex<Option<Vec<TcpStream>>>>);

impl Relay {
    pub fn start(front: u16, behind: u16) -> Self {
        let (listener, open) =
            (TcpListener::bind(("127.0.0.1", front)).unwrap(), Arc::new(Mutex::new(Some(Vec::new()))));
        let relay = Self(open.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (Some(open), Ok(broker)) = (&mut *open.lock(), TcpStream::connect(("127.0.0.1", behind))) else {
                    continue;
                };
                for pair in [[&client, &broker], [&broker, &client]] {
                    let [mut from, mut to] = pair.map(|side| side.try_clone().unwrap());
                    to.set_nodelay(true).ok();
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
                open.extend([client, broker]);
            }
        });
        relay
    }

    pub fn cut(&self, time: Duration) {
        self.0.lock().take().into_iter().flatten().for_each(|side| drop(side.shutdown(Shutdown::Both)));
        std::thread::sleep(time);
        *self.0.lock() = Some(Vec::new());
    }
}
