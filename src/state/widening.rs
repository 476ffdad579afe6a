//! Which edits of one aggregate its saved bytes survive: those that lose no digit.
//!
//! To *widen* a field is to give its input a type with more digits: from an int to a decimal, or from a decimal to one
//! of a greater precision or scale. Types are compared here as the text that the manifest holds.

use super::{
    shape::{AggregateShape, Role, stored_form},
    stored_words::{ARRAY_AGG, AVG, DECIMAL_PREFIX, INT, SUM},
};
use crate::data::Type;

/// An int has up to so many digits.
const INT_DIGITS: u8 = 19;
/// The mean of decimals has this many more places than they have.
pub(crate) const MEAN_PLACES: u8 = 4;

/// With so many places, a mean still has 24 digits before the point, and a sum has 28.
const MOST_PLACES_OF_A_TOTAL: u8 = 10;

/// What an edit makes of a part.
pub(super) enum Successor {
    /// The part goes on, under this shape.
    Same(AggregateShape),
    /// The part retires under this shape, and its field gets a new one.
    Retired(AggregateShape),
}

/// Whether two kinds or types differ only in decimals that have gained digits at the same scale, which changes no byte.
pub(super) fn is_as_wide(before: &str, now: &str) -> bool {
    if before.matches(DECIMAL_PREFIX).count() != now.matches(DECIMAL_PREFIX).count() {
        return false;
    }
    let mut pieces = before.split(DECIMAL_PREFIX).zip(now.split(DECIMAL_PREFIX));
    pieces.all(|(before, now)| is_piece_as_wide(before, now))
}

/// Compares the text from one decimal's precision up to the next decimal.
fn is_piece_as_wide(before: &str, now: &str) -> bool {
    match (precision(before), precision(now)) {
        (Some((old_precision, old_rest)), Some((new_precision, new_rest))) => {
            old_precision <= new_precision && old_rest == new_rest
        }
        _ => before == now,
    }
}

/// The precision at the start of a text such as `18,2)`, and what follows it.
fn precision(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_once(',')?;
    Some((digits.parse().ok()?, rest))
}

/// How many digits a type has on each side of its point.
struct Digits {
    whole: u8,
    scale: u8,
}

/// The digits of an int or a decimal. For a list, those of its items.
fn digits(ty: &str) -> Option<Digits> {
    match *ty.parse::<Type>().ok()?.innermost() {
        Type::Int => Some(Digits { whole: INT_DIGITS, scale: 0 }),
        Type::Decimal(precision, scale) => Some(Digits { whole: precision - scale, scale }),
        _ => None,
    }
}

/// The scale of an int or a decimal.
fn scale(ty: &str) -> Option<u8> {
    match ty.parse().ok()? {
        Type::Int => Some(0),
        Type::Decimal(_, scale) => Some(scale),
        _ => None,
    }
}

/// Whether both are ints or decimals, and the second keeps every place of the first. A decimal never becomes an int.
fn is_widening(before: &str, now: &str) -> bool {
    let Some(old_scale) = scale(before) else { return false };
    let Some(new_scale) = scale(now) else { return false };
    old_scale <= new_scale && (now != INT || before == INT)
}

impl AggregateShape {
    /// Gives what this live part becomes, or else the change that forbids the edit.
    pub(super) fn successor(&self, new: &Self) -> Result<Successor, String> {
        let Self { field, call, ty, .. } = self;
        let is_same_call = *call == new.call;
        if !is_same_call && !self.differs_by_a_cast(new) {
            return Err(self.describe_change(new));
        }
        if !self.compared.is_empty() && self.compared != new.compared {
            let before = self.compared.join(", ");
            let now = new.compared.join(", ");
            return Err(format!("its field `{field}` compared values of {before} and now of {now}"));
        }
        let has_same_input = self.input.is_none() || self.input == new.input;
        if is_same_call && has_same_input && is_as_wide(ty, &new.ty) {
            // The topology can't vouch for what a mean was saved of. That stays unknown until its cells are checked.
            let input = if self.is_mean_of_unknown_type() { None } else { new.input.clone() };
            return Ok(Successor::Same(Self { input, ..new.clone() }));
        }

        // The input or its cast has changed, which only a widening survives.
        let Some(now) = &new.input else { return Err(self.describe_change(new)) };
        let Some(before) = self.input.clone().or_else(|| self.inferred_input()) else {
            return Err(self.describe_change(new));
        };
        if !is_widening(&before, now) {
            if *ty == new.ty {
                return Err(format!("its field `{field}` was {call} over {before} and is now over {now}"));
            }
            return Err(self.describe_change(new));
        }
        if self.is_total() {
            self.check_scale_of_total(new, &before, now)?;
        } else {
            self.check_whole_digits(new)?;
        }
        let known = Self { input: Some(before.clone()), ..self.clone() };
        if is_same_call && known.saves_as(new) {
            return Ok(Successor::Same(new.clone()));
        }
        Ok(Successor::Retired(Self { ty: before, ..known.retired(Role::Widened) }))
    }

