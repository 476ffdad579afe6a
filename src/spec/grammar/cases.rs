//! The keys of a test file.

use super::{
    Section,
    ValueForm::{Anything, Count, Duration, List, Named, Nothing, OneOf, Table, Text},
    may, must,
};

pub const TESTS: Section = Section {
    name: "test file",
    keys: &[
        must("topology", Text, "Its path, from this file"),
        may("variables", Named(&Text), "Values for the topology's `${VAR}`"),
        must("cases", List(&Table(&CASE)), "Each starts with no state"),
    ],
};

pub const CASE: Section = Section {
    name: "case",
    keys: &[
        must("name", Text, "What it shows"),
        may("now", Text, "The timestamp at which its clock starts. Default: the last midnight of UTC"),
        must("steps", List(&OneOf(&ACTION)), "They run in order, each to its end"),
    ],
};

pub const ACTION: Section = Section {
    name: "test step",
    keys: &[
        may("send", Named(&List(&Anything)), "Records for each spout, in one batch"),
        may("crash", Nothing, "Kills the job between the write and the commit of the step before, and starts it again"),
        may("advance", Duration, "Moves the clock on, and event time past the latest event"),
        may("end", Nothing, "Ends the input of file spouts"),
        may("expect_state", Named(&List(&Anything)), "All rows of each state"),
        may("expect_rows", Named(&List(&Anything)), "The rows that came out of each stream since it was last checked"),
        may("expect_query", Table(&EXPECT_QUERY), "A query's answer"),
        may("expect_bad", Count, "How many records and rows `on_error` has skipped or dead-lettered"),
        may("expect_late", Count, "How many rows were late"),
        may("expect_failure", Text, "The step before stopped the job, with a message that has this text"),
    ],
};

pub const EXPECT_QUERY: Section = Section {
    name: "expect_query",
    keys: &[
        must("name", Text, "The query"),
        may("args", Text, "What it is asked"),
        must("rows", List(&Anything), "Each a map, or a list of all its values"),
    ],
};
