//! The ports of the relay that stands between the daemons and each broker, and those that are left for the daemons.

use crate::{kafka, relay::Relay};

/// How far above a broker's own port `scripts/kafka` has it listen for the relay.
const BEHIND: u16 = 200;
/// How far above its own port a broker says that the relay is.
const FRONT: u16 = 300;

fn broker_ports() -> Vec<u16> {
    let mut ports = Vec::new();
    for address in kafka::brokers().split(',') {
        let (_host, port) = address.rsplit_once(':').unwrap();
        ports.push(port.parse().unwrap());
    }
    ports
}

/// One relay in front of all brokers.
pub fn start_relay() -> Relay {
    let relay = Relay::default();
    for port in broker_ports() {
        relay.add_broker(port + FRONT, port + BEHIND);
    }
    relay
}

/// The `--brokers` of a daemon that goes through the relay.
pub fn relayed_brokers() -> String {
    let addresses: Vec<_> = broker_ports().iter().map(|port| format!("127.0.0.1:{}", port + FRONT)).collect();
    addresses.join(",")
}

/// The first of some ports that neither a broker nor the relay takes.
pub fn first_spare() -> u16 {
    broker_ports()[0] + FRONT + 100
}
