//! What the benchmark needs from inside the crate. It is not part of the API.

use crate::{
    aggregate::Groups,
    base::{Error, Result},
    data::{Chunk, Origin, Type},
    expr::{Expression, Scope},
    format::{Decoder, Format, JsonEncoder, Records},
    kafka::{Admin, Event, GroupOffset, Reader},
    server::Settings,
};
use std::{hint::black_box, time::Duration};

/// The bare reader: consumes a topic as the Kafka spout does, and only counts the records.
pub fn read_topic(settings: &Settings, topic: &str) -> Result<u64> {
    let cluster = settings.cluster()?;
    let found = Admin::new(&cluster)?.topic(topic)?.ok_or_else(|| Error::failed(format!("no topic {topic}")))?;
    let reader = Reader::new(&cluster, "bare-reader", cluster.memory.fetch, Duration::from_millis(100))?;
    let start = |partition| GroupOffset { topic: topic.into(), partition, offset: 0 };
    reader.assign(&(0..found.partitions as i32).map(start).collect::<Vec<_>>())?;
    let (mut records, mut ended) = (0, 0);
    while ended < found.partitions {
        reader.read(usize::MAX, Duration::from_millis(100), |message| match message.event() {
            Event::End => ended += 1,
            _ => records += 1,
        })?;
    }
    Ok(records)
}

/// One pass over a chunk.
pub type HotLoop = Box<dyn FnMut() -> Result<()>>;

fn decoding(format: &Format, lines: &[Vec<u8>]) -> Result<(Decoder, Records, Chunk)> {
    let (decoder, mut records) =
        (Decoder::new(format, "".as_ref(), false)?, Records::new(Origin { source: "".into(), partition: None }));
    lines.iter().for_each(|line| records.push(0, Some(line)));
    let chunk = decoder.decode(&records, 0)?.chunk;
    Ok((decoder, records, chunk))
}

/// The loops that keyed totals and word count spend their time in.
pub fn hot_loops(payments: &[Vec<u8>], sentences: &[Vec<u8>]) -> Result<Vec<(&'static str, HotLoop)>> {
    let format = Format::json()
        .field("merchant", Type::String)
        .field("amount", Type::Decimal(18, 2))
        .field("ts", Type::Timestamp);
    let (decoder, records, chunk) = decoding(&format, payments)?;
    let (fields, rows) = (decoder.fields.clone(), chunk.clone());
    let decode = move || decoder.decode(&records, 0).map(|chunk| drop(black_box(chunk)));

    let (all, mut groups, mut assigned) = (fields.clone(), Groups::default(), Vec::new());
    let group = move || {
        groups.assign(&chunk.views(&all)[..1], chunk.len(), black_box(&mut assigned));
        Ok(())
    };

    let (encoder, mut json) = (JsonEncoder::new(&fields, false), Vec::new());
    let encode = move || {
        let columns = rows.views(&fields);
        json.clear();
        (0..rows.len())
            .for_each(|row| encoder.write(black_box(&mut json), columns.iter().map(|column| column.get(row))));
        Ok(())
    };

    let (text, _, lines) = decoding(&Format::text(), sentences)?;
    let words = Expression::parse("split(line, ' ')", &Scope { fields: text.fields, functions: Default::default() })?;
    let split = move || words.evaluate(lines.clone(), 0, |_, _, _| Ok(())).map(|words| drop(black_box(words)));
    Ok(vec![
        ("decode JSON", Box::new(decode)),
        ("find a key's group", Box::new(group)),
        ("encode JSON", Box::new(encode)),
        ("split a sentence", Box::new(split)),
    ])
}
