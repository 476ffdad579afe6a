//! Which edits of one aggregate its saved bytes survive: those that lose no digit.

use super::shape::{AggregateShape, Role, stored_form};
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

/// Whether two descriptions differ only in decimals that have gained digits at the same scale. Their bytes are the same.
pub(super) fn is_as_wide(before: &str, now: &str) -> bool {
    let mut pieces = before.split("decimal(").zip(now.split("decimal("));
    let is_piece_as_wide = |(before, now)| match (precision(before), precision(now)) {
        (Some((fewer, rest)), Some((more, same))) => fewer <= more && rest == same,
        _ => before == now,
    };
    before.matches("decimal(").count() == now.matches("decimal(").count() && pieces.all(is_piece_as_wide)
}

/// The precision at the start of a text such as `18,2)`, and what follows it.
fn precision(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_once(',')?;
    Some((digits.parse().ok()?, rest))
}

/// How many digits an int or a decimal has before its point and after it. For a list, those of its items.
fn digits(ty: &str) -> Option<(u8, u8)> {
    match *ty.parse::<Type>().ok()?.innermost() {
        Type::Int => Some((INT_DIGITS, 0)),
        Type::Decimal(precision, scale) => Some((precision - scale, scale)),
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

impl AggregateShape {
    /// Gives what this live part becomes, or else the change that forbids the edit.
    pub(super) fn successor(&self, new: &Self) -> Result<Successor, String> {
        let Self { field, call, ty, .. } = self;
        let changed =
            || format!("its field `{field}` was {call} of type {ty} and is now {} of type {}", new.call, new.ty);
        let is_same_call = *call == new.call;
        if !is_same_call && !self.differs_by_a_cast(new) {
            return Err(changed());
        }
        if !self.compared.is_empty() && self.compared != new.compared {
            let before = self.compared.join(", ");
            let now = new.compared.join(", ");
            return Err(format!("its field `{field}` compared values of {before} and now of {now}"));
        }
        let has_same_input = self.input.is_none() || self.input == new.input;
        if is_same_call && has_same_input && is_as_wide(ty, &new.ty) {
            let input = if self.is_mean_of_unknown_type() { None } else { new.input.clone() };
            return Ok(Successor::Same(Self { input, ..new.clone() }));
        }
        let Some(now) = &new.input else { return Err(changed()) };
        let Some(before) = self.input.clone().or_else(|| self.inferred_input()) else { return Err(changed()) };
        let is_widened = scale(&before).is_some() && scale(&before) <= scale(now) && (now != "int" || before == "int");
        if !is_widened && *ty == new.ty {
            return Err(format!("its field `{field}` was {call} over {before} and is now over {now}"));
        }
        if !is_widened {
            return Err(changed());
        }
        // The stored totals may be of any size, and an edit that one of them did not fit could not be undone.
        if self.is_total() && scale(now) > scale(&before) && scale(now) > Some(MOST_PLACES_OF_A_TOTAL) {
            return Err(format!(
                "{}, which leaves its totals too few digits before the point (a scale may grow to {MOST_PLACES_OF_A_TOTAL})",
                changed()
            ));
        }
        // A total has all 38 digits, whatever its input has.
        if !self.is_total()
            && let Some(((needed, _), (whole, scale))) = digits(ty).zip(digits(&new.ty))
            && whole < needed
        {
            let enough = needed + scale;
            let hint = if enough <= Type::MAX_DIGITS {
                format!(" (decimal({enough},{scale}) has enough)")
            } else {
                String::new()
            };
            return Err(format!("{}, which has too few digits before the point{hint}", changed()));
        }
        let known = Self { input: Some(before.clone()), ..self.clone() };
        if is_same_call && known.saves_as(new) {
            return Ok(Successor::Same(new.clone()));
        }
        Ok(Successor::Retired(Self { ty: before, ..known.retired(Role::Widened) }))
    }

    /// Whether bytes that it saved can be read as the other's.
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
        self.calls("sum") || self.calls("avg")
    }

    /// Whether the calls are the same but for a cast to a decimal that was added, changed or removed.
    fn differs_by_a_cast(&self, new: &Self) -> bool {
        let ours = [Some(&self.call), self.uncast.as_ref()];
        [Some(&new.call), new.uncast.as_ref()].iter().any(|call| call.is_some() && ours.contains(call))
    }

    /// The input of a part whose manifest lacks it, as far as its own type tells.
    fn inferred_input(&self) -> Option<String> {
        let input = match self.ty.parse().ok()? {
            // A mean of floats can't be widened. If it is one, its cells will show it.
            Type::Float if self.calls("avg") => Type::Int,
            Type::Decimal(_, Type::MAX_DIGITS) if self.calls("avg") => return None,
            Type::Decimal(precision, places) if self.calls("avg") => {
                Type::Decimal(precision, places.checked_sub(MEAN_PLACES)?)
            }
            Type::List(item) if self.calls("array_agg") => *item,
            own => own,
        };
        Some(stored_form(&input))
    }
}
