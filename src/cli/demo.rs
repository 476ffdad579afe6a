//! `tine demo`: the example topology on librdkafka's in-process broker, fed with made-up payments.

use super::{printer::Printer, scratch::scratch, signals::termination};
use crate::{
    base::{Error, Result},
    data::Decimal,
    engine::{Monitor, Query},
    ledger::KafkaLedger,
    plan::Plan,
    server::{Daemon, Settings},
    spec::Document,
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
const TICKS_WITH_NO_TERMINAL: u64 = 60;

/// Each merchant's count and total, as text.
type Table = BTreeMap<String, (String, String)>;

pub(super) async fn execute(mut settings: Settings, keeps_address: bool) -> Result<()> {
    let failure = |cause: KafkaError| Error::failed(format!("can't start the in-process broker: {cause}"));
    let plan = Plan::new(
        &Document::parse("payments.yaml", TOPOLOGY, Path::new(""), &|_| None, &Default::default())?.topology,
    )?;
    let broker = MockCluster::new(1).map_err(failure)?;
    for (topic, partitions) in [("payments", 4), ("merchant-totals", 4), (&KafkaLedger::topic_of(&plan.name), 1)] {
        broker.create_topic(topic, partitions, 1).map_err(failure)?;
    }
    let folder = scratch()?;
    (settings.brokers, settings.data_dir, settings.kafka) =
        (broker.bootstrap_servers(), folder.path().into(), BTreeMap::new());
    settings.listen = settings.listen.filter(|_| keeps_address);
    let producer = ClientConfig::new().set("bootstrap.servers", &settings.brokers).create().map_err(failure)?;
    let mut daemon = Daemon::planned(plan, settings)?;
    daemon.cluster.in_process = true;

    let query = Query::new(daemon.plan.state("totals")?, &[])?;
    let (monitor, printer, is_live) =
        (daemon.owners.monitors()[0].clone(), Printer::new(), std::io::stdout().is_terminal());
    let mut show = Show { producer, sent: BTreeMap::new(), monitor: &monitor, query, printer, is_live, lines_drawn: 0 };
    let done = CancellationToken::new();
    let showing = async {
        let _ends_daemon = done.drop_guard_ref();
        let outcome = show.run().await;
        show.printer.finish(outcome)
    };
    tokio::try_join!(daemon.run(done.cancelled()), showing).map(drop)
}

struct Show<'a> {
    producer: BaseProducer,
    /// Each merchant's payments and cents, counted apart from Tine.
    sent: BTreeMap<&'static str, (u64, i128)>,
    monitor: &'a Monitor,
    query: Query,
    printer: Printer,
    is_live: bool,
    lines_drawn: usize,
}

impl Show<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut interrupted = pin!(termination()?);
        let ending = if self.is_live { " Ctrl-C ends it." } else { "" };
        self.printer
            .line(format!("{TOPOLOGY}\nRunning this on an in-process broker, with made-up payments.{ending}\n"))?;
        for tick in (1..).take_while(|&tick| tick <= TICKS_WITH_NO_TERMINAL || std::io::stdout().is_terminal()) {
            (0..PAYMENTS_PER_TICK).try_for_each(|_| self.pay())?;
            if tick % if self.is_live { 4 } else { 20 } == 0 {
                self.draw().await?;
            }
            if tokio::time::timeout(TICK, &mut interrupted).await.is_ok() {
                break;
            }
        }
        let text = |&(count, cents): &(u64, i128)| (count.to_string(), Decimal { units: cents, scale: 2 }.to_string());
        let expected: Table = self.sent.iter().map(|(merchant, sent)| ((*merchant).to_owned(), text(sent))).collect();
        for _ in 0..600 {
            if self.totals().await?.1 == expected {
                self.draw().await?;
                let payments: u64 = self.sent.values().map(|(count, _)| count).sum();
                return self
                    .printer
                    .line(format!("All {payments} payments are counted once, and every total is right to the cent."));
            }
            tokio::time::sleep(TICK).await;
        }
        Err(Error::failed("the totals did not come to match the payments that were sent"))
    }

    fn pay(&mut self) -> Result<()> {
        let (merchant, cents) = (MERCHANTS[fastrand::usize(..MERCHANTS.len())], fastrand::i128(99..20_000));
        let sent = self.sent.entry(merchant).or_default();
        *sent = (sent.0 + 1, sent.1 + cents);
        let amount = Decimal { units: cents, scale: 2 };
        let json = format!(r#"{{"id":"{merchant}-{}","merchant":"{merchant}","amount":{amount}}}"#, sent.0);
        self.producer.poll(Duration::ZERO);
        let sent = self.producer.send(BaseRecord::to("payments").key(merchant).payload(&json));
        sent.map_err(|(cause, _)| Error::failed(format!("can't send a payment: {cause}")))
    }

    async fn totals(&self) -> Result<(u64, Table)> {
        let (Some(committed), mut table) = (self.monitor.committed(), Table::new()) else {
            return Ok((0, Table::new()));
        };
        let collect = |json: &[u8]| {
            let row: BTreeMap<&str, &RawValue> =
                serde_json::from_slice(json).map_err(|cause| Error::failed(cause.to_string()))?;
            let text = |field| row.get(field).map_or("", |value| value.get().trim_matches('"')).to_owned();
            table.insert(text("merchant"), (text("count"), text("total")));
            Ok(())
        };
        committed.rows(&self.query, collect).await?;
        Ok((committed.txid.0, table))
    }

    async fn draw(&mut self) -> Result<()> {
        let (txid, table) = self.totals().await?;
        let mut text = format!("{:<12}{:>10}{:>16}   after batch {txid}\n", "merchant", "payments", "total");
        table.iter().for_each(|(merchant, (count, total))| text += &format!("{merchant:<12}{count:>10}{total:>16}\n"));
        let drawn = std::mem::replace(&mut self.lines_drawn, table.len() + 2);
        // Moves up over the last table, and clears from there.
        let erase = if self.is_live && drawn > 0 { format!("\r\x1b[{drawn}A\x1b[J") } else { String::new() };
        self.printer.line(erase + &text)?;
        self.printer.flush()
    }
}
