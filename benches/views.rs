//! What views cost: beside the same job in steps, with ten times the rows stored, and where one row changes millions.

use crate::{job::Job, options::percent, process::Usage, system::Run, workload::Workload};
use serde_json::{Value as Json, json};
use std::{
    fs::File,
    io::{BufWriter, Write},
    time::Duration,
};

const INTERVAL: Duration = Duration::from_secs(1);
const GROUPS: u64 = 1000;
/// So many rows are changed. A run of fewer would end before the compaction that it causes.
const CHANGES: u64 = 1_000_000;
const DELETES: u64 = 200_000;
const APPENDS: u64 = 200_000;

pub fn run() -> Json {
    json!({"instructions": instructions(), "updates": updates(), "appends": appends(), "fan_out": fan_out()})
}

/// Valgrind counts instructions the same on any machine. It slows the job down, so the size of batches is set.
fn instructions() -> Json {
    let backlog = Workload::KEYED_TOTALS.with_records(3_000_000).backlog();
    let count = |topology: &str| {
        let run = Run::new(&backlog.topic, Duration::from_secs(15));
        let topology = topology.replace("batch: {", "batch: {max_records: 300000, ");
        let line = "valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null \"$@\" --until-idle";
        let total = run.tine(&topology, line).wait_for("I   refs:");
        run.follower(backlog.workload).follow_to(backlog.answer, "tine");
        total.trim().replace(',', "").parse::<f64>().unwrap() / backlog.records as f64
    };
    let steps = count(&Job::Totals.topology());
    let view = count(include_str!("jobs/totals-view.yaml"));
    println!(
        "  Keyed totals take {steps:.0} instructions a record as steps, and {view:.0} as a view: {:.2} times",
        view / steps
    );
    json!({"as_steps": steps, "as_a_view": view})
}

/// A job of two tables, `many` and `few`, which read the CSV files that are added to its folder.
struct Tables {
    run: Run,
    topology: String,
    files: usize,
}

impl Tables {
    fn new(view: &str) -> Self {
        Self {
            run: Run::new("", INTERVAL),
            topology: format!("{}    sql: {view}\n", include_str!("jobs/tables.yaml")),
            files: 0,
        }
    }

    /// Each row is an id, a group and a value. One with no value is a delete.
    fn add(&mut self, table: &str, rows: impl Iterator<Item = (u64, u64, Option<u64>)>) {
        self.files += 1;
        let mut file =
            BufWriter::new(File::create(self.run.folder.path().join(format!("{table}-{}.csv", self.files))).unwrap());
        for (id, group, value) in rows {
            writeln!(file, "{id},{group},{}", value.map(|value| value.to_string()).unwrap_or_default()).unwrap();
        }
        file.flush().unwrap();
    }

    fn catch_up(&self) -> Usage {
        self.run.tine(&self.topology, "\"$@\"").run_to_end()
    }

    /// The view's row of one key.
    fn row(&self, key: &str) -> Json {
        let mut answer = self.run.command("state get", &format!("\"$@\" answer {key}"));
        serde_json::from_str(&format!("{{\"{}", answer.wait_for("{\""))).unwrap()
    }
}

