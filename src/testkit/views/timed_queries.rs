//! Random queries that close. Each relation has a key `k`, a value `v`, and the time `t` that it closes by.

use super::dialects::{Windows, frame, hours, sessions, time_range};
use fastrand::Rng;

pub(super) const SPOUTS: [&str; 2] = ["a", "b"];

/// One reading of a spout, which has its own say in what is late.
pub(super) struct Scan {
    /// An index into [`SPOUTS`].
    pub spout: usize,
    pub condition: &'static str,
    /// The windows that its rows go straight into.
    pub windows: Option<Windows>,
    /// So many hours are added to its times before that.
    pub shift: u8,
}

#[derive(Default)]
pub(super) struct TimedQuery {
    pub sql: String,
    pub scans: Vec<Scan>,
    /// Some operator keeps each key's last rows for good, as for a running total.
    pub keeps_last_rows: bool,
    /// Its rows have no time that says when they are final.
    pub loses_time: bool,
    /// Its last rows wait for later ones, and so close only at the end of the input.
    pub looks_at_next_rows: bool,
}

pub(super) fn timed_query(random: &mut Rng) -> TimedQuery {
    let room = random.usize(..3);
    let mut generator = Generator { random, room, query: TimedQuery::default() };
    generator.query.sql = generator.closing(true);
    generator.query
}

struct Generator<'a> {
    random: &'a mut Rng,
    /// How many more operators there may be below the first.
    room: usize,
    query: TimedQuery,
}

