//! `TUMBLE`, `HOP` and `SESSION`, which give each row of a table the bounds of its windows.

use super::{
    from::Rows,
    scope::{Named, Names},
};
use crate::{
    base::{Result, excerpt},
    data::{Field, Type, parse_zone},
    expr::ConstantInterval,
    runtime::{Grid, MAX_LENGTH, MAX_MONTHS, MAX_SLIDES, WEEK, Windows},
    sql::{
        calls::SortKey,
        over::{OverCall, OverFunction, SessionBound},
        parse::{WindowCall, WindowKind},
        planner::Planner,
        relation::{Over, Relation, Windowed},
    },
    state::key::Direction,
};
use chrono::Weekday;
use chrono_tz::Tz;
use datafusion_sql::sqlparser::ast::{Expr, TableFactor, Value};

const BOUNDS: [&str; 2] = ["window_start", "window_end"];

/// The length of a window, or its slide.
#[derive(Clone, Copy)]
enum Size {
    Millis(i64),
    Months(i64),
}

fn usage(kind: WindowKind) -> &'static str {
    match kind {
        WindowKind::Tumble => {
            "write it as TUMBLE(TABLE, TIME, LENGTH [, ZONE]), as in TUMBLE(payments, ts, INTERVAL '1 hour')"
        }
        WindowKind::Hop => {
            "write it as HOP(TABLE, TIME, SLIDE, LENGTH [, ZONE]), as in HOP(payments, ts, INTERVAL '1 minute', INTERVAL '1 hour')"
        }
        WindowKind::Session => {
            "write it as SESSION(TABLE, TIME, GAP [, KEY, …]), as in SESSION(clicks, ts, INTERVAL '30 minutes', user_id)"
        }
    }
}

