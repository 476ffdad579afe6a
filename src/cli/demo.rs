//! `tine demo`: the example topology on librdkafka's in-process broker, fed with made-up payments.
//!
//! The demo keeps its own totals of what it sends, and succeeds only if the job's committed state comes to equal them.

use super::{printer::Printer, scratch::scratch, signals::termination};
use crate::{
    base::{Error, Result, Txid},
    data::Decimal,
    engine::{Monitor, Query},
    ledger::KafkaLedger,
    plan::Plan,
    server::{Daemon, Settings},
    spec::Document,
    topology::Registry,
};
use rdkafka::{
    ClientConfig,
    error::KafkaError,
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord},
};
use serde_json::value::RawValue;
use std::{collections::BTreeMap, io::IsTerminal, path::Path, pin::pin, time::Duration};
use tokio_util::sync::CancellationToken;

const TOPOLOGY: &str = include_str!("../../config/payments.yaml");
const MERCHANTS: [&str; 6] = ["bakery", "bookshop", "cinema", "florist", "grocer", "railway"];
const TICK: Duration = Duration::from_millis(50);
const PAYMENTS_PER_TICK: usize = 100;
/// With no terminal, no one can press Ctrl-C, so the demo stops sending after this many ticks.
const TICKS_WITH_NO_TERMINAL: u64 = 60;
/// How many ticks the job gets to commit the last payments.
const TICKS_TO_CATCH_UP: usize = 600;

/// Runs the demo. It serves HTTP only if `settings.listen` has an address.
pub(super) async fn execute(mut settings: Settings) -> Result<()> {
    let document = Document::parse("payments.yaml", TOPOLOGY, Path::new(""), &|_| None, &Registry::default())?;
    let plan = Plan::new(&document.topology)?;
    let broker = MockCluster::new(1).map_err(broker_failure)?;
    for (topic, partitions) in [("payments", 4), ("merchant-totals", 4), (&KafkaLedger::topic_of(&plan.name), 1)] {
        broker.create_topic(topic, partitions, 1).map_err(broker_failure)?;
    }
    let folder = scratch()?;
    settings.brokers = broker.bootstrap_servers();
    settings.data_dir = folder.path().into();
    settings.kafka.clear();
    let producer = ClientConfig::new().set("bootstrap.servers", &settings.brokers).create().map_err(broker_failure)?;
    let mut daemon = Daemon::planned(plan, settings)?;
    daemon.cluster.in_process = true;

    let monitor = daemon.owners.monitors()[0].clone();
    let mut demo = Demo {
        producer,
        sent: BTreeMap::new(),
        monitor: &monitor,
        query: Query::new(daemon.plan.state("totals")?, &[])?,
        printer: Printer::new(),
        is_terminal: std::io::stdout().is_terminal(),
        lines_drawn: 0,
    };
    let done = CancellationToken::new();
    let showing = async {
        let _ends_daemon = done.drop_guard_ref();
        let outcome = demo.run().await;
        demo.printer.finish(outcome)
    };
    tokio::try_join!(daemon.run(done.cancelled()), showing)?;
    Ok(())
}

fn broker_failure(cause: KafkaError) -> Error {
    Error::failed(format!("can't start the in-process broker: {cause}")).caused_by(cause)
}

/// What was sent for one merchant, counted apart from Tine.
#[derive(Default)]
struct Sent {
    payments: u64,
    cents: i128,
}

/// One merchant's figures, as they are printed.
#[derive(PartialEq)]
struct Figures {
    count: String,
    total: String,
}

/// The job's state as of one committed batch.
struct Totals {
    txid: Txid,
    by_merchant: BTreeMap<String, Figures>,
}

/// Sends the payments, and draws the table of totals.
struct Demo<'a> {
    producer: BaseProducer,
    sent: BTreeMap<&'static str, Sent>,
    monitor: &'a Monitor,
    /// Reads all rows of the state `totals`.
    query: Query,
    printer: Printer,
    /// On a terminal, each table is drawn over the one before.
    is_terminal: bool,
    /// The height of the last table.
    lines_drawn: usize,
}