impl Generator<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// A subquery, in its brackets. `windows` are those that its rows go straight into.
    fn rows(&mut self, windows: Option<Windows>) -> String {
        if self.room > 0 && self.random.u8(..4) > 0 {
            self.room -= 1;
            return format!("({})", self.closing(false));
        }
        match self.random.u8(..10) {
            0 => format!("({} UNION ALL {})", self.scan(windows, 0), self.scan(windows, 0)),
            1 => format!("(SELECT k, v, t + {} AS t FROM ({}) AS s)", hours(1), self.scan(windows, 1)),
            _ => format!("({})", self.scan(windows, 0)),
        }
    }

    fn scan(&mut self, windows: Option<Windows>, shift: u8) -> String {
        let spout = self.random.usize(..SPOUTS.len());
        let condition = self.pick(&["true", "true", "v <> 1"]);
        self.query.scans.push(Scan { spout, condition, windows, shift });
        format!("SELECT k, v, t FROM {} WHERE {condition}", SPOUTS[spout])
    }

    /// A query whose own operator closes. Only the outermost may lose its time.
    fn closing(&mut self, is_outermost: bool) -> String {
        match self.random.u8(..14) {
            0..=2 => self.by_window(),
            3 | 4 => self.by_session(),
            5..=7 => self.over(is_outermost),
            8 => self.within_window(),
            9 if is_outermost => self.first_rows(),
            _ => self.join(is_outermost),
        }
    }

    fn aggregate(&mut self) -> String {
        let call = self.pick(&["count(*)", "sum(v)", "max(v)", "count(DISTINCT v)", "cardinality(array_agg(v))"]);
        format!("CAST({call} AS bigint)")
    }

    fn windowed(&mut self) -> String {
        let windows = Windows::any(self.random);
        windows.of(&self.rows(Some(windows)), "t")
    }

    fn by_window(&mut self) -> String {
        let rows = self.windowed();
        let bound = self.pick(&["window_start", "window_end"]);
        if self.random.u8(..5) == 0 {
            return format!("SELECT DISTINCT k, v, {bound} AS t FROM {rows} AS w");
        }
        format!(
            "SELECT k, {} AS v, {bound} AS t FROM {rows} AS w GROUP BY k, window_start, window_end",
            self.aggregate()
        )
    }

    fn by_session(&mut self) -> String {
        let rows = sessions(&self.rows(None), "t", self.random.u8(1..5), "k");
        match self.random.u8(..5) {
            0 => format!("SELECT k, v, window_end AS t FROM {rows} AS w"),
            1 => format!(
                "SELECT k, CAST(extract(hour FROM window_start) AS bigint) AS v, t FROM {rows} AS w WHERE window_start <= t"
            ),
            _ => format!(
                "SELECT k, {} AS v, window_end AS t FROM {rows} AS w GROUP BY k, window_start, window_end",
                self.aggregate()
            ),
        }
    }

    fn over(&mut self, is_outermost: bool) -> String {
        let rows = self.rows(None);
        let window = self.pick(&["PARTITION BY k ORDER BY t", "PARTITION BY k ORDER BY t", "ORDER BY t"]);
        let calls = [self.window_function(window, is_outermost), self.window_function(window, is_outermost)];
        let [one, other] = calls.map(|call| format!("coalesce({call}, 9)"));
        // `v` is selected beside them, so that ties break by it. The condition keeps the functions from being pruned.
        format!(
            "SELECT k, CAST(n AS bigint) AS v, t FROM (SELECT k, v, t, {one} + 1000 * {other} AS n FROM {rows} AS s) AS s \
             WHERE n >= 0"
        )
    }

    fn window_function(&mut self, window: &str, is_outermost: bool) -> String {
        let goes_by_rows = self.random.bool();
        let frame =
            if goes_by_rows { frame(self.random, |steps| steps.to_string()) } else { frame(self.random, hours) };
        let looks_at_next_rows = goes_by_rows && frame.contains("FOLLOWING");
        if frame.contains("UNBOUNDED FOLLOWING") || (looks_at_next_rows && !is_outermost) {
            self.query.keeps_last_rows = true;
            return self.pick(&[format!("lag(v) OVER ({window}«, k, v»)"), format!("rank() OVER ({window})")]);
        }
        self.query.keeps_last_rows |= goes_by_rows || frame.contains("UNBOUNDED");
        self.query.looks_at_next_rows |= looks_at_next_rows;
        self.query.loses_time |= looks_at_next_rows;
        if goes_by_rows {
            let function = self.pick(&["sum", "min", "first_value", "last_value"]);
            format!("{function}(v) OVER ({window}«, k, v» ROWS {frame})")
        } else {
            format!("{}(v) OVER ({window} RANGE {frame})", self.pick(&["sum", "count", "max"]))
        }
    }

    /// A top-N or a window function of each window's rows.
    fn within_window(&mut self) -> String {
        let rows = format!("(SELECT k, v, window_end AS t FROM {} AS w) AS s", self.windowed());
        if self.random.bool() {
            return format!(
                "SELECT k, CAST(sum(v) OVER (PARTITION BY t ORDER BY k DESC) AS bigint) AS v, t FROM {rows}"
            );
        }
        format!(
            "SELECT k, v, t FROM (SELECT k, v, t, rank() OVER (PARTITION BY t ORDER BY v DESC) AS n FROM {rows}) AS s WHERE n <= 2"
        )
    }

    /// Each key's first row. It closes only where its rows wait, so its input has windows, which always do.
    fn first_rows(&mut self) -> String {
        self.query.keeps_last_rows = true;
        self.query.loses_time = true;
        format!("SELECT DISTINCT ON (k) k, v, t FROM ({}) AS s ORDER BY k, t«, v»", self.by_window())
    }

    fn join(&mut self, is_outermost: bool) -> String {
        let is_by_window = self.random.u8(..3) == 0;
        let mut sides = Vec::new();
        for _ in 0..2 {
            sides.push(if is_by_window {
                format!("(SELECT k, v, window_end AS t FROM {} AS w)", self.windowed())
            } else {
                self.rows(None)
            });
        }
        let (left, right) = (&sides[0], &sides[1]);
        let in_time = if is_by_window { "l.t = r.t".to_owned() } else { time_range(self.random, "l.t", "r.t", true) };
        let on = format!("l.k = r.k AND {in_time}{}", self.pick(&["", "", " AND l.v <= r.v"]));
        let exists = format!("EXISTS (SELECT 1 FROM {right} AS r WHERE {on})");
        let value = "coalesce(l.v, 7) + 10 * coalesce(r.v, 7) AS v";
        match self.random.u8(..8) {
            0 => format!("SELECT k, v, t FROM {left} AS l WHERE {}{exists}", self.pick(&["", "NOT "])),
            1 => format!("SELECT k, CASE WHEN {exists} THEN v END AS v, t FROM {left} AS l"),
            2 | 3 if is_outermost => {
                self.query.loses_time = true;
                format!("SELECT l.k, {value}, r.t FROM {left} AS l FULL JOIN {right} AS r ON {on}")
            }
            2..=4 => format!("SELECT l.k, {value}, l.t FROM {left} AS l LEFT JOIN {right} AS r ON {on}"),
            5 => format!("SELECT r.k, {value}, r.t FROM {left} AS l RIGHT JOIN {right} AS r ON {on}"),
            _ => {
                format!("SELECT l.k, {value}, {}.t FROM {left} AS l JOIN {right} AS r ON {on}", self.pick(&["l", "r"]))
            }
        }
    }
}
