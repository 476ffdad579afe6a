//! What the benchmark needs from inside the crate. It is not part of the API.

use crate::{
    aggregate::Groups,
    base::{Error, Result},
    data::{Chunk, Fields, Origin, Type},
    expr::{Expression, Scope},
    format::{Decoder, Format, JsonEncoder, Records},
    kafka::{Admin, Event, FetchLimits, GroupOffset, Reader},
    server::Settings,
};
use std::{hint::black_box, time::Duration};

/// The bare reader: consumes a topic as the Kafka spout does, and only counts the records.
pub fn read_topic(settings: &Settings, topic: &str) -> Result<u64> {
    let cluster = settings.cluster()?;
    let found = Admin::new(&cluster)?.topic(topic)?.ok_or_else(|| Error::failed(format!("no topic {topic}")))?;
    let reader =
        Reader::new(&cluster, "bare-reader", FetchLimits::large(cluster.memory.fetch), Duration::from_millis(100))?;
    let start = |partition| GroupOffset { topic: topic.into(), partition, offset: 0 };
    reader.assign(&(0..found.partitions as i32).map(start).collect::<Vec<_>>())?;
    let mut records = 0;
    let mut ended = 0;
    while ended < found.partitions {
        reader.read(usize::MAX, Duration::from_millis(100), |message| match message.event() {
            Event::End => ended += 1,
            _ => records += 1,
        })?;
    }
    Ok(records)
}

/// A call makes one pass over a chunk.
pub type HotLoop = Box<dyn FnMut() -> Result<()>>;

/// The loops that keyed totals and word count spend their time in, each with its name.
pub fn hot_loops(payments: &[Vec<u8>], sentences: &[Vec<u8>]) -> Result<Vec<(&'static str, HotLoop)>> {
    let format = Format::json()
        .field("merchant", Type::String)
        .field("amount", Type::Decimal(18, 2))
        .field("ts", Type::Timestamp);
    let Input { decoder, records, chunk } = Input::new(&format, payments)?;
    let fields = decoder.fields.clone();
    Ok(vec![
        ("decode JSON", decode_loop(decoder, records)),
        ("find a key's group", group_loop(fields.clone(), chunk.clone())),
        ("encode JSON", encode_loop(fields, chunk)),
        ("split a sentence", split_loop(sentences)?),
    ])
}

/// A loop's input, before and after decoding.
struct Input {
    decoder: Decoder,
    records: Records,
    chunk: Chunk,
}

impl Input {
    fn new(format: &Format, lines: &[Vec<u8>]) -> Result<Self> {
        let decoder = Decoder::new(format, "".as_ref(), false)?;
        let mut records = Records::new(Origin { source: "".into(), partition: None });
        for line in lines {
            records.push(0, Some(line));
        }
        let chunk = decoder.decode(&records, 0)?.chunk;
        Ok(Self { decoder, records, chunk })
    }
}

fn decode_loop(decoder: Decoder, records: Records) -> HotLoop {
    Box::new(move || {
        black_box(decoder.decode(&records, 0)?);
        Ok(())
    })
}

/// Groups the rows by their first field.
fn group_loop(fields: Fields, chunk: Chunk) -> HotLoop {
    let mut groups = Groups::default();
    let mut assigned = Vec::new();
    Box::new(move || {
        groups.assign(&chunk.views(&fields)[..1], chunk.len(), black_box(&mut assigned));
        Ok(())
    })
}

fn encode_loop(fields: Fields, chunk: Chunk) -> HotLoop {
    let encoder = JsonEncoder::new(&fields, false);
    let mut json = Vec::new();
    Box::new(move || {
        let columns = chunk.views(&fields);
        json.clear();
        for row in 0..chunk.len() {
            encoder.write(black_box(&mut json), columns.iter().map(|column| column.get(row)));
        }
        Ok(())
    })
}

fn split_loop(sentences: &[Vec<u8>]) -> Result<HotLoop> {
    let Input { decoder, chunk, .. } = Input::new(&Format::text(), sentences)?;
    let scope = Scope::of(decoder.fields);
    let split = Expression::parse("split(line, ' ')", &scope)?;
    Ok(Box::new(move || {
        black_box(split.evaluate(chunk.clone(), 0, |_, _, _| Ok(()))?);
        Ok(())
    }))
}
