//! The step `window`.

use super::{
    state::{AGGREGATES, LATE, STATE, TIME, read_state},
    syntax::{Grouping, StepInput, StepSyntax},
};
use crate::{
    operator::WindowConfig,
    spec::{
        grammar::{
            Section, ValueForm,
            ValueForm::{Count, Duration, Either, Table, Text},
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
        optional("tumbling", ROWS_OR_TIME, "Windows of this size follow one another"),
        optional("sliding", Table(&SLIDING), "Windows overlap. They are also called hopping windows"),
        optional("session", Either(&[Duration, Table(&SESSION)]), "A window ends at a gap between its rows"),
        AGGREGATES,
        LATE,
        optional("timezone", Text, "Windows align to this zone's midnight. Default: they align to the epoch"),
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
        (Err(_), Err(_)) => Ok(WindowConfig::sliding_time(length.duration()?, slide.duration()?)),
        _ => Err(slide.fault("length and slide must both be numbers of rows, or both be durations such as 10s")),
    }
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