    fn describe_change(&self, new: &Self) -> String {
        let Self { field, call, ty, .. } = self;
        format!("its field `{field}` was {call} of type {ty} and is now {} of type {}", new.call, new.ty)
    }

    /// A total has all 38 digits whatever its input has, so each place that it gains is lost before the point.
    ///
    /// The stored totals may be of any size, and an edit that one of them did not fit could not be undone.
    fn check_scale_of_total(&self, new: &Self, old_input: &str, new_input: &str) -> Result<(), String> {
        if let Some(old_scale) = scale(old_input)
            && let Some(new_scale) = scale(new_input)
            && new_scale > old_scale
            && new_scale > MOST_PLACES_OF_A_TOTAL
        {
            return Err(format!(
                "{}, which leaves its totals too few digits before the point \
                 (a scale may grow to {MOST_PLACES_OF_A_TOTAL})",
                self.describe_change(new)
            ));
        }
        Ok(())
    }

    /// A part that saves values needs as many digits before the point as it had.
    fn check_whole_digits(&self, new: &Self) -> Result<(), String> {
        let Some(before) = digits(&self.ty) else { return Ok(()) };
        let Some(now) = digits(&new.ty) else { return Ok(()) };
        if now.whole >= before.whole {
            return Ok(());
        }
        let mut refusal = format!("{}, which has too few digits before the point", self.describe_change(new));
        let enough = before.whole + now.scale;
        if enough <= Type::MAX_DIGITS {
            refusal += &format!(" (decimal({enough},{}) has enough)", now.scale);
        }
        Err(refusal)
    }

    /// Whether bytes that this part saved can be read as the other's.
    pub(super) fn saves_as(&self, other: &Self) -> bool {
        let has_same_input = match (&self.input, &other.input) {
            // A total is in units of its scale, and an int's is 0.
            (Some(ours), Some(theirs)) if self.is_total() && scale(ours).is_some() => scale(ours) == scale(theirs),
            (None, None) => self.ty == other.ty,
            (ours, theirs) => ours == theirs,
        };
        has_same_input && self.compared == other.compared
    }

    fn is_total(&self) -> bool {
        self.calls(SUM) || self.calls(AVG)
    }

    /// Whether the calls are the same but for a cast to a decimal that was added, changed or removed.
    fn differs_by_a_cast(&self, new: &Self) -> bool {
        let is_ours = |call: &str| call == self.call || Some(call) == self.uncast.as_deref();
        is_ours(&new.call) || new.uncast.as_deref().is_some_and(is_ours)
    }

    /// The input of a part whose manifest lacks it, as far as its own type tells.
    fn inferred_input(&self) -> Option<String> {
        let input = match self.ty.parse().ok()? {
            // A mean of floats can't be widened. If it is one, its cells will show it.
            Type::Float if self.calls(AVG) => Type::Int,
            Type::Decimal(_, Type::MAX_DIGITS) if self.calls(AVG) => return None,
            Type::Decimal(precision, places) if self.calls(AVG) => {
                Type::Decimal(precision, places.checked_sub(MEAN_PLACES)?)
            }
            Type::List(item) if self.calls(ARRAY_AGG) => *item,
            own => own,
        };
        Some(stored_form(&input))
    }
}
