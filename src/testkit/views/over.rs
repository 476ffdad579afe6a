//! Random window functions and windows of time, over rows that change.

use super::{
    dialects::{Windows, frame, hours, sessions},
    queries::{Generator, outputs, select_list},
    scalars::{Column, Kind},
};

impl Generator<'_> {
    /// A query of which some columns are window functions. Each reads only selected columns, so that ties break by those.
    pub fn with_window_functions(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let (rows, own) = self.rows(outer);
        let mut all_kinds = [kinds, &[Kind::Int, Kind::Decimal]].concat();
        let mut items = self.columns(&all_kinds, &own);
        let selected =
            Vec::from_iter(items.iter().zip(&all_kinds).map(|(sql, &kind)| Column { sql: sql.clone(), kind }));
        let order_kind = self.pick(&[Kind::Int, Kind::Time, Kind::Time, Kind::Decimal]);
        let order = Column { sql: self.column(order_kind, &own), kind: order_kind };
        let by = format!("PARTITION BY {} ", own[self.random.usize(..own.len())].sql);
        let window = format!("{}ORDER BY {}{}", self.pick(&[by.as_str(), ""]), order.sql, self.direction());
        let ties = format!("«, {}»", items.join(", "));

        let alias = self.alias();
        let mut shown = Vec::new();
        for (index, &kind) in kinds.iter().enumerate() {
            if index > 0 && self.chance(30) {
                shown.push(format!("{alias}.c{index}"));
                continue;
            }
            shown.push(format!("{alias}.c{}", items.len()));
            items.push(self.window_function(kind, &selected, &order, &window, &ties));
            all_kinds.push(kind);
        }
        format!("SELECT {} FROM (SELECT {} {rows}) AS {alias}", select_list(&shown), select_list(&items))
    }

    fn window_function(&mut self, kind: Kind, columns: &[Column], order: &Column, window: &str, ties: &str) -> String {
        let value = self.column(kind, columns);
        let of_rows = format!("OVER ({window}{ties} ROWS {})", frame(self.random, |steps| steps.to_string()));
        let distance = |steps: u8| if order.kind == Kind::Time { hours(2 * steps) } else { steps.to_string() };
        let of_range = format!("OVER ({window} RANGE {})", frame(self.random, distance));
        let of_any = self.pick(&[&of_rows, &of_range, &format!("OVER ({window})")]).clone();
        match (self.random.u8(..9), kind) {
            (0, Kind::Int) => format!("row_number() OVER ({window}{ties})"),
            (1, Kind::Int) => format!("{}() OVER ({window})", self.pick(&["rank", "dense_rank"])),
            (2, _) => {
                let others = format!(", {}, {}", self.random.u8(..4), self.column(kind, columns));
                format!("{}({value}{}) OVER ({window}{ties})", self.pick(&["lag", "lead"]), self.pick(&["", &others]))
            }
            (3, _) => format!("{}({value}) {of_rows}", self.pick(&["first_value", "last_value"])),
            (4, _) if order.kind == kind => {
                format!("{}({}) {of_range}", self.pick(&["first_value", "last_value"]), order.sql)
            }
            (4..=6, Kind::Int) => format!("count({}) {of_any}", self.pick(&["*", &value])),
            (4..=7, Kind::Decimal | Kind::Float) => {
                let filter = format!(" FILTER (WHERE {})", self.comparison(columns, columns));
                format!("sum({value}){} {of_any}", self.pick(&["", "", &filter]))
            }
            (4..=6, Kind::Text) => format!("string_agg({value}, ',') {of_rows}"),
            (4..=7, Kind::List) => format!("array_agg({}) {of_rows}", self.column(Kind::Int, columns)),
            (_, Kind::Bool) => format!("{}({value}) {of_any}", self.pick(&["bool_and", "bool_or"])),
            _ => format!("{}({value}) {of_any}", self.pick(&["min", "max"])),
        }
    }

    /// A subquery in brackets. The parser takes no further bracket at the start of an argument.
    fn table_argument(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let query = self.query(kinds, outer);
        if query.starts_with('(') { format!("(SELECT * FROM ({query}) AS s)") } else { format!("({query})") }
    }

    /// An item of `FROM` whose rows have windows of time.
    pub fn windowed(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let kinds = [&[Kind::Int, Kind::Time][..], &self.kinds()].concat();
        let rows = self.table_argument(&kinds, outer);
        let rows = if self.chance(40) {
            sessions(&rows, "c1", self.random.u8(1..7), "c0")
        } else {
            Windows::any(self.random).of(&rows, "c1")
        };
        let alias = self.alias();
        let mut columns = outputs(&alias, &kinds);
        columns
            .extend(["start", "end"].map(|bound| Column { sql: format!("{alias}.window_{bound}"), kind: Kind::Time }));
        (format!("{rows} AS {alias}"), columns)
    }

    /// A query that has a row for each session.
    pub fn by_session(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let own_kinds = [&[Kind::Int, Kind::Time][..], kinds].concat();
        let rows = self.table_argument(&own_kinds, outer);
        let rows = sessions(&rows, "c1", self.random.u8(1..7), "c0");
        let alias = self.alias();
        let own = outputs(&alias, &own_kinds);
        let bounds = ["start", "end"].map(|bound| format!("{alias}.window_{bound}"));
        let mut items = Vec::new();
        for &kind in kinds {
            items.push(if kind == Kind::Time {
                bounds[self.random.usize(..2)].clone()
            } else {
                self.aggregate(kind, &own)
            });
        }
        format!("SELECT {} FROM {rows} AS {alias} GROUP BY {alias}.c0, {}", select_list(&items), bounds.join(", "))
    }
}
