//! The declaration of one state, and what follows from it: its shapes in the manifest, and the shard of each cell.

use super::{
    collection::{SortedMapState, ValueState},
    layout::Layout,
    rows::{MakeDecoder, RowReader},
};
use crate::{
    base::{Error, Result, Warning, excerpt},
    data::{Fields, Value},
    format::write_json,
    runtime::{
        clock::{Adoption, TimerSpec},
        time::{StepTime, Time},
        timer::TimerCell,
    },
    state::{AggregateShape, Loaded, Manifest, StateShape, TTL_MARK, key, users_name},
};
use std::sync::Arc;

/// The kind that format 1 records for a keyspace of times. It must never be reworded.
pub(crate) const TIMES: &str = "times";

/// What a state is said to hold, unless it calls [`StateDef::show_rows`] or [`StateDef::hide`].
pub(crate) const ROWS_THAT_WAIT: &str = "rows that wait";

/// One of Tine's own states, as the step that writes it declares it.
pub(crate) struct StateDef {
    pub name: String,
    pub key: Fields,
    /// The key's fields, then those of the values.
    pub fields: Fields,
    /// What `tine validate` says that it holds.
    pub summary: String,
    pub ttl: Option<Ttl>,
    /// The value whose cells have the parts that the state's shape lists, if any has.
    pub value_with_parts: Option<ValueState>,
    /// Each key fires in order of processing time, so the state can't go on if that time is set back.
    pub needs_rising_clock: bool,
    /// How an earlier release stored the same declaration, if that was otherwise.
    pub former: Option<FormerKind>,
    /// Set if it is a view's own.
    pub view: Option<ViewState>,
    /// If it is a window step's, the fields of the row that an open window would give now. The key's come first.
    pub open_windows: Option<Fields>,
    content: Content,
    /// The state's own comes first.
    keyspaces: Vec<Keyspace>,
}

/// What a start must know of a view, to fill it or to refuse an edit.
pub(crate) struct ViewState {
    pub inputs: Vec<ViewInput>,
    /// Its own name, and those of all the views that its rows come through.
    pub views: Vec<String>,
    /// The name of the fill that gives it the one row which a query with no `GROUP BY` or no `FROM` starts from.
    pub first_row: Option<String>,
}

impl ViewState {
    /// The names of all its fills.
    pub fn fills(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().filter_map(|input| input.fill.as_ref()).chain(&self.first_row)
    }

    /// An input whose earlier rows a fill can't bring back.
    pub fn unstored_input(&self) -> Option<&str> {
        self.inputs.iter().find(|input| input.has_unstored_rows).map(|input| input.name.as_str())
    }
}

pub(crate) struct ViewInput {
    /// The spout, stream or view. A table's or a view's state has the same name.
    pub name: String,
    /// The name of the fill that reads the input's stored rows, if it has any.
    pub fill: Option<String>,
    /// It is a table, or a view that changes. It then deletes rows, which the view must have had.
    pub changes: bool,
    /// Some of its earlier rows are in no state, so a new view starts without them.
    pub has_unstored_rows: bool,
}

/// A kind that a state keeps if the manifest has it already. Its operator must look there too.
pub(crate) struct FormerKind {
    pub kind: String,
    /// What a start says of such a state.
    pub warning: Warning,
}

/// What others see of a state.
enum Content {
    /// A row for each key of a value.
    Rows(ValueState, Option<MakeDecoder>),
    /// Nothing that can be looked up. This says what it has instead, such as "open windows".
    Hidden(&'static str),
}

/// The cells under one id of the manifest.
///
/// A state has one of its own name. What an edit may add and drop by itself, such as a `ttl`, gets a hidden keyspace,
/// whose name continues the state's after a slash.
struct Keyspace {
    name: Arc<str>,
    shape: StateShape,
    layouts: Vec<Layout>,
    timers: Option<TimerSpec>,
}

/// Names one keyspace of a state that is being declared.
#[derive(Clone, Copy)]
pub(crate) struct KeyspaceId(usize);

impl KeyspaceId {
    pub const OWN: Self = Self(0);
}

/// A state's `ttl`: keys are forgotten some time after their first or last row.
#[derive(Clone)]
pub(crate) struct Ttl {
    /// In microseconds.
    pub length: i64,
    pub time: Time,
    /// Holds the time from which each key's `ttl` counts.
    pub times: ValueState,
}

/// From when a `ttl` counts.
#[derive(Clone, Copy)]
pub(crate) enum TtlSince {
    /// From the key's last row. A hidden value holds that time.
    LastRow,
    /// From the time that the expiring value itself is.
    OwnTime,
}

/// Where a cell belongs.
#[derive(Debug, PartialEq)]
pub(crate) enum Placement {
    Shard(u32),
    /// A page of timers holds those of many keys, so it has no one shard.
    Timers(TimerCell),
    /// The bytes end before the key's fields do, as a prefix of a scan may.
    Unknown,
}

impl StateDef {
    /// Starts a declaration. The manifest records `kind` and `parts`, and a start refuses cells of another kind.
    pub fn new(name: &str, key: Fields, kind: String, parts: Vec<AggregateShape>) -> Self {
        let mut state = Self {
            name: name.to_owned(),
            fields: key.clone(),
            key,
            summary: kind.clone(),
            ttl: None,
            value_with_parts: None,
            needs_rising_clock: false,
            former: None,
            view: None,
            open_windows: None,
            content: Content::Hidden(ROWS_THAT_WAIT),
            keyspaces: Vec::new(),
        };
        state.add_keyspace(name.into(), kind, parts);
        state
    }

