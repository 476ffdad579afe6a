//! The keys of spouts, sinks and formats.

use super::{
    Key, NAMES, Section,
    ValueForm::{self, Duration, Either, Flag, Named, Nothing, OneOf, Sql, Table, Text, Word},
    may, must,
};

pub(super) const A_SINK: ValueForm = Either(&[Word(&["stdout"]), Table(&SINK)]);
pub(super) const ON_ERROR: ValueForm = Either(&[Word(&["stop", "skip"]), Table(&DEAD_LETTER)]);

pub const SPOUT: Section = Section {
    name: "spout",
    keys: &[
        may("kafka", Table(&KAFKA_SPOUT), "Reads topics, without end"),
        may("file", Table(&FILE_SPOUT), "Reads files, and then ends"),
        may("format", OneOf(&FORMAT), "How records are written. Default: `json`"),
        may("envelope", Word(&["debezium"]), "Reads a change event's `after`, or for a delete its `before`"),
        may(
            "fields",
            Named(&Either(&[Text, Table(&FIELD)])),
            "What to read of a record: a type each, or a type with options",
        ),
        may(
            "tombstones",
            Word(&["skip", "keep"]),
            "A tombstone that is kept is a row whose payload's fields are null. Default: `skip`",
        ),
        may("event_time", Either(&[Text, Table(&EVENT_TIME)]), "The field that windows, joins and `ttl` go by"),
        may("load_first", Flag, "Catches up at each start before any other spout is read, as a table's spout should"),
        may("on_error", ON_ERROR, "What becomes of a record that can't be read. Default: `stop`"),
    ],
};

pub const KAFKA_SPOUT: Section = Section {
    name: "kafka spout",
    keys: &[
        may("topics", NAMES, "They must exist"),
        may("pattern", Text, "A regular expression for whole names of topics"),
        may(
            "mode",
            Word(&["opaque", "transactional"]),
            "Whether a replayed batch may hold other records. Both are exactly-once. Default: `opaque`",
        ),
        may(
            "start",
            Either(&[Word(&["earliest", "latest"]), Text]),
            "Or a timestamp. It counts only at the spout's very first start. Default: `earliest`",
        ),
    ],
};

pub const FILE_SPOUT: Section = Section {
    name: "file spout",
    keys: &[must("path", Text, "A glob of plain or gzipped files, which are read in the order of their names")],
};

pub const FIELD: Section = Section {
    name: "field",
    keys: &[
        must("type", Text, "bool, int, float, string, bytes, date, timestamp, json, `decimal(p,s)` or `list<T>`"),
        may(
            "from",
            Text,
            "A path such as `card.country`, `items[0].sku` or `[\"a.b\"]`. Or `$key`, `$topic`, `$partition`, `$offset`, `$timestamp`, `$headers.NAME` or `$op`",
        ),
        may("required", Flag, "Null or missing makes the record bad. Otherwise it is null"),
        may(
            "round",
            Flag,
            "Rounds halves away from zero. Otherwise a number that would lose digits makes the record bad",
        ),
        may("unit", Word(&["s", "ms", "us", "ns"]), "What an epoch number counts. Default: `ms`"),
        may("format", Text, "A strftime pattern for a date or timestamp"),
        may("timezone", Text, "The zone of times with no offset. Default: UTC"),
    ],
};

pub const EVENT_TIME: Section = Section {
    name: "event time",
    keys: &[
        must("field", Text, "A timestamp field. A record that lacks it is bad"),
        may("delay", Either(&[Duration, Word(&["until_end"])]), "How far out of order rows may come. Default: 0"),
        may(
            "idle_after",
            Duration,
            "The watermark goes on without a partition that is caught up and quiet for so long",
        ),
        may(
            "max_future",
            Duration,
            "A record that is so far past its batch's time is bad. Default: 1d, and for files no limit",
        ),
    ],
};

