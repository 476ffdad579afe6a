//! What a kind of step must say of itself.

use super::{
    catalog::StateKind,
    context::Context,
    doubt::Doubt,
    lowering::Lowering,
    meaning::{Digest, Meaning},
    properties::Properties,
};
use crate::{base::Result, data::Fields, sink::Sink};
use std::sync::Arc;

/// One step of a topology, as plain data: the arguments that the user gave it, unchecked.
///
/// [`Self::derive`] may be called any number of times, and with inputs that are only a guess, so it must have no
/// effect. [`Self::lower`] is called only after it has passed with the same context, so it finds no new mistake.
pub(crate) trait Operation: Send + Sync {
    /// The step's name in a topology file, such as `filter`. It ends the step's label.
    fn name(&self) -> &'static str;

    /// The arguments, on one line, for `tine validate --plan`.
    fn arguments(&self) -> String;

    /// Checks the arguments against the inputs, and says what comes out.
    fn derive(&self, context: &Context<'_>) -> Result<Derived>;

    /// Adds the steps that carry the operation out.
    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()>;

    /// What its rows mean, given what those of its inputs do. After those comes the state that it reads, if it reads one.
    ///
    /// By default a step that only routes or writes rows means nothing, and any other depends on all that it is given.
    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        if matches!(self.role(), NodeRole::Routing | NodeRole::Grouping | NodeRole::Sink) {
            return Ok(inputs[0].clone());
        }
        let how = Digest::of(self.name()).with(&self.arguments());
        Ok(Meaning::made_of(inputs, &context.inputs, how, &self.derive(context)?.output.fields))
    }

    /// For a view, the steps that explain one of its rows. `sources` has one for each input.
    fn trace(
        &self,
        _context: &Context<'_>,
        _key: &[String],
        _sources: Vec<Option<KeySource>>,
    ) -> Result<Option<ViewTrace>> {
        Ok(None)
    }

    /// For a table whose rows may come in any order, the step that keeps each origin's last ones in a state of this name.
    fn by_origin(&self, _state: &str) -> Option<Arc<dyn Operation>> {
        None
    }

    /// The state that the arguments name, if they name one.
    fn state(&self) -> Option<StateUse<'_>> {
        None
    }

    /// More about what the step does, a line each, for `tine validate --plan`.
    fn details(&self, _context: &Context<'_>) -> Vec<String> {
        Vec::new()
    }

    /// Whether the step is part of a table or a view, and so takes rows that have weights.
    fn is_relational(&self) -> bool {
        false
    }

    /// Whether the step works with fields of any types, and stores none of them, in a state or in a sink's schema.
    fn takes_any_types(&self) -> bool {
        false
    }

    /// The fields of the input in which two rows agree if they agree in this field of the output.
    fn sources_of(&self, field: &str, _input: &Fields) -> Vec<String> {
        vec![field.to_owned()]
    }

    /// The sink that the step writes its rows to.
    fn sink(&self) -> Option<&Sink> {
        None
    }

    fn role(&self) -> NodeRole {
        NodeRole::Step
    }

    /// How much it counts towards the limit on a topology's size: the steps that it may add to one stage.
    fn size(&self) -> usize {
        1
    }
}

/// The state that some rows have come out of, and which of their columns have its key.
#[derive(Clone)]
pub(crate) struct KeySource {
    pub state: String,
    pub columns: Vec<usize>,
}

/// A view, cut in two below the aggregate that makes its rows.
pub(crate) struct ViewTrace {
    /// Takes the view's inputs, and stores the rows behind one key. Each has its sources first, and then `fields`.
    pub collect: Arc<dyn Operation>,
    pub fields: Fields,
    /// Makes the view's row of those. `None` if there is no such aggregate, and the rows are the view's own.
    pub fold: Option<Arc<dyn Operation>>,
}

/// What [`Operation::derive`] finds.
pub(crate) struct Derived {
    pub output: Properties,
    /// The name of the state that the step writes, and what that holds.
    pub writes: Option<(String, StateKind)>,
    pub doubts: Vec<Doubt>,
    pub order: RowOrder,
    pub needs_order: Option<OrderNeed>,
}

/// What a step leaves of the order of its rows. The fields are those of its output.
#[derive(Clone)]
pub(crate) enum RowOrder {
    Kept,
    /// It deals the rows out by these fields, so only rows that agree in those keep their order.
    KeptBy(Vec<String>),
    /// It makes rows of its own, and those that agree in these fields come in order.
    MadeBy(Vec<String>),
}

/// A step's result depends on the order of the rows that agree in some fields, as a table's last row does.
#[derive(Clone)]
pub(crate) struct OrderNeed {
    pub key: Vec<String>,
    pub repeats: Repeats,
}

/// What a step expects of the rows that have one key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeats {
    /// There are several, and they differ.
    Likely,
    /// The order may well never show, as in a sink whose key is each row's own id.
    Unlikely,
    /// They are copies of each other, unless a step with a state has been at them.
    Copies,
}

impl OrderNeed {
    pub fn new(key: &[String], repeats: Repeats) -> Self {
        Self { key: key.to_vec(), repeats }
    }
}

impl From<Properties> for Derived {
    fn from(output: Properties) -> Self {
        Self { output, writes: None, doubts: Vec::new(), order: RowOrder::Kept, needs_order: None }
    }
}

impl Derived {
    pub fn writing(output: Properties, state: &str, kind: StateKind) -> Self {
        Self { writes: Some((state.to_owned(), kind)), ..output.into() }
    }

    pub fn doubting(mut self, doubts: impl IntoIterator<Item = Doubt>) -> Self {
        self.doubts.extend(doubts);
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StateUse<'a> {
    Writes(&'a str),
    /// The step looks up one of Tine's own states, and so needs to know its fields.
    Reads(&'a str),
    /// The step looks up a user's own store.
    ReadsExternal(&'a str),
}

impl<'a> StateUse<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Writes(name) | Self::Reads(name) | Self::ReadsExternal(name) => name,
        }
    }
}

/// What a node does to rows, as far as passes and drawings need to know.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NodeRole {
    /// Works on rows, and so may meet one that it can't take.
    Step,
    /// Only says where rows go.
    Routing,
    /// Only says how the next step groups its rows.
    Grouping,
    /// Passes on the rows of other streams, and belongs to none of them.
    Merge,
    /// Writes rows out.
    Sink,
}