    /// Whether it only serves another state, as that of a join serves its view.
    pub fn is_part(&self) -> bool {
        users_name(&self.name) != self.name
    }

    /// The views that must be filled before it is whole.
    pub fn views(&self) -> &[String] {
        self.view.as_ref().map_or(&[], |view| &view.views)
    }

    pub fn has_keyspace(&self, name: &str) -> bool {
        self.keyspaces.iter().any(|keyspace| *keyspace.name == *name)
    }

    /// Declares a hidden keyspace, called `NAME/suffix`.
    pub fn hidden_keyspace(&mut self, suffix: &str, kind: &str) -> KeyspaceId {
        self.add_keyspace(format!("{}/{suffix}", self.name).into(), kind.to_owned(), Vec::new())
    }

    fn add_keyspace(&mut self, name: Arc<str>, kind: String, aggregates: Vec<AggregateShape>) -> KeyspaceId {
        let key = self.key.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect();
        let shape = StateShape { kind, key, aggregates };
        self.keyspaces.push(Keyspace { name, shape, layouts: Vec::new(), timers: None });
        KeyspaceId(self.keyspaces.len() - 1)
    }

    /// Declares a value under each key.
    pub fn value(&mut self, keyspace: KeyspaceId, layout: Layout) -> ValueState {
        ValueState { keyspace: self.add_layout(keyspace, layout), layout }
    }

    /// Declares a sorted map under each key.
    pub fn sorted_map(&mut self, keyspace: KeyspaceId, layout: Layout) -> SortedMapState {
        SortedMapState { keyspace: self.add_layout(keyspace, layout), layout }
    }

    /// A value that the state's writer has declared, for a step that reads it.
    pub fn declared_value(&self, keyspace: &str, layout: Layout) -> ValueState {
        ValueState { keyspace: self.declared(keyspace, layout), layout }
    }

    /// As [`Self::declared_value`], for a sorted map.
    pub fn declared_map(&self, keyspace: &str, layout: Layout) -> SortedMapState {
        SortedMapState { keyspace: self.declared(keyspace, layout), layout }
    }

    fn declared(&self, keyspace: &str, layout: Layout) -> Arc<str> {
        let found = self.keyspaces.iter().find(|known| *known.name == *keyspace && known.layouts.contains(&layout));
        found.expect("a step reads only what was declared").name.clone()
    }

    fn add_layout(&mut self, keyspace: KeyspaceId, layout: Layout) -> Arc<str> {
        let keyspace = &mut self.keyspaces[keyspace.0];
        let is_taken = keyspace.layouts.iter().any(|other| other.tag == layout.tag);
        let is_of_timers = TimerCell::of(layout.tag.as_slice()).is_some();
        assert!(!is_taken && !is_of_timers, "the cells of two collections of {} would mix", keyspace.name);
        keyspace.layouts.push(layout);
        keyspace.name.clone()
    }

    /// Declares timers that go by `time`. The caller may refine what this gives.
    pub fn timers(&mut self, keyspace: KeyspaceId, time: &StepTime) -> &mut TimerSpec {
        let keyspace = &mut self.keyspaces[keyspace.0];
        keyspace.timers.insert(TimerSpec::new(&keyspace.name, time))
    }

    /// Declares timers for the keys of `value`, each due `length` microseconds after its time. An edit may add or drop them.
    pub fn expiry_timers(&mut self, value: &ValueState, length: i64, time: &StepTime) -> KeyspaceId {
        let name = format!("{}{TTL_MARK} by {}", self.name, time.kind.name());
        let keyspace = self.add_keyspace(name.into(), TIMES.to_owned(), Vec::new());
        let timers = self.timers(keyspace, time);
        timers.lag = length;
        timers.adopts = Some(Adoption { keyspace: value.keyspace.clone(), tag: value.layout.tag });
        keyspace
    }

    /// Declares that the keys of `value` expire, after `length` microseconds.
    pub fn expire(&mut self, value: &ValueState, length: i64, time: &StepTime, since: TtlSince) {
        let keyspace = self.expiry_timers(value, length, time);
        let times = match since {
            TtlSince::LastRow => self.value(keyspace, Layout::PLAIN),
            TtlSince::OwnTime => {
                let timers = self.keyspaces[keyspace.0].timers.as_mut().expect("they were just declared");
                timers.sweeps = Some(value.keyspace.clone());
                value.clone()
            }
        };
        self.ttl = Some(Ttl { length, time: time.kind, times });
    }

