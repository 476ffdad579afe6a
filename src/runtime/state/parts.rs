//! The parts of a stored value. A value of totals or of a table has one part a field, each after its length.
//!
//! An edit of the topology never rewrites cells. So the manifest fixes the order of the parts, a new field's part joins
//! at the end, and the part of a field that was widened or removed stays where it is.

use crate::{
    base::Result,
    data::Type,
    state::{AggregateShape, Role, StateShape},
};

/// What one part of a stored value means to today's topology. Each number is the index of a field of the value.
#[derive(Clone)]
pub(crate) enum StoredPart {
    Live(usize),
    /// The part was written when its field had this narrower type, and is converted as it is read.
    Widened(usize, Type),
    /// The part's field is gone, so it is skipped.
    Removed,
}

impl StoredPart {
    /// `fields` has the names of the value's fields, as the topology has them now.
    pub fn new(shape: &AggregateShape, fields: &[&str]) -> Result<Self> {
        let (name, _) = shape.origin();
        let field = fields.iter().position(|field| *field == name);
        Ok(match (shape.role(), field) {
            (Role::Live, Some(field)) => Self::Live(field),
            (Role::Widened, Some(field)) => Self::Widened(field, shape.ty.parse()?),
            (Role::Removed, _) | (_, None) => Self::Removed,
        })
    }

    /// All the parts of a state's values, in their stored order.
    pub fn all(shape: &StateShape, fields: &[&str]) -> Result<Vec<Self>> {
        shape.aggregates.iter().map(|part| Self::new(part, fields)).collect()
    }
}
