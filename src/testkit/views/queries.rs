//! Random queries. Each gives the columns `c0`, `c1` and so on, of the kinds that it is asked for.

use super::{
    dialects::{for_postgres, for_tine, time_range},
    history::{COLUMNS, TABLES},
    scalars::{Column, Kind},
};
use fastrand::Rng;

/// The view `v`, and maybe a view `w` that it reads.
pub(super) struct Views {
    v: String,
    w: Option<String>,
    /// Every table that they read is stored, so they can be filled.
    pub can_fill: bool,
}

impl Views {
    /// Each view's name and SQL.
    pub fn for_tine(&self) -> Vec<(&'static str, String)> {
        let named = [("v", Some(&self.v)), ("w", self.w.as_ref())];
        named.into_iter().filter_map(|(name, sql)| Some((name, for_tine(sql?)))).collect()
    }

    pub fn for_postgres(&self) -> String {
        for_postgres(&self.as_one())
    }

    /// The `SELECT` that `tine sql` is asked.
    pub fn as_query(&self) -> String {
        for_tine(&self.as_one())
    }

    fn as_one(&self) -> String {
        self.w.as_ref().map_or(self.v.clone(), |w| format!("WITH w AS ({w}) SELECT * FROM ({}) AS v", self.v))
    }
}

pub(super) fn views(random: &mut Rng) -> Views {
    let mut generator =
        Generator { random, room: 0, aliases: 0, named: Vec::new(), can_fill: true, allows_means: false };
    let mut w = None;
    if generator.chance(15) {
        let kinds = generator.kinds();
        generator.room = 1;
        w = Some(generator.query(&kinds, &[]));
        generator.named.push(("w".to_owned(), kinds));
    }
    generator.room = generator.random.usize(1..6);
    let kinds = generator.kinds();
    let v = if generator.chance(12) { generator.report(&kinds) } else { generator.query(&kinds, &[]) };
    Views { v, w, can_fill: generator.can_fill }
}

pub(super) struct Generator<'a> {
    pub random: &'a mut Rng,
    /// How many more subqueries and joins there may be.
    room: usize,
    aliases: usize,
    /// What a view or a `WITH` has named, with the kinds of its columns.
    named: Vec<(String, Vec<Kind>)>,
    can_fill: bool,
    /// A mean has so many places that arithmetic on it could overflow, so only the outermost query has any.
    pub allows_means: bool,
}

pub(super) fn outputs(alias: &str, kinds: &[Kind]) -> Vec<Column> {
    kinds.iter().enumerate().map(|(index, &kind)| Column { sql: format!("{alias}.c{index}"), kind }).collect()
}

pub(super) fn select_list(items: &[String]) -> String {
    items.iter().enumerate().map(|(index, item)| format!("{item} AS c{index}")).collect::<Vec<_>>().join(", ")
}

