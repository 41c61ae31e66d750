//! Reading and writing files that somebody else may have made.

use std::path::Path;

pub use toolcell_core::file::read;
use toolcell_core::{Error, Result};

/// Puts a whole file in place, or nothing.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    toolcell_core::file::replace(path, bytes)
        .map_err(|cause| Error::storage(format_args!("write {}", path.display()), cause))
}
