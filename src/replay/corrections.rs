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
    /// Counts the corrections, and hands them to the writer if there is one.
    pub async fn correct(
        &self,
        mut writer: Option<&mut CorrectionWriter<'_, '_>>,
        workspace: &Workspace,
    ) -> Result<Corrections> {
        let mut deletes = self.sink.old.as_ref().map(|side| Page::new(side, &self.old, true)).transpose()?;
        let mut rows = Page::new(&self.sink.new, &self.new, false)?;
        let mut counts = Corrections::default();
        let mut pairs = Pairs::new(&self.old, &self.new, workspace).await?;
        while let Some(pair) = pairs.next().await? {
            let (gone, wanted) = match pair {
                Pair::Old(old) => (Some(old), None),
                _ if self.sink.resend == Resend::Nothing => continue,
                Pair::New(new) => (None, Some(new)),
                Pair::Both(old, new) => match self.sink.resend {
                    Resend::AllUnderNewKeys => (Some(old), Some(new)),
                    Resend::Changed if deletes.as_ref().is_some_and(|page| page.values(&old).eq(rows.values(&new))) => {
                        continue;
                    }
                    Resend::Nothing | Resend::Changed | Resend::All => (None, Some(new)),
                },
            };
            if let Some(row) = gone
                && let Some(page) = &mut deletes
                && page.is_keyed(&row)
            {
                counts.deletes += 1;
                page.add(&row, writer.as_deref_mut()).await?;
            }
            if let Some(row) = wanted
                && rows.is_keyed(&row)
            {
                counts.rows += 1;
                rows.add(&row, writer.as_deref_mut()).await?;
            }
        }
        if let Some(writer) = writer {
            for page in deletes.iter_mut().chain([&mut rows]) {
                writer.send(page).await?;
            }
        }
        Ok(counts)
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

    async fn add(&mut self, row: &Row, writer: Option<&mut CorrectionWriter<'_, '_>>) -> Result<()> {
        let Some(writer) = writer else { return Ok(()) };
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
