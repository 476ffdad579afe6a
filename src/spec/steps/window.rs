//! The step `window`.

use super::{
    state::{AGGREGATES, LATE, STATE, TIME, read_state},
    syntax::{Grouping, StepInput, StepSyntax},
};
use crate::{
    operator::{WEEKDAYS, WindowConfig},
    spec::{
        grammar::{
            Section, ValueForm,
            ValueForm::{Count, Duration, Either, Table, Text, Word},
            optional, required,
        },
        node::{Node, Spec},
    },
    topology::Stream,
};

pub(super) const WINDOW: StepSyntax =
    StepSyntax::new("window", Table(&OPTIONS), "It aggregates by time or by count", read).grouping(Grouping::Uses);

const ROWS_OR_TIME: ValueForm = Either(&[Count, Duration]);

const OPTIONS: Section = Section {
    name: "window",
    keys: &[
        STATE,
        optional(
            "tumbling",
            ROWS_OR_TIME,
            "Windows of this size follow one another. Those of months, quarters and years follow the calendar",
        ),
        optional("sliding", Table(&SLIDING), "Windows overlap. They are also called hopping windows"),
        optional("session", Either(&[Duration, Table(&SESSION)]), "A window ends at a gap between its rows"),
        AGGREGATES,
        LATE,
        optional("timezone", Text, "Windows align to this zone's midnight. Default: they align to the epoch"),
        optional(
            "week_starts",
            Word(&WEEKDAYS),
            "Windows of whole weeks start on this day. Default: `thursday`, as 1970 did",
        ),
        TIME,
        optional("ttl", Duration, "Only for windows that count rows: a key is kept for so long. Default: for ever"),
    ],
};

type ReadConfig = fn(&Node) -> Spec<WindowConfig>;

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    if let Some(hopping) = argument.member("hopping") {
        return Err(
            hopping.fault("a hopping window is called `sliding` here. Write `sliding: {length: 5m, slide: 1m}`")
        );
    }
    let options = argument.entries(&OPTIONS)?;
    let kinds: [(&str, ReadConfig); 3] =
        [("tumbling", read_tumbling), ("sliding", read_sliding), ("session", read_session)];
    let (read_config, sizes) = options.one_of(&kinds)?;
    let mut config = read_config(sizes)?;
    if let Some(zone) = options.get("timezone") {
        config = config.timezone(zone.text()?);
    }
    if let Some(day) = options.get("week_starts") {
        config = config.week_starts(day.text()?);
    }
    Ok(input.grouped().window(read_state(&options)?, config, options.require("fields")?.named_texts()?))
}

fn read_tumbling(size: &Node) -> Spec<WindowConfig> {
    read_sizes(size, size)
}

const SLIDING: Section = Section {
    name: "sliding",
    keys: &[
        required("length", ROWS_OR_TIME, "Each window is so long"),
        required("slide", ROWS_OR_TIME, "Each window starts so far after the one before"),
    ],
};

fn read_sliding(node: &Node) -> Spec<WindowConfig> {
    let sizes = node.entries(&SLIDING)?;
    read_sizes(sizes.require("length")?, sizes.require("slide")?)
}

fn read_sizes(length: &Node, slide: &Node) -> Spec<WindowConfig> {
    match (length.count(), slide.count()) {
        (Ok(length), Ok(slide)) => Ok(WindowConfig::sliding_count(length, slide)),
        (Err(_), Err(_)) => read_times(length, slide),
        _ => Err(slide.fault("length and slide must both be numbers of rows, or both be durations such as 10s")),
    }
}

fn read_times(length: &Node, slide: &Node) -> Spec<WindowConfig> {
    let length_parts = parts(length.text()?);
    let slide_parts = parts(slide.text()?);
    let config = match (whole_months(&length_parts), whole_months(&slide_parts)) {
        (Some(length), Some(slide)) => WindowConfig::sliding_months(length, slide),
        _ if length_parts.iter().chain(&slide_parts).any(|(_, unit)| unit.starts_with("quarter")) => {
            return Err(length.fault("a quarter goes only with whole months. Beside days, write its days, such as 91d"));
        }
        _ => WindowConfig::sliding_time(length.duration()?, slide.duration()?),
    };
    let names_months = length_parts.iter().chain(&slide_parts).any(|(_, unit)| months_in(unit).is_some());
    Ok(match (length.duration(), slide.duration()) {
        (Ok(length), Ok(slide)) if names_months => config.in_mean_months(length, slide),
        _ => config,
    })
}

/// Each number of a duration such as `1 year 6 months`, with its unit.
fn parts(mut text: &str) -> Vec<(&str, &str)> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        parts.push((number.trim(), unit));
        text = rest.trim();
    }
    parts
}

fn months_in(unit: &str) -> Option<u32> {
    match unit {
        "M" | "month" | "months" => Some(1),
        "quarter" | "quarters" => Some(3),
        "y" | "yr" | "yrs" | "year" | "years" => Some(12),
        _ => None,
    }
}

/// `None` unless every part is of whole months. A unit alone stands for one of it.
fn whole_months(parts: &[(&str, &str)]) -> Option<u32> {
    let mut months = 0_u32;
    for (number, unit) in parts {
        let count: u32 = if number.is_empty() { 1 } else { number.parse().ok()? };
        months = months.checked_add(count.checked_mul(months_in(unit)?)?)?;
    }
    Some(months)
}

const SESSION: Section = Section {
    name: "session",
    keys: &[
        required("gap", Duration, "A session ends so long after its last row"),
        optional("max_length", Duration, "A session that has no gap ends once it is so long"),
    ],
};

fn read_session(node: &Node) -> Spec<WindowConfig> {
    if node.is_text() {
        return Ok(WindowConfig::session(node.duration()?));
    }
    let sizes = node.entries(&SESSION)?;
    let mut config = WindowConfig::session(sizes.require("gap")?.duration()?);
    if let Some(length) = sizes.get("max_length") {
        config = config.max_length(length.duration()?);
    }
    Ok(config)
}
