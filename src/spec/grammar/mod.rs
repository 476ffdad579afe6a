//! Every key of a topology file and of a test file. The reader takes its keys from here, and so do `tine schema` and the reference.

mod cases;
mod edges;
mod schema;
mod steps;

pub(crate) use cases::*;
pub(super) use edges::*;
pub(crate) use schema::json_schema;
pub(super) use steps::*;

use ValueForm::{Count, Duration, List, Named, Size, Table, Text, Word};

/// A map with known keys.
pub(crate) struct Section {
    pub name: &'static str,
    pub keys: &'static [Key],
}

pub(crate) struct Key {
    pub name: &'static str,
    pub shape: ValueForm,
    pub is_required: bool,
    pub meaning: &'static str,
}

pub(crate) enum ValueForm {
    Text,
    Sql,
    Count,
    Flag,
    Duration,
    Size,
    /// One of these words.
    Word(&'static [&'static str]),
    /// One item alone may stand for it.
    List(&'static ValueForm),
    /// A map whose keys are the user's own names.
    Named(&'static ValueForm),
    Table(&'static Section),
    /// One key of a section, alone where it takes nothing.
    OneOf(&'static Section),
    Either(&'static [ValueForm]),
    Nothing,
    Anything,
}

impl Section {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.iter().map(|key| key.name)
    }
}

const fn may(name: &'static str, shape: ValueForm, meaning: &'static str) -> Key {
    Key { name, shape, is_required: false, meaning }
}

const fn must(name: &'static str, shape: ValueForm, meaning: &'static str) -> Key {
    Key { name, shape, is_required: true, meaning }
}

const NAMES: ValueForm = List(&Text);

pub(crate) const TOPOLOGY: Section = Section {
    name: "topology",
    keys: &[
        must(
            "name",
            Text,
            "Names the ledger topic, the folder under the data dir, and the consumer group that shows lag. No other application may use that group",
        ),
        may("parallelism", Count, "The partitions of each stage. It may change between runs. Default: the cores"),
        may("shards", Count, "From 1 to 256, for many machines. Only `tine reshard` changes it. Default: 1"),
        may("batch", Table(&BATCH), "When a batch is cut"),
        may(
            "ledger",
            Word(&["kafka", "local"]),
            "Where batches commit. `local` is for one machine and no Kafka sink. Default: `kafka` where Kafka is used",
        ),
        may(
            "guarantee",
            Word(&["exactly_once", "at_least_once"]),
            "The second allows pairs of spout and state that only Rust can make. Default: the first",
        ),
        must("spouts", Named(&Table(&SPOUT)), "What is read. A spout's name keys its stored position"),
        must("streams", Named(&Table(&STREAM)), "What is done with it, in any order"),
        may("queries", Named(&Table(&QUERY)), "What can be asked of the state"),
    ],
};

pub(super) const BATCH: Section = Section {
    name: "batch",
    keys: &[
        may(
            "max_records",
            Count,
            "The most records from each spout. Default: 100,000, which doubles under a backlog while that pays, up to 1.6 million. For files it is fixed: 250,000, or down to 100,000 with less memory or more spouts",
        ),
        may(
            "max_bytes",
            Size,
            "The input from each spout at which a batch is full. Default: what takes a twelfth of `--memory` to hold, over all spouts",
        ),
        may(
            "interval",
            Duration,
            "How long a batch that is not full waits for more. Under a backlog, one from Kafka may take a second longer to fill. Default: 100ms",
        ),
        may("max_pending", Count, "The batches under way at once. Default: 2"),
    ],
};

pub(super) const STREAM: Section = Section {
    name: "stream",
    keys: &[
        must("from", NAMES, "A spout or a stream. Several are merged by position, under the first one's names"),
        may("steps", List(&ValueForm::OneOf(&STEP)), "They run in order"),
        may("to", List(&A_SINK), "Where its rows are written"),
        may("on_error", ON_ERROR, "What becomes of a row that a step fails on. Default: `stop`"),
    ],
};

pub(super) const QUERY: Section = Section {
    name: "query",
    keys: &[
        may(
            "steps",
            List(&ValueForm::OneOf(&STEP)),
            "They start from one row with the field `args`. The last one's rows are the answer",
        ),
        may("on_error", Word(&["stop", "skip"]), "What becomes of a row that a step fails on. Default: `stop`"),
    ],
};