pub const FORMAT: Section = Section {
    name: "format",
    keys: &[
        may("json", Nothing, "An object a record"),
        may("text", Nothing, "The field `line`"),
        may("csv", Either(&[Nothing, Table(&CSV)]), "A row a record"),
        may("avro", Either(&[Nothing, Table(&AVRO)]), "Files have their schema inside"),
        may("protobuf", Table(&PROTOBUF), "In a file, each message follows its length"),
    ],
};

pub const CSV: Section = Section {
    name: "csv",
    keys: &[
        may("header", Flag, "Whether a line names the columns. Default: true for files"),
        may("columns", NAMES, "The columns' names, where there is no header"),
        may("delimiter", Text, "One character, or `whitespace`"),
        may("nulls", NAMES, "Texts that stand for null"),
        may("decimal_comma", Flag, "Numbers are written as 1.234,56"),
        may("encoding", Text, "Such as `windows-1252`. Default: UTF-8"),
    ],
};

const REGISTRY_KEY: Key =
    may("registry", Either(&[Text, Table(&REGISTRY)]), "A schema registry's URL. Records then carry their schema's id");

pub const AVRO: Section = Section { name: "avro", keys: &[may("schema", Text, "The path of a schema"), REGISTRY_KEY] };

pub const PROTOBUF: Section = Section {
    name: "protobuf",
    keys: &[
        must("descriptor", Text, "The path of a descriptor set from `protoc`"),
        must("message", Text, "The message's full name"),
        REGISTRY_KEY,
    ],
};

pub const REGISTRY: Section = Section {
    name: "registry",
    keys: &[
        must("url", Text, "Where it answers"),
        may("user", Text, "For basic authentication"),
        may("password", Text, "Best as `${VAR}` or `${file:PATH}`"),
        may("ca_file", Text, "The certificates to trust"),
    ],
};

const SINK_FORMAT: Key = may("format", OneOf(&FORMAT), "How rows are written. Default: `json`");
const DECIMALS: Key =
    may("decimals", Word(&["number", "string"]), "Whether JSON has decimals in quotes. Default: `number`");

pub const SINK: Section = Section {
    name: "sink",
    keys: &[
        may("kafka", Table(&KAFKA_SINK), "Writes in the batch's transaction"),
        may("file", Table(&FILE_SINK), "Appends each batch once, after its commit"),
        may(
            "stdout",
            Table(&STDOUT_SINK),
            "Prints each batch after its commit. After a crash, one may be printed again",
        ),
        may("postgres", Table(&POSTGRES_SINK), "Applies each batch once, after its commit"),
        SINK_FORMAT,
        DECIMALS,
    ],
};

pub const KAFKA_SINK: Section = Section {
    name: "kafka sink",
    keys: &[
        must("topic", Text, "It must exist"),
        may("key", NAMES, "One field is its plain text, and several are a JSON array"),
        may("delete_when", Sql, "Rows that meet it become tombstones"),
        SINK_FORMAT,
        DECIMALS,
    ],
};

pub const FILE_SINK: Section = Section {
    name: "file sink",
    keys: &[must("path", Text, "Lines that are there already stay"), SINK_FORMAT, DECIMALS],
};

pub const STDOUT_SINK: Section = Section { name: "stdout sink", keys: &[SINK_FORMAT, DECIMALS] };

pub const POSTGRES_SINK: Section = Section {
    name: "postgres sink",
    keys: &[
        must("url", Text, "As libpq takes it"),
        must("table", Text, "A missing one is created"),
        may("key", NAMES, "Rows are upserted on it. With none they are appended"),
        may("delete_when", Sql, "Rows that meet it delete their key"),
        may(
            "on_refusal",
            Word(&["stop", "set_aside"]),
            "What becomes of a row that a constraint refuses. Default: `stop`",
        ),
    ],
};

pub const DEAD_LETTER: Section = Section {
    name: "on_error",
    keys: &[must("dead_letter", A_SINK, "Takes each bad record, with its place and the cause")],
};