impl Demo<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut interrupted = pin!(termination()?);
        let ending = if self.is_terminal { " Ctrl-C ends it." } else { "" };
        self.printer
            .line(format!("{TOPOLOGY}\nRunning this on an in-process broker, with made-up payments.{ending}\n"))?;
        let ticks_per_table = if self.is_terminal { 4 } else { 20 };
        for tick in 1.. {
            if tick > TICKS_WITH_NO_TERMINAL && !std::io::stdout().is_terminal() {
                break;
            }
            for _ in 0..PAYMENTS_PER_TICK {
                self.pay()?;
            }
            if tick % ticks_per_table == 0 {
                self.draw().await?;
            }
            if tokio::time::timeout(TICK, &mut interrupted).await.is_ok() {
                break;
            }
        }
        self.confirm().await
    }

    /// Waits until the committed totals equal what was sent, and says so.
    async fn confirm(&mut self) -> Result<()> {
        let mut expected = BTreeMap::new();
        for (&merchant, sent) in &self.sent {
            let total = Decimal { units: sent.cents, scale: 2 };
            let figures = Figures { count: sent.payments.to_string(), total: total.to_string() };
            expected.insert(merchant.to_owned(), figures);
        }
        for _ in 0..TICKS_TO_CATCH_UP {
            if self.totals().await?.by_merchant == expected {
                self.draw().await?;
                let payments: u64 = self.sent.values().map(|sent| sent.payments).sum();
                let verdict =
                    format!("All {payments} payments are counted once, and every total is right to the cent.");
                return self.printer.line(verdict);
            }
            tokio::time::sleep(TICK).await;
        }
        Err(Error::failed("the totals did not come to match the payments that were sent"))
    }

    fn pay(&mut self) -> Result<()> {
        let merchant = MERCHANTS[fastrand::usize(..MERCHANTS.len())];
        let cents = fastrand::i128(99..20_000);
        let sent = self.sent.entry(merchant).or_default();
        sent.payments += 1;
        sent.cents += cents;
        let amount = Decimal { units: cents, scale: 2 };
        let json = format!(r#"{{"id":"{merchant}-{}","merchant":"{merchant}","amount":{amount}}}"#, sent.payments);
        self.producer.poll(Duration::ZERO);
        let queued = self.producer.send(BaseRecord::to("payments").key(merchant).payload(&json));
        queued.map_err(|(cause, _)| Error::failed(format!("can't send a payment: {cause}")).caused_by(cause))
    }

    async fn totals(&self) -> Result<Totals> {
        let mut by_merchant = BTreeMap::new();
        let Some(committed) = self.monitor.committed() else {
            return Ok(Totals { txid: Txid(0), by_merchant });
        };
        let collect = |json: &[u8]| {
            let row: BTreeMap<&str, &RawValue> =
                serde_json::from_slice(json).map_err(|cause| Error::failed(cause.to_string()).caused_by(cause))?;
            let text = |field| row.get(field).map_or("", |value| value.get().trim_matches('"')).to_owned();
            by_merchant.insert(text("merchant"), Figures { count: text("count"), total: text("total") });
            Ok(())
        };
        committed.rows(&self.query, collect).await?;
        Ok(Totals { txid: committed.txid, by_merchant })
    }

    async fn draw(&mut self) -> Result<()> {
        let Totals { txid, by_merchant } = self.totals().await?;
        let mut text = String::new();
        if self.is_terminal && self.lines_drawn > 0 {
            // These escape codes move up over the last table, and clear the screen from there.
            text += &format!("\r\x1b[{}A\x1b[J", self.lines_drawn);
        }
        text += &format!("{:<12}{:>10}{:>16}   after batch {txid}\n", "merchant", "payments", "total");
        for (merchant, Figures { count, total }) in &by_merchant {
            text += &format!("{merchant:<12}{count:>10}{total:>16}\n");
        }
        // The table has a heading above its rows, and an empty line below.
        self.lines_drawn = by_merchant.len() + 2;
        self.printer.line(text)?;
        self.printer.flush()
    }
}