    /// Lets others read `value` as rows of these fields. With no decoder, they are the key's alone.
    pub fn show_rows(&mut self, value: &ValueState, fields: Fields, decoder: Option<MakeDecoder>) {
        self.summary = fields.to_string();
        self.fields = fields;
        self.content = Content::Rows(value.clone(), decoder);
    }

    /// Says what the state holds in place of rows that can be looked up.
    pub fn hide(&mut self, content: &'static str) {
        self.content = Content::Hidden(content);
    }

    /// What it holds in place of rows that can be looked up, if it has none.
    pub fn hidden_content(&self) -> Option<&'static str> {
        match self.content {
            Content::Rows(..) => None,
            Content::Hidden(content) => Some(content),
        }
    }

    pub fn reader(&self, manifest: &Manifest) -> Result<RowReader> {
        let Content::Rows(value, make_decoder) = &self.content else {
            return Err(Error::failed(format!("the state `{}` has no rows to read", self.name)));
        };
        let decoder = match make_decoder {
            Some(make_decoder) => Some(make_decoder(&manifest.state(&self.name)?.shape)?),
            None => None,
        };
        Ok(RowReader { cells: value.open(manifest)?, key: self.key.clone(), decoder })
    }

    /// The fields of the rows that a query can scan, with the key's first. `None` if there are no such rows.
    pub fn scanned_fields(&self) -> Option<&Fields> {
        match &self.content {
            Content::Rows(..) => Some(&self.fields),
            Content::Hidden(_) => self.open_windows.as_ref(),
        }
    }

    /// The shape of the state's own keyspace.
    pub fn shape(&self) -> &StateShape {
        &self.keyspaces[KeyspaceId::OWN.0].shape
    }

    /// The name and the shape of each keyspace, for a job that has stored this manifest.
    pub fn shapes(&self, stored: &Manifest) -> Vec<(String, StateShape)> {
        let mut shapes: Vec<_> =
            self.keyspaces.iter().map(|keyspace| (keyspace.name.to_string(), keyspace.shape.clone())).collect();
        if let Some(former) = self.former_in(stored) {
            shapes[KeyspaceId::OWN.0].1.kind.clone_from(&former.kind);
        }
        shapes
    }

    /// The former kind, if it is the one that is stored.
    pub fn former_in(&self, stored: &Manifest) -> Option<&FormerKind> {
        let stored = &stored.states.get(&self.name)?.shape;
        self.former.as_ref().filter(|former| stored.can_have_kind(&former.kind))
    }

    pub fn all_timers(&self) -> impl Iterator<Item = &TimerSpec> {
        self.keyspaces.iter().filter_map(|keyspace| keyspace.timers.as_ref())
    }

    /// The timers that wake the step which writes the state: its own, or those of its `ttl`.
    pub fn writers_timers(&self) -> Option<&TimerSpec> {
        self.all_timers().find(|timers| timers.keyspace == self.name || timers.adopts.is_some())
    }

    /// Tells a cell's shard from its key. `rest` is a key of the named keyspace without its id, or the start of one.
    pub fn place(&self, keyspace: &str, rest: &[u8], shards: u32) -> Placement {
        let Some(keyspace) = self.keyspaces.iter().find(|known| *known.name == *keyspace) else {
            return Placement::Unknown;
        };
        if keyspace.timers.is_some()
            && let Some(cell) = TimerCell::of(rest)
        {
            return Placement::Timers(cell);
        }
        let with_tag = |tag: Option<u8>| keyspace.layouts.iter().find(|layout| layout.tag == tag);
        let Some(layout) = with_tag(rest.first().copied()).or(with_tag(None)) else { return Placement::Unknown };
        match layout.fields_in(rest, &self.key) {
            Ok(fields) => Placement::Shard(key::shard_of(fields, shards as usize) as u32),
            Err(_) => Placement::Unknown,
        }
    }

    /// Names the state and a key in an error.
    pub fn blame_key(&self, encoded: &[u8], error: Error) -> Error {
        error.within(format!("state `{}`, key {}", self.name, show_key(&self.key, encoded)))
    }

    /// Sets the cell at `index` to a value, or deletes it. `key` is the one to blame for a value that is too large.
    #[inline]
    pub fn set(&self, cells: &mut Loaded, index: usize, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => cells.put(index, value).map_err(|error| self.blame_key(key, error))?,
            None => cells.delete(index),
        }
        Ok(())
    }
}

/// An encoded key for a message, as far as it can be read.
pub(crate) fn show_key(fields: &Fields, encoded: &[u8]) -> String {
    let mut values = Vec::new();
    key::decode_row(encoded, fields, &mut values).ok();
    let mut json = Vec::new();
    write_json(&mut json, &Value::List(values), false);
    excerpt(json)
}
