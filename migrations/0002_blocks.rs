//! Format 2, whose changelog is packed in blocks. README.md in this folder describes its bytes.

use crate::base::Result;
use std::path::Path;

/// All that a store of format 1 holds is still read as it is. The new number only keeps earlier releases out, which
/// could not undo a batch of this format.
pub(super) fn apply(_folder: &Path) -> Result<()> {
    Ok(())
}
