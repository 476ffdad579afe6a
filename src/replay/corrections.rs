//! Works out the output that brings a sink from the old topology's rows to the new one's.

use super::{
    listing::{Pair, Pairs, Row},
    sink_edit::{Resend, SinkEdit, SinkSide},
    table::Table,
    workspace::Workspace,
};
use crate::{
    admin::Copier,
    base::{Error, Result},
    data::{ChunkBuilder, Value},
    kafka::{Limits, Record},
    plan::Plan,
    state::{Correction, StateId},
};

/// A page has so many rows at most, and is ended early at so many bytes.
const PAGE_ROWS: usize = if cfg!(test) { 2 } else { 4096 };
const PAGE_BYTES: usize = 256 << 10;

/// The pages of deletes are numbered from 0, and those of other rows from this. So no delete can take a new row.
const FIRST_PAGE_OF_ROWS: u64 = 1 << 63;

/// The rows that a sink has, and those that it should have.
pub(super) struct SinkTables<'a> {
    pub sink: &'a SinkEdit,
    pub old: Table,
    pub new: Table,
}

/// How many corrections a sink gets.
#[derive(Clone, Copy, Default)]
pub(super) struct Corrections {
    pub rows: u64,
    pub deletes: u64,
}

/// Puts corrections into the first shard's partition of the ledger, for its batches to send.
pub(super) struct CorrectionWriter<'a, 'b> {
    pub copier: &'a mut Copier<'b>,
    pub id: StateId,
    pub new: &'a Plan,
    pub limits: &'a Limits,
    pub time_ms: i64,
    /// How many pages there are so far.
    pub pages: u64,
}

impl SinkTables<'_> {
    /// Whether the sink's rows pair up just as those of a state of the job and of the new replay do.
    pub fn are_paired_as(&self, state: &str, old: &Table, new: &Table) -> bool {
        let SinkEdit { old: old_side, new: new_side, needs_old_replay, .. } = self.sink;
        let is_of_state =
            !needs_old_replay && new_side.state == state && old_side.as_ref().is_some_and(|side| side.state == state);
        is_of_state && self.old.key == old.key && self.new.key == new.key
    }

    /// Counts the corrections, and hands them to the writer if there is one.
    pub async fn correct(
        &self,
        mut writer: Option<&mut CorrectionWriter<'_, '_>>,
        workspace: &Workspace,
    ) -> Result<Corrections> {
        let mut corrector = Corrector::new(self)?;
        let mut pairs = Pairs::new(&self.old, &self.new, workspace).await?;
        while let Some(pair) = pairs.next().await? {
            let (gone, wanted) = corrector.count(&pair);
            if let Some(writer) = &mut writer {
                if let Some((row, deletes)) = gone.zip(corrector.deletes.as_mut()) {
                    deletes.add(row, writer).await?;
                }
                if let Some(row) = wanted {
                    corrector.rows.add(row, writer).await?;
                }
            }
        }
        if let Some(writer) = writer {
            for page in corrector.deletes.iter_mut().chain([&mut corrector.rows]) {
                writer.send(page).await?;
            }
        }
        Ok(corrector.counts)
    }
}

/// Says what each key of one sink needs.
pub(super) struct Corrector<'a> {
    resend: Resend,
    /// `None` if the sink is new.
    deletes: Option<Page<'a>>,
    rows: Page<'a>,
    pub counts: Corrections,
}

impl<'a> Corrector<'a> {
    pub fn new(SinkTables { sink, old, new }: &'a SinkTables<'_>) -> Result<Self> {
        Ok(Self {
            resend: sink.resend,
            deletes: sink.old.as_ref().map(|side| Page::new(side, old, true)).transpose()?,
            rows: Page::new(&sink.new, new, false)?,
            counts: Corrections::default(),
        })
    }