/// Each group's values rise with its ids. So to delete the last ids is to delete each group's maximum, again and again.
fn updates() -> Json {
    let cost = |rows: u64| {
        let changes = CHANGES * percent() / 100;
        let deletes = DELETES * percent() / 100;
        let mut tables =
            Tables::new("SELECT g, count(*) AS n, sum(v) AS total, max(v) AS greatest FROM many GROUP BY g");
        tables.add("few", [].into_iter());
        tables.add("many", (0..rows).map(|id| (id, id % GROUPS, Some(id))));
        tables.catch_up();
        // A batch of the whole backlog would change most of the smaller table's rows several times, and write each once.
        tables.topology += "batch: {max_records: 10000}\n";
        let start = tables.catch_up().cpu;
        let mut random = fastrand::Rng::with_seed(rows);
        let mut change = || {
            let mut below_the_top = || random.u64(..rows - deletes - GROUPS);
            let ids_and_values = (0..changes).map(|_| [below_the_top(), below_the_top()]);
            tables.add("many", ids_and_values.map(|[id, value]| (id, id % GROUPS, Some(value))));
            tables.catch_up().cpu - start
        };
        // The first round also pays for the compaction that loading has put off.
        change();
        let changing = change() * 1e6 / changes as f64;
        tables.add("many", (rows - deletes..rows).rev().map(|id| (id, 0, None)));
        let deleting = (tables.catch_up().cpu - start) * 1e6 / deletes as f64;
        assert_eq!(tables.row("0")["greatest"], rows - deletes - GROUPS);
        println!(
            "{rows:>11} rows: {changing:.1} µs to change one at random, and {deleting:.1} to delete a group's maximum"
        );
        [changing, deleting]
    };
    let rows = 1_000_000 * percent() / 100;
    let few = cost(rows);
    let many = cost(10 * rows);
    let [changing, deleting] = [0, 1].map(|kind| many[kind] / few[kind]);
    println!("  With ten times the rows, a change costs {changing:.2} times as much, and a delete {deleting:.2}");
    json!({"change_with_ten_times_the_rows": changing, "delete_with_ten_times_the_rows": deleting})
}

/// Rows come at the end of one partition, and each gets its running total.
fn appends() -> Json {
    let cost = |rows: u64| {
        let added = APPENDS * percent() / 100;
        let mut tables = Tables::new("SELECT id, sum(v) OVER (PARTITION BY g ORDER BY id) AS v FROM many");
        tables.add("few", [].into_iter());
        tables.add("many", (0..rows).map(|id| (id, 0, Some(1))));
        tables.catch_up();
        tables.topology += "batch: {max_records: 1000}\n";
        let start = tables.catch_up().cpu;
        let mut append = |first: u64| {
            tables.add("many", (first..first + added).map(|id| (id, 0, Some(1))));
            tables.catch_up().cpu - start
        };
        // The first round also pays for the compaction that loading has put off.
        append(rows);
        let micros = append(rows + added) * 1e6 / added as f64;
        let all = rows + 2 * added;
        assert_eq!(tables.row(&(all - 1).to_string())["v"], all);
        println!("{rows:>11} rows: {micros:.1} µs to add one at the end of their partition");
        micros
    };
    let rows = 300_000 * percent() / 100;
    let few = cost(rows);
    let ratio = cost(10 * rows) / few;
    println!("  With ten times the rows, that costs {ratio:.2} times as much");
    json!({"with_ten_times_the_rows": ratio})
}

/// One row of `few` changes, and all of `many` join it.
fn fan_out() -> Json {
    let change_one = |what: &str, rows: u64, view: &str, key: &str, expected: u64| {
        let mut tables = Tables::new(view);
        tables.add("few", [(0, 0, Some(1))].into_iter());
        tables.add("many", (0..rows).map(|id| (id, 0, Some(id))));
        tables.catch_up();
        tables.add("few", [(0, 0, Some(2))].into_iter());
        let Usage { cpu, peak_mib } = tables.catch_up();
        assert_eq!(tables.row(key)["v"], expected);
        println!("  One row {what}, in {cpu:.1} CPU-seconds and {peak_mib:.0} MiB");
        json!({"rows": rows, "cpu": cpu, "peak_mib": peak_mib})
    };
    let rows = 1_000_000 * percent() / 100;
    let sum = "SELECT few.id, sum(many.v * few.v) AS v FROM many JOIN few ON few.id = many.g GROUP BY few.id";
    let each = "SELECT many.id, many.v * few.v AS v FROM many JOIN few ON few.id = many.g";
    let summed = 5 * rows;
    json!([
        change_one(&format!("joins {summed} into a sum"), summed, sum, "0", summed * (summed - 1)),
        change_one(&format!("changes {rows} of the view's"), rows, each, "7", 14),
    ])
}
