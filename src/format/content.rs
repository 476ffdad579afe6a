//! What a sink's encoder is asked to write.

use super::registry::Side;
use crate::data::{Field, Fields};

/// What an encoder writes of each row.
#[derive(Clone, Copy)]
pub(crate) struct Content<'a> {
    pub fields: &'a Fields,
    /// The one field is the whole record, and not a member of it.
    pub is_whole: bool,
    /// The fields that the sink puts elsewhere in a record too, so that a schema may lack them.
    pub spare: &'a [String],
    pub side: Side,
}

impl<'a> Content<'a> {
    pub fn rows(fields: &'a Fields) -> Self {
        Self { fields, is_whole: false, spare: &[], side: Side::Value }
    }

    pub(super) fn whole(self) -> Option<&'a Field> {
        if self.is_whole { self.fields.first() } else { None }
    }

    /// The name of the record in a schema that is made of the fields.
    pub(super) fn record_name(self) -> &'static str {
        match self.side {
            Side::Key => "Key",
            Side::Value => "Row",
        }
    }
}