    /// Counts a key's corrections. Gives the row that the sink must delete, and the one that it must get.
    pub fn count<'p>(&mut self, pair: &'p Pair) -> (Option<&'p Row>, Option<&'p Row>) {
        let is_same = |old, new| self.deletes.as_ref().is_some_and(|page| page.values(old).eq(self.rows.values(new)));
        let (gone, wanted) = match pair {
            Pair::Old(old) => (Some(old), None),
            _ if self.resend == Resend::Nothing => (None, None),
            Pair::New(new) => (None, Some(new)),
            Pair::Both(old, new) => match self.resend {
                Resend::AllUnderNewKeys => (Some(old), Some(new)),
                Resend::Changed if is_same(old, new) => (None, None),
                Resend::Nothing | Resend::Changed | Resend::All => (None, Some(new)),
            },
        };
        let gone = gone.filter(|row| self.deletes.as_ref().is_some_and(|page| page.is_keyed(row)));
        let wanted = wanted.filter(|row| self.rows.is_keyed(row));
        self.counts.deletes += u64::from(gone.is_some());
        self.counts.rows += u64::from(wanted.is_some());
        (gone, wanted)
    }
}

/// Rows for one sink that are all deletes, or none is.
struct Page<'a> {
    side: &'a SinkSide,
    /// Where a row of the table has each of the sink's fields.
    columns: Vec<usize>,
    key: &'a [usize],
    deletes: bool,
    rows: ChunkBuilder,
}

impl<'a> Page<'a> {
    fn new(side: &'a SinkSide, table: &'a Table, deletes: bool) -> Result<Self> {
        let fields = &side.encoder.writer.fields;
        let columns = fields.names().map(|name| table.fields.index_of(name)).collect::<Result<_>>()?;
        Ok(Self { side, columns, key: &table.key, deletes, rows: ChunkBuilder::new(fields, 0) })
    }

    fn values<'r>(&self, row: &'r Row) -> impl Iterator<Item = &'r Value<'static>> {
        self.columns.iter().map(|&column| &row.values[column])
    }

    /// A record whose one key field is null has no key, so it replaces no other and none can delete it.
    fn is_keyed(&self, row: &Row) -> bool {
        let is_null = matches!(self.key, &[only] if row.values[only].is_null());
        !is_null || self.side.keyed.sink.is_of_view() || self.side.encoder.writer.target().is_some()
    }

    async fn add(&mut self, row: &Row, writer: &mut CorrectionWriter<'_, '_>) -> Result<()> {
        self.rows.push_values(self.columns.iter().map(|&column| &row.values[column]))?;
        if self.rows.len() >= PAGE_ROWS || self.rows.variable_bytes() >= PAGE_BYTES {
            writer.send(self).await?;
        }
        Ok(())
    }
}

impl CorrectionWriter<'_, '_> {
    /// Encodes a page's rows as its sink would, and empties it.
    async fn send(&mut self, page: &mut Page<'_>) -> Result<()> {
        let SinkSide { encoder, keyed, .. } = page.side;
        let rows = std::mem::replace(&mut page.rows, ChunkBuilder::new(&encoder.writer.fields, 0)).finish()?;
        if rows.len() == 0 {
            return Ok(());
        }
        let (outputs, refusals) = encoder.encode(rows, page.deletes, self.limits, self.time_ms)?;
        if let Some(cause) = refusals.first() {
            let message = format!("the sink {} can't take a correction: {cause}", encoder.writer.label);
            if keyed.stops {
                return Err(Error::failed(message).advise("Mend the row in the new topology, or set `on_error: skip`"));
            }
            tracing::warn!("Leaving out {} rows, since {message}", refusals.len());
        }
        let mut bytes = Vec::new();
        for outgoing in outputs.topics.iter().filter(|outgoing| self.new.sink_topics.contains(&outgoing.topic)) {
            for Record { key, payload, headers, timestamp_ms } in outgoing.records() {
                let timestamp_ms = timestamp_ms.unwrap_or(0);
                Correction::Record { topic: outgoing.topic.as_bytes(), key, payload, headers, timestamp_ms }
                    .encode(&mut bytes);
            }
        }
        for lines in &outputs.outbox {
            Correction::Rows { target: lines.target.name().as_bytes(), rows: lines.rows, content: &lines.content }
                .encode(&mut bytes);
        }
        let number = self.pages + if page.deletes { 0 } else { FIRST_PAGE_OF_ROWS };
        self.pages += 1;
        for (piece, bytes) in (0..).zip(Correction::pieces(&bytes)) {
            self.copier.set(0, &Correction::cell(self.id, number, piece), Some(&bytes), None);
        }
        self.copier.commit_if_full().await
    }
}
