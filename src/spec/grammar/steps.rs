//! The steps, and the keys of those that have options.

use super::{
    Key, NAMES, Section,
    ValueForm::{self, Count, Duration, Either, Flag, List, Named, Nothing, Sql, Table, Text, Word},
    edges::A_SINK,
    may, must,
};

const EXPRESSIONS: ValueForm = Named(&Sql);
const ORDER: ValueForm = List(&Sql);
const ROWS_OR_TIME: ValueForm = Either(&[Count, Duration]);

pub const STEP: Section = Section {
    name: "step",
    keys: &[
        may("each", EXPRESSIONS, "Appends fields. One may be `unnest(LIST)`"),
        may("filter", Sql, "Keeps the rows where it is true"),
        may("project", NAMES, "Keeps these fields, in this order"),
        may("peek", Text, "Logs each row after this label"),
        may("map", EXPRESSIONS, "Replaces all fields"),
        may("flat_map", EXPRESSIONS, "Replaces all fields, with a row for each item of `unnest(LIST)`"),
        may("min_by", Text, "Keeps the row with this field's least value, in each partition of a batch"),
        may("max_by", Text, "The same for the greatest"),
        may("min", ORDER, "Keeps the least row by an `ORDER BY` list, in each partition of a batch"),
        may("max", ORDER, "The same for the greatest"),
        may("first_n", Table(&FIRST_N), "Keeps the first rows of a batch"),
        may("shuffle", Nothing, "Sends rows to the partitions by turns"),
        may("local_or_shuffle", Nothing, "The same"),
        may("broadcast", Nothing, "Sends each row to every partition"),
        may("global", Nothing, "Sends all rows to the first partition"),
        may("batch_global", Nothing, "Sends each batch to one partition"),
        may("identity", Nothing, "Ends the stage, and leaves each row in its partition"),
        may("partition_by", NAMES, "Repartitions by the hash of these fields"),
        may("partition", Sql, "Repartitions by this integer"),
        may("parallelism", Count, "Sets the partitions of its stage"),
        may("group_by", NAMES, "Groups the next aggregate or window"),
        may("partition_aggregate", EXPRESSIONS, "Aggregates each partition of a batch"),
        may("aggregate", EXPRESSIONS, "Aggregates each batch"),
        may(
            "persistent_aggregate",
            Table(&PERSISTENT_AGGREGATE),
            "Aggregates across batches, and passes on the new totals",
        ),
        may("window", Table(&WINDOW), "Aggregates by time or by count"),
        may("dedup", Table(&DEDUP), "Passes each key's first row"),
        may("partition_persist", Table(&PARTITION_PERSIST), "Keeps each key's last row, as a table"),
        may("state_query", Table(&STATE_QUERY), "Appends a state's values"),
        may("state_scan", Table(&STATE_SCAN), "Appends every row of a state whose key hashes to the partition"),
        may("join", Table(&JOIN), "Joins another stream"),
    ],
};

const WRITES: Key = must("state", Text, "The name of its state");
const READS: Key = must("state", Text, "The state to read");
const AGGREGATES: Key = must("fields", EXPRESSIONS, "An aggregate each, such as `sum(amount)`");
const TTL: Key = may("ttl", Duration, "How long a key is kept. Default: for ever");
const TIME: Key =
    may("time", Word(&["event", "processing"]), "Which time it goes by. Default: the event's, where the spout has one");
const LATE: Key = may(
    "late",
    Either(&[Word(&["stop", "drop"]), A_SINK]),
    "What becomes of a late row. A window by a Kafka spout's event time must say. Default: `stop`",
);

pub const FIRST_N: Section = Section {
    name: "first_n",
    keys: &[must("n", Count, "How many"), may("order", ORDER, "An `ORDER BY` list. Default: as they came")],
};

pub const PERSISTENT_AGGREGATE: Section = Section {
    name: "persistent_aggregate",
    keys: &[
        WRITES,
        AGGREGATES,
        may(
            "emit",
            Word(&["updates", "final"]),
            "Each touched key once a batch, or every key when its files have ended. Default: `updates`",
        ),
        TTL,
        TIME,
    ],
};

pub const WINDOW: Section = Section {
    name: "window",
    keys: &[
        WRITES,
        may("tumbling", ROWS_OR_TIME, "Windows of this size, one after another"),
        may("sliding", Table(&SLIDING), "Windows that overlap"),
        may("session", Either(&[Duration, Table(&SESSION)]), "Windows that a gap ends"),
        AGGREGATES,
        LATE,
        may("timezone", Text, "The zone whose midnight they align to. Default: they align to the epoch"),
        TIME,
        TTL,
    ],
};

pub const SLIDING: Section = Section {
    name: "sliding",
    keys: &[must("length", ROWS_OR_TIME, "Of each window"), must("slide", ROWS_OR_TIME, "From one window to the next")],
};

pub const SESSION: Section = Section {
    name: "session",
    keys: &[
        must("gap", Duration, "A session ends so long after its last row"),
        may("max_length", Duration, "Ends a session that has no gap"),
    ],
};

pub const DEDUP: Section =
    Section { name: "dedup", keys: &[WRITES, must("key", NAMES, "Rows that agree in these are repeats"), TTL, TIME] };

pub const PARTITION_PERSIST: Section = Section {
    name: "partition_persist",
    keys: &[
        WRITES,
        must("key", NAMES, "The table's key"),
        may("delete_when", Sql, "A row that meets it deletes its key"),
        TTL,
        may("history", Either(&[Flag, Duration]), "Keeps earlier rows for `as_of`: all, or for so long"),
        TIME,
    ],
};

pub const STATE_QUERY: Section = Section {
    name: "state_query",
    keys: &[
        READS,
        may("key", NAMES, "They match the state's key by position. Default: the grouping"),
        may("fields", Either(&[NAMES, Named(&Text)]), "Those to append, or `{new_name: field}`. Default: all"),
        may(
            "on_miss",
            Word(&["keep", "drop", "error"]),
            "What becomes of a row whose key the state lacks. Default: `keep`, with nulls",
        ),
        may("as_of", Text, "A timestamp field. It reads the row that held then"),
    ],
};

pub const STATE_SCAN: Section = Section { name: "state_scan", keys: &[READS] };

pub const JOIN: Section = Section {
    name: "join",
    keys: &[
        must("with", Text, "The other spout or stream"),
        must("key", NAMES, "This stream's key"),
        may("with_key", NAMES, "The other's. Default: the same names"),
        may("type", Word(&["inner", "left", "right", "full"]), "Across batches, only the first two. Default: `inner`"),
        may("as", NAMES, "New names for all the fields"),
        may("within", Duration, "Joins across batches, rows whose times are at most so far apart"),
        may("state", Text, "Where rows wait, with `within`"),
        LATE,
        TIME,
    ],
};