impl Generator<'_> {
    pub fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Takes the room for one more subquery or join, if there is any.
    pub fn has_room(&mut self) -> bool {
        let has_room = self.room > 0;
        self.room -= usize::from(has_room);
        has_room
    }

    pub fn kinds(&mut self) -> Vec<Kind> {
        (0..self.random.usize(1..5)).map(|_| self.kind()).collect()
    }

    pub fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    /// `outer` has the columns of the queries around it.
    pub fn query(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        match self.random.u8(..24) {
            0..=4 => self.grouped(kinds, outer, false),
            5..=7 if self.has_room() => {
                let operator = self.pick(&["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]);
                let left = self.query(kinds, outer);
                // Two queries that have nothing to do with each other seldom share a row.
                let is_part = operator.starts_with("INTERSECT") && self.chance(80);
                let right = if is_part { self.part_of(&left, kinds) } else { self.query(kinds, outer) };
                format!("({left}) {operator} ({right})")
            }
            8 | 9 => self.limited(kinds, outer),
            10 | 11 => self.ranked(kinds, outer),
            12 => self.distinct_on(kinds, outer),
            13 if self.has_room() => self.with(kinds, outer),
            14..=16 => self.with_window_functions(kinds, outer),
            17 if self.has_room() => self.by_session(kinds, outer),
            _ => {
                let (rows, own) = self.rows(outer);
                let visible = if self.chance(20) { [&own, outer].concat() } else { own };
                let items: Vec<String> = kinds.iter().map(|&kind| self.scalar(kind, &visible)).collect();
                format!("SELECT {}{} {rows}", self.pick(&["", "", "", "DISTINCT "]), select_list(&items))
            }
        }
    }

    /// Some of a query's rows.
    fn part_of(&mut self, query: &str, kinds: &[Kind]) -> String {
        let alias = self.alias();
        let kind = self.pick(kinds);
        let column = self.column(kind, &outputs(&alias, kinds));
        format!("SELECT * FROM ({query}) AS {alias} WHERE {column} IS DISTINCT FROM {}", self.column(kind, &[]))
    }

    /// An outermost query with means and spreads.
    fn report(&mut self, kinds: &[Kind]) -> String {
        self.grouped(&[kinds, &[Kind::Decimal]].concat(), &[], true)
    }

    /// `FROM` and `WHERE`, and the columns that those give.
    pub fn rows(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let (from, own) = self.from(outer);
        let mut conditions = Vec::new();
        if !outer.is_empty() && self.chance(70) {
            conditions.push(if self.chance(60) {
                self.compare(&own, "=", outer)
            } else {
                self.comparison(&own, outer)
            });
        }
        if self.chance(40) {
            conditions.push(self.condition(&[&own, outer].concat()));
        }
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        (format!("FROM {from}{filter}"), own)
    }

    fn grouped(&mut self, kinds: &[Kind], outer: &[Column], is_report: bool) -> String {
        let (rows, own) = self.rows(outer);
        let keys: Vec<Column> =
            (0..self.random.usize(..3)).map(|_| own[self.random.usize(..own.len())].clone()).collect();
        self.allows_means = is_report;
        let mut items = Vec::new();
        for &kind in kinds {
            let is_key = keys.iter().any(|key| key.kind == kind) && self.chance(70);
            items.push(if is_key { self.column(kind, &keys) } else { self.aggregate(kind, &own) });
        }
        self.allows_means = false;
        if is_report {
            items.push(self.inexact_aggregate(&own));
        }
        let mut sql = format!("SELECT {} {rows}", select_list(&items));
        if !keys.is_empty() {
            sql += &format!(" GROUP BY {}", keys.iter().map(|key| key.sql.as_str()).collect::<Vec<_>>().join(", "));
        }
        if self.chance(25) {
            let total = [Column { sql: self.aggregate(Kind::Int, &own), kind: Kind::Int }];
            let condition = if self.chance(50) { self.comparison(&total, &keys) } else { self.condition(&keys) };
            sql += &format!(" HAVING {condition}");
        }
        sql
    }

    pub fn columns(&mut self, kinds: &[Kind], among: &[Column]) -> Vec<String> {
        kinds.iter().map(|&kind| self.column(kind, among)).collect()
    }

    fn order(&mut self, own: &[Column]) -> String {
        let key = |_| format!("{}{}", own[self.random.usize(..own.len())].sql, self.direction());
        (0..2).map(key).collect::<Vec<_>>()[..self.random.usize(1..3)].join(", ")
    }

    fn limited(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let (rows, own) = self.rows(outer);
        let items = self.columns(kinds, &own);
        let select = format!("SELECT {} {rows} ORDER BY {}", select_list(&items), self.order(&own));
        let count = self.random.u8(1..5);
        if self.chance(20) {
            return format!("{select} FETCH FIRST {count} ROWS WITH TIES");
        }
        format!("{select}«, {}» LIMIT {count}{}", items.join(", "), self.pick(&["", "", " OFFSET 1"]))
    }

    fn distinct_on(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let (rows, own) = self.rows(outer);
        let items = self.columns(kinds, &own);
        let on = &own[self.random.usize(..own.len())].sql;
        let order = self.order(&own);
        format!(
            "SELECT DISTINCT ON ({on}) {} {rows} ORDER BY {on}, {order}«, {}»",
            select_list(&items),
            items.join(", ")
        )
    }

    fn ranked(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let (rows, own) = self.rows(outer);
        let items = self.columns(kinds, &own);
        let function = self.pick(&["row_number", "rank", "dense_rank"]);
        let ties = if function == "row_number" { format!("«, {}»", items.join(", ")) } else { String::new() };
        let by = format!("PARTITION BY {} ", own[self.random.usize(..own.len())].sql);
        let window = format!("{}ORDER BY {}{ties}", self.pick(&[by.as_str(), &by, ""]), self.order(&own));
        let alias = self.alias();
        let mut shown: Vec<String> = outputs(&alias, kinds).into_iter().map(|column| column.sql).collect();
        if let Some(index) = kinds.iter().rposition(|&kind| kind == Kind::Int)
            && self.chance(60)
        {
            shown[index] = format!("{alias}.n");
        }
        format!(
            "SELECT {} FROM (SELECT {}, {function}() OVER ({window}) AS n {rows}) AS {alias} WHERE {alias}.n {}",
            select_list(&shown),
            select_list(&items),
            self.pick(&["<= 2", "<= 3", "= 1", "< 3", "= 2"])
        )
    }

    fn with(&mut self, kinds: &[Kind], outer: &[Column]) -> String {
        let name = format!("of_{}", self.alias());
        let own_kinds = self.kinds();
        let named = self.query(&own_kinds, &[]);
        self.named.push((name.clone(), own_kinds));
        let query = self.query(kinds, outer);
        self.named.pop();
        let alias = self.alias();
        format!("WITH {name} AS ({named}) SELECT * FROM ({query}) AS {alias}")
    }

    /// The text after `FROM`, and its columns.
    pub fn from(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        let (mut sql, mut own) = self.item(outer);
        while self.chance(45) && self.has_room() {
            let join = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "CROSS JOIN"]);
            let can_be_lateral = !matches!(join, "RIGHT JOIN" | "FULL JOIN");
            let (right, its) = match self.random.u8(..10) {
                0 if can_be_lateral => self.unnest(&own),
                1 if can_be_lateral => self.derived("LATERAL ", &[&own, outer].concat()),
                _ => self.item(outer),
            };
            let on = self.join_condition(join, &own, &its);
            sql += &format!(" {join} {right}{on}");
            own.extend(its);
        }
        (sql, own)
    }

    fn join_condition(&mut self, join: &str, left: &[Column], right: &[Column]) -> String {
        if join == "CROSS JOIN" {
            return String::new();
        }
        if join == "FULL JOIN" {
            // Postgres needs an equality of columns here.
            let mut pairs: Vec<_> = left.iter().flat_map(|one| right.iter().map(move |other| (one, other))).collect();
            pairs.retain(|(one, other)| one.kind == other.kind);
            let Some((one, other)) = self.random.choice(pairs) else { return " ON true".to_owned() };
            let further =
                if self.chance(40) { format!(" AND {}", self.comparison(left, right)) } else { String::new() };
            return format!(" ON {} = {}{further}", one.sql, other.sql);
        }
        let times = [self.column(Kind::Time, left), self.column(Kind::Time, right)];
        let in_range = time_range(self.random, &times[0], &times[1], false);
        match self.random.u8(..10) {
            8 => format!(" ON {in_range}"),
            9 => format!(" ON {} AND {in_range}", self.compare(left, "=", right)),
            0 => format!(" ON {}", self.comparison(left, right)),
            1 | 2 => format!(" ON {} AND {}", self.compare(left, "=", right), self.comparison(left, right)),
            3 => format!(" ON {} AND {}", self.compare(left, "=", right), self.condition(&[left, right].concat())),
            _ => format!(" ON {}", self.compare(left, "=", right)),
        }
    }

    fn item(&mut self, outer: &[Column]) -> (String, Vec<Column>) {
        if self.chance(50)
            && let Some((name, kinds)) = self.random.choice(&self.named).cloned()
        {
            let alias = self.alias();
            return (format!("{name} AS {alias}"), outputs(&alias, &kinds));
        }
        if self.chance(25) && self.has_room() {
            return self.derived("", outer);
        }
        if self.chance(10) && self.has_room() {
            return self.windowed(outer);
        }
        let table = self.pick(&[0, 0, 1, 1, 2]);
        self.table(table)
    }

    /// `table` is an index into [`TABLES`].
    pub fn table(&mut self, table: usize) -> (String, Vec<Column>) {
        self.can_fill &= TABLES[table] != "c";
        let alias = self.alias();
        let columns = COLUMNS.map(|(name, kind)| Column { sql: format!("{alias}.{name}"), kind });
        (format!("{} AS {alias}", TABLES[table]), columns.to_vec())
    }

    fn derived(&mut self, prefix: &str, outer: &[Column]) -> (String, Vec<Column>) {
        let kinds = [&[Kind::Int][..], &self.kinds()].concat();
        let query = self.query(&kinds, outer);
        let alias = self.alias();
        (format!("{prefix}({query}) AS {alias}"), outputs(&alias, &kinds))
    }

    fn unnest(&mut self, left: &[Column]) -> (String, Vec<Column>) {
        let list = self.column(Kind::List, left);
        let alias = self.alias();
        if self.chance(50) {
            (format!("unnest({list}) WITH ORDINALITY AS {alias} (c0, c1)"), outputs(&alias, &[Kind::Int; 2]))
        } else {
            (format!("unnest({list}) AS {alias} (c0)"), outputs(&alias, &[Kind::Int]))
        }
    }
}
