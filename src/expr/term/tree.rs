//! The tree of a typed expression.

use super::{provenance::Provenance, types::SqlType};
use crate::data::MICROS_A_DAY;
use arrow::array::ArrayRef;
use datafusion_common::{Result, ScalarValue};
use std::sync::Arc;

const NANOS_A_DAY: i64 = 1000 * MICROS_A_DAY;

/// An expression, or a part of one, with its type.
#[derive(Clone)]
pub(crate) struct Term {
    pub ty: SqlType,
    pub provenance: Provenance,
    /// Some row may make it fail. One that can't fail needs no guard, and so may run over all rows at once.
    pub can_fail: bool,
    pub(super) node: Arc<Node>,
}

pub(super) enum Node {
    /// An index into the input's columns.
    Column(usize),
    Constant(ScalarValue),
    /// All arguments are worked out first, for all rows.
    Call(Kernel, Vec<Term>),
    /// The second operand sees only the rows that the first leaves open.
    Logic(Connective, Term, Term),
    /// Each row takes the first branch whose condition is true, and only that branch's value sees the row.
    Case {
        branches: Vec<(Term, Term)>,
        otherwise: Term,
    },
    /// Each operand sees only the rows for which those before it are null.
    Coalesce(Vec<Term>),
    /// `value` is worked out once, and `body` has it as [`Node::Shared`]. If `is_lenient`, a row for which `body` fails
    /// is null.
    Share {
        value: Term,
        body: Term,
        is_lenient: bool,
    },
    /// The value of the nearest [`Node::Share`] above.
    Shared,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Connective {
    And,
    Or,
}

pub(super) type Kernel = Arc<dyn Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync>;

/// What a kernel is given.
pub(crate) struct Call<'a> {
    /// Each has `rows` values.
    pub arguments: &'a [ArrayRef],
    pub rows: usize,
    pub output: &'a SqlType,
    /// A row that would fail is to be null instead, as in `TRY_CAST`.
    pub is_lenient: bool,
}

impl Provenance {
    /// The provenance of a value of this type that is made of these operands.
    fn of<'a>(ty: &SqlType, operands: impl IntoIterator<Item = &'a Term>) -> Self {
        let mut merged = Self { is_whole_days: *ty == SqlType::Interval, ..Self::default() };
        for operand in operands {
            let own = operand.provenance;
            merged.ambiguity = merged.ambiguity.or(own.ambiguity);
            merged.is_whole_days &= operand.ty == SqlType::Bool || operand.is_whole_days();
            merged.has_unknown_zone |= ty.is_timestamp() && own.has_unknown_zone;
            if ty.innermost().is_number() {
                merged.has_decimal_input |= own.has_decimal_input;
                merged.is_quotient |= own.is_quotient;
                merged.went_through_float |= own.went_through_float;
                merged.places = merged.places.max(operand.places());
                merged.is_part_of_time |= own.is_part_of_time;
            }
        }
        merged
    }
}

impl Term {
    fn leaf(ty: SqlType, node: Node) -> Self {
        Self { ty, provenance: Provenance::default(), can_fail: false, node: Arc::new(node) }
    }

    pub fn column(index: usize, ty: SqlType) -> Self {
        let provenance = Provenance { has_decimal_input: ty.innermost().is_decimal(), ..Provenance::default() };
        Self { provenance, ..Self::leaf(ty, Node::Column(index)) }
    }

    /// The value must have the Arrow type of `ty`.
    pub fn constant(value: ScalarValue, ty: SqlType) -> Self {
        debug_assert_eq!(value.data_type(), ty.arrow());
        Self::leaf(ty, Node::Constant(value))
    }

    pub fn null() -> Self {
        Self::constant(ScalarValue::Null, SqlType::Null)
    }

    pub fn int(value: i64) -> Self {
        Self::constant(value.into(), SqlType::Int)
    }

    pub fn text(value: &str) -> Self {
        Self::constant(value.into(), SqlType::Text)
    }

    /// The items of a list, in a term that is run over those alone. See [`Rows::of_items`](super::Rows::of_items).
    pub fn item(list: &Self, ty: SqlType) -> Self {
        Self { provenance: list.provenance, ..Self::leaf(ty, Node::Shared) }
    }

    /// A kernel that is called for each chunk, even if all its arguments are constants.
    pub fn opaque_call(
        ty: SqlType,
        arguments: Vec<Self>,
        kernel: impl Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let provenance = Provenance::of(&ty, &arguments);
        Self { ty, provenance, can_fail: true, node: Arc::new(Node::Call(Arc::new(kernel), arguments)) }
    }

