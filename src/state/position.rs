//! Where spouts stand in their input.

use crate::base::{Error, Result, THIS_SPOUT, reset_command};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;

/// A *position* is where a spout stands in its input, in the spout's own terms, such as an offset for each partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position(serde_json::Value);

impl Position {
    pub fn new(position: &impl Serialize) -> Result<Self> {
        serde_json::to_value(position)
            .map(Self)
            .map_err(|cause| Error::failed(format!("can't store a position: {cause}")).caused_by(cause))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0).map_err(|cause| {
            Error::invalid(format!(
                "its stored position is of another kind of spout. Undo the edit, or forget that position with {}",
                reset_command(THIS_SPOUT)
            ))
            .caused_by(cause)
        })
    }
}

/// Each spout's position, by the spout's name.
pub(crate) type Positions = BTreeMap<String, Position>;