impl Planner<'_> {
    pub(super) fn windows(&mut self, call: &WindowCall<'_>, place: &TableFactor, outer: Names<'_>) -> Result<Rows> {
        let Rows { mut relation, scope } = match call.arguments.first() {
            Some(Expr::Identifier(name)) => self.named_table(&name.value, None, outer)?,
            Some(Expr::Subquery(query)) => {
                let bound = self.query(query, outer)?;
                self.derived(bound, None, None)?
            }
            _ => return Err(self.sql.refuse(place, usage(call.kind))),
        };
        let names = Names::Columns(&scope, &Names::None);
        let Some((time, others)) = call.arguments[1..].split_first() else {
            return Err(self.sql.refuse(place, usage(call.kind)));
        };
        let time = self.time_of_windows(&mut relation, time, names)?;
        let [start, end] = BOUNDS.map(|name| self.column(name, Type::Timestamp));
        for bound in [&start, &end] {
            self.note_local_time(bound, self.is_local_time(&time));
        }

        // The windows of windows take the place of the inner ones.
        let mut table = scope.tables[0].clone();
        table.columns.retain(|named| !BOUNDS.contains(&named.name.as_str()));
        table.columns.extend([Named::new(BOUNDS[0], start.clone()), Named::new(BOUNDS[1], end.clone())]);
        match (call.kind, others) {
            (WindowKind::Tumble, [slide @ length, zone @ ..]) | (WindowKind::Hop, [slide, length, zone @ ..])
                if zone.len() <= 1 =>
            {
                let zone = zone.first().map(|zone| self.zone(zone, &time)).transpose()?;
                let windows = Windows { grid: self.grid(slide, length)?, zone };
                relation.wrap(|input| Relation::Windowed(Box::new(Windowed { input, time, windows, start, end })));
            }
            (WindowKind::Session, [gap, keys @ ..]) => {
                self.sessions(&mut relation, time, gap, keys, [start, end], names)?
            }
            _ => return Err(self.sql.refuse(place, usage(call.kind))),
        }
        self.aliased(relation, table, call.alias)
    }

    fn time_of_windows(&mut self, relation: &mut Relation, written: &Expr, names: Names<'_>) -> Result<Field> {
        let time = self.argument(relation, self.resolve(written, names)?, "time", names)?;
        if time.ty != Type::Timestamp {
            let message = format!("windows go by a timestamp, and this is {}. Cast it, or use to_timestamp", time.ty);
            return Err(self.sql.refuse(written, message));
        }
        Ok(time)
    }

    /// A session's bounds are window functions over its key's rows, in order of time.
    fn sessions(
        &mut self,
        relation: &mut Relation,
        time: Field,
        gap: &Expr,
        keys: &[&Expr],
        bounds: [Field; 2],
        names: Names<'_>,
    ) -> Result<()> {
        let Size::Millis(millis) = self.size(gap)? else {
            return Err(self.sql.refuse(gap, "a session's gap has no months. Write its days"));
        };
        let mut partition = Vec::new();
        for key in keys {
            if let Expr::Value(_) = key {
                return Err(self.sql.refuse(*key, "a session has no zone, and its key is no constant. Remove this"));
            }
            partition.push(self.argument(relation, self.resolve(key, names)?, "key", names)?);
        }
        let mut over = Over::new(partition, vec![SortKey { column: time, direction: Direction::default() }]);
        self.set_order_apart(relation, &mut over);
        for (bound, output) in [SessionBound::Start, SessionBound::End].into_iter().zip(bounds) {
            over.calls.push(OverCall { function: OverFunction::Session { bound, gap: millis * 1000 }, output });
        }
        relation.wrap(|input| Relation::Over(Box::new(Over { input, ..over })));
        Ok(())
    }

    /// Weeks start on Monday, as those of `date_trunc` do.
    fn grid(&self, written_slide: &Expr, written_length: &Expr) -> Result<Grid> {
        let grid = match (self.size(written_slide)?, self.size(written_length)?) {
            (Size::Months(slide), Size::Months(length)) => Grid::of_months(length, slide),
            (Size::Millis(slide), Size::Millis(length)) if slide % WEEK == 0 => {
                Grid::starting_at_slides(length, slide).starting_on(Weekday::Mon)
            }
            (Size::Millis(slide), Size::Millis(length)) => Grid::starting_at_slides(length, slide),
            _ => {
                let message =
                    "the slide and the length are both whole months, or neither is. Write a month as its days";
                return Err(self.sql.refuse(written_slide, message));
            }
        };
        if grid.slide > grid.length {
            let message =
                "the slide is longer than the length, so some rows would be in no window. The slide comes first";
            return Err(self.sql.refuse(written_slide, message));
        }
        if grid.length / grid.slide > MAX_SLIDES {
            let message = format!("a window is at most {MAX_SLIDES} slides long. Lengthen the slide");
            return Err(self.sql.refuse(written_slide, message));
        }
        Ok(grid)
    }

    fn size(&self, written: &Expr) -> Result<Size> {
        let message = match ConstantInterval::of(written, &self.functions) {
            Some(ConstantInterval { months: months @ 1..=MAX_MONTHS, micros: 0 }) => return Ok(Size::Months(months)),
            Some(ConstantInterval { months: 0, micros })
                if micros % 1000 == 0 && (1..=MAX_LENGTH).contains(&(micros / 1000)) =>
            {
                return Ok(Size::Millis(micros / 1000));
            }
            Some(_) => {
                "a window's size is whole months or else whole milliseconds, at least one, and at most a century"
                    .to_owned()
            }
            None => {
                format!("{} is no constant interval. Write one such as INTERVAL '1 hour'", excerpt(written.to_string()))
            }
        };
        Err(self.sql.refuse(written, message))
    }

    fn zone(&self, written: &Expr, time: &Field) -> Result<Tz> {
        if self.is_local_time(time) {
            return Err(self.sql.refuse(written, "the windows' time is a local time already. Remove the zone"));
        }
        if let Expr::Value(literal) = written
            && let Value::SingleQuotedString(name) = &literal.value
        {
            return parse_zone(name).map_err(|error| self.sql.refuse(written, error.to_string()));
        }
        let message = "a window's zone is a text, such as 'Europe/Berlin'. For a zone that each row has, group by \
                       date_trunc('month', ts AT TIME ZONE zone)";
        Err(self.sql.refuse(written, message))
    }
}