    /// A kernel. With constant arguments it is called now, unless that fails: a guard may keep every row from it.
    pub fn call(
        ty: SqlType,
        arguments: Vec<Self>,
        kernel: impl Fn(&Call<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let constants: Option<Vec<_>> =
            arguments.iter().map(|argument| argument.as_constant()?.to_array().ok()).collect();
        if let Some(constants) = constants
            && let Ok(values) = kernel(&Call { arguments: &constants, rows: 1, output: &ty, is_lenient: false })
            && let Ok(value) = ScalarValue::try_from_array(&values, 0)
        {
            return Self { provenance: Provenance::of(&ty, &arguments), ..Self::constant(value, ty) };
        }
        Self::opaque_call(ty, arguments, kernel)
    }

    /// Notes that this term's own kernel fails for no row.
    pub fn infallible(mut self) -> Self {
        if let Node::Call(_, arguments) = &*self.node {
            self.can_fail = arguments.iter().any(|argument| argument.can_fail);
        }
        self
    }

    /// Both operands must be booleans.
    pub fn logic(connective: Connective, left: Self, right: Self) -> Self {
        let can_fail = left.can_fail || right.can_fail;
        let provenance = Provenance::of(&SqlType::Bool, [&left, &right]);
        Self { can_fail, provenance, ..Self::leaf(SqlType::Bool, Node::Logic(connective, left, right)) }
    }

    /// The conditions must be booleans, and all values must have one type.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Self) -> Self {
        let ty = otherwise.ty.clone();
        let provenance = Provenance::of(&ty, branches.iter().flat_map(|(when, then)| [when, then]).chain([&otherwise]));
        let can_fail = otherwise.can_fail || branches.iter().any(|(when, then)| when.can_fail || then.can_fail);
        Self { ty, provenance, can_fail, node: Arc::new(Node::Case { branches, otherwise }) }
    }

    /// There must be at least one operand, and all must have one type.
    pub fn coalesce(operands: Vec<Self>) -> Self {
        let ty = operands[0].ty.clone();
        let provenance = Provenance::of(&ty, &operands);
        let can_fail = operands.iter().any(|operand| operand.can_fail);
        Self { ty, provenance, can_fail, node: Arc::new(Node::Coalesce(operands)) }
    }

    /// Lets `body` use this term any number of times, while it is worked out once.
    pub fn share<E>(self, body: impl FnOnce(Self) -> Result<Self, E>) -> Result<Self, E> {
        if let Node::Column(_) | Node::Constant(_) = *self.node {
            return body(self);
        }
        self.shared_in(body, false)
    }

    /// As [`Self::share`], and a row for which `body` fails is null. One for which this term fails still fails.
    pub fn attempt<E>(self, body: impl FnOnce(Self) -> Result<Self, E>) -> Result<Self, E> {
        self.shared_in(body, true)
    }

    fn shared_in<E>(self, body: impl FnOnce(Self) -> Result<Self, E>, is_lenient: bool) -> Result<Self, E> {
        let body = body(Self::item(&self, self.ty.clone()))?;
        Ok(Self {
            ty: body.ty.clone(),
            provenance: body.provenance,
            can_fail: self.can_fail || body.can_fail,
            node: Arc::new(Node::Share { value: self, body, is_lenient }),
        })
    }

    /// The same values under a type that has the same Arrow type, as text has for JSON.
    pub fn relabelled(self, ty: SqlType) -> Self {
        debug_assert_eq!(self.ty.arrow(), ty.arrow());
        Self { ty, ..self }
    }

    pub fn as_constant(&self) -> Option<&ScalarValue> {
        match &*self.node {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self.as_constant()? {
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        self.as_constant()?.try_as_str().flatten()
    }

    /// The places that its values are known to need.
    pub fn places(&self) -> u32 {
        match self.ty.innermost() {
            &SqlType::Decimal(_, scale) => scale.into(),
            SqlType::Numeric => self.provenance.places,
            _ => 0,
        }
    }

    /// Whether it is an interval that never has a time of day.
    pub fn is_whole_days(&self) -> bool {
        match self.as_constant() {
            Some(ScalarValue::IntervalMonthDayNano(constant)) => {
                constant.is_none_or(|interval| interval.nanoseconds % NANOS_A_DAY == 0)
            }
            _ => self.provenance.is_whole_days,
        }
    }
}
