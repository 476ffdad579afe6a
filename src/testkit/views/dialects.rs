//! Queries that are written once, for Tine and for Postgres.
//!
//! Text between `«` and `»` is for Postgres alone. It spells out what a view promises by itself, such as how ties break. Text
//! between `‹` and `›` is for Tine alone.

use fastrand::Rng;

pub(super) fn for_tine(sql: &str) -> String {
    without(sql, ['«', '»']).replace(['‹', '›'], "")
}

pub(super) fn for_postgres(sql: &str) -> String {
    without(sql, ['‹', '›']).replace(['«', '»'], "")
}

fn without(sql: &str, [open, close]: [char; 2]) -> String {
    let mut kept = String::new();
    let mut depth = 0;
    for character in sql.chars() {
        depth += i32::from(character == open);
        if depth == 0 {
            kept.push(character);
        }
        depth -= i32::from(character == close);
    }
    kept
}

pub(super) fn hours(count: u8) -> String {
    format!("INTERVAL '{count} hours'")
}

/// The timestamp so many hours into the weekend on which Berlin's clocks go forward.
pub(super) fn time_at(hour: i64) -> String {
    crate::data::show_time((1_743_206_400 + hour * 3600) * 1_000_000)
}

/// The windows of `TUMBLE` or `HOP`.
#[derive(Clone, Copy)]
pub(super) enum Windows {
    /// The slide and the length, in hours.
    Fixed(u8, u8),
    DaysInBerlin,
    /// Windows of three hours on its clocks, one every hour. Where they skip one, two have the same start.
    HopsInBerlin,
}

impl Windows {
    pub fn any(random: &mut Rng) -> Self {
        use Windows::{DaysInBerlin, Fixed, HopsInBerlin};
        let all =
            [Fixed(2, 2), Fixed(3, 3), Fixed(6, 6), Fixed(2, 4), Fixed(3, 9), Fixed(2, 5), DaysInBerlin, HopsInBerlin];
        all[random.usize(..all.len())]
    }

    /// For Postgres, the end of the first window that holds a time.
    pub fn first_end(self, time: &str) -> String {
        match self {
            Self::Fixed(slide, length) => {
                format!("date_bin({0}, {time} - {1}, 'epoch') + {0} + {1}", hours(slide), hours(length))
            }
            Self::DaysInBerlin => {
                format!("(({time} AT TIME ZONE 'Europe/Berlin')::date + 1)::timestamp AT TIME ZONE 'Europe/Berlin'")
            }
            Self::HopsInBerlin => format!("date_trunc('hour', {time}) + {}", hours(1)),
        }
    }

    /// The rows of a table or a subquery, with their windows by the column `time`.
    pub fn of(self, rows: &str, time: &str) -> String {
        let first_end = self.first_end(time);
        match self {
            Self::Fixed(slide, length) => {
                let [slide, length] = [slide, length].map(hours);
                let call = if slide == length {
                    format!("TUMBLE({rows}, {time}, {length})")
                } else {
                    format!("HOP({rows}, {time}, {slide}, {length})")
                };
                format!(
                    "‹{call}›«(SELECT *, window_start + {length} AS window_end FROM {rows} AS s \
                     LEFT JOIN generate_series({first_end} - {length}, {time}, {slide}) AS window_start ON true)»"
                )
            }
            Self::DaysInBerlin => format!(
                "‹TUMBLE({rows}, {time}, INTERVAL '1 day', 'Europe/Berlin')›«(SELECT *, \
                 date_trunc('day', {time}, 'Europe/Berlin') AS window_start, {first_end} AS window_end FROM {rows} AS s)»"
            ),
            Self::HopsInBerlin => format!(
                "‹HOP({rows}, {time}, {hour}, {length}, 'Europe/Berlin')›«(SELECT s.*, \
                 local_start AT TIME ZONE 'Europe/Berlin' AS window_start, \
                 (local_start + {length}) AT TIME ZONE 'Europe/Berlin' AS window_end FROM {rows} AS s \
                 CROSS JOIN date_trunc('hour', {time} AT TIME ZONE 'Europe/Berlin') AS local_hour \
                 LEFT JOIN generate_series(local_hour + {hour} - {length}, local_hour, {hour}) AS local_start ON true)»",
                hour = hours(1),
                length = hours(3)
            ),
        }
    }
}

/// The rows of a table or a subquery, with the sessions of each value of the column `key`.
pub(super) fn sessions(rows: &str, time: &str, gap: u8, key: &str) -> String {
    let gap = hours(gap);
    let in_order = format!("OVER (PARTITION BY {key} ORDER BY {time})");
    let of_session = format!("OVER (PARTITION BY {key}, session_number)");
    format!(
        "‹SESSION({rows}, {time}, {gap}, {key})›«(\
         SELECT *, min({time}) {of_session} AS window_start, max({time}) {of_session} + {gap} AS window_end FROM (\
         SELECT *, count(*) FILTER (WHERE is_first) {in_order} AS session_number FROM (\
         SELECT *, coalesce({time} - lag({time}) {in_order} >= {gap}, true) AS is_first FROM {rows} AS s) AS s) AS s)»"
    )
}

/// Two bounds of a frame, of which the first is not the later. `distance` writes a distance of so many steps.
pub(super) fn frame(random: &mut Rng, distance: impl Fn(u8) -> String) -> String {
    const UNBOUNDED: i8 = 4;
    let mut bounds = [random.i8(-UNBOUNDED..UNBOUNDED), random.i8(1 - UNBOUNDED..=UNBOUNDED)];
    if random.bool() {
        bounds = [[-UNBOUNDED, bounds[0].min(0)][random.usize(..2)], 0];
    }
    bounds.sort_unstable();
    let [start, end] = bounds.map(|bound| {
        let size = if bound.abs() == UNBOUNDED { "UNBOUNDED".to_owned() } else { distance(bound.unsigned_abs()) };
        match bound {
            ..0 => format!("{size} PRECEDING"),
            0 => "CURRENT ROW".to_owned(),
            1.. => format!("{size} FOLLOWING"),
        }
    });
    format!("BETWEEN {start} AND {end}")
}

/// A condition on how far apart two times are. With `has_both_ends`, it limits that either way.
pub(super) fn time_range(random: &mut Rng, left: &str, right: &str, has_both_ends: bool) -> String {
    let before = hours(random.u8(..4));
    let after = hours(random.u8(..6));
    match random.u8(..if has_both_ends { 4 } else { 6 }) {
        0 => format!("{right} BETWEEN {left} - {before} AND {left} + {after}"),
        1 => format!("{left} + {after} > {right} AND {left} <= {right} + {before}"),
        2 => format!("{left} - {right} BETWEEN {before} AND {before} + {after}"),
        3 => format!("{right} > {left} AND {right} - {after} - {before} <= {left}"),
        4 => format!("{right} <= {left} + {after}"),
        _ => format!("{right} - {left} >= {before}"),
    }
}
