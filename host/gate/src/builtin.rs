//! The tools that ship inside the binary. They run in cells like any other.

use std::path::Path;

use toolcell_core::config::Source;
use toolcell_core::{Error, Result};

const BUILTIN: &[(&str, &[u8])] = &[
    ("fetch", include_bytes!("../../../tools/prebuilt/fetch.wasm")),
    ("fs", include_bytes!("../../../tools/prebuilt/fs.wasm")),
    ("time", include_bytes!("../../../tools/prebuilt/time.wasm")),
];

/// Where the bytes of a configured source are. A relative path starts at `root`.
pub fn source_of(source: &Source, root: &Path) -> Result<toolcell_sandbox::Source> {
    let found = match source {
        Source::File(path) => toolcell_sandbox::Source::File(root.join(path)),
        Source::Builtin(name) => {
            let (_, bytes) = BUILTIN.iter().find(|(known, _)| known == name).ok_or_else(|| {
                let known: Vec<_> = BUILTIN.iter().map(|(name, _)| format!("`builtin:{name}`")).collect();
                Error::config(format!("there is no `{source}`")).hint(format!("use one of {}", known.join(", ")))
            })?;
            toolcell_sandbox::Source::Bytes(bytes)
        }
    };
    found.check().map(|()| found)
}
