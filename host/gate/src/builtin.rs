//! The tools that ship inside the binary. They run in cells like any other.

use std::path::Path;

use toolcell_core::config::Source;
use toolcell_core::{Error, Result};

/// A static has a name, by which the linker keeps it away from the data that every call reads.
macro_rules! bundled {
    ($name:literal) => {{
        const BYTES: &[u8] = include_bytes!(concat!("../prebuilt/", $name, ".wasm"));
        static WASM: [u8; BYTES.len()] = *include_bytes!(concat!("../prebuilt/", $name, ".wasm"));
        ($name, &WASM)
    }};
}

static BUILTIN: [(&str, &[u8]); 6] =
    [bundled!("databricks"), bundled!("fetch"), bundled!("fs"), bundled!("memory"), bundled!("sql"), bundled!("time")];

/// Where the bytes of a configured source are. A relative path starts at `root`.
pub fn source_of(source: &Source, root: &Path) -> Result<toolcell_sandbox::Source> {
    let found = match source {
        Source::File(path) => toolcell_sandbox::Source::File(root.join(path)),
        Source::Remote(_) => {
            return Err(Error::config("a remote server is no component").hint("`toolcell pin` shows its tools"));
        }
        Source::Oci(_) => {
            return Err(
                Error::config(format!("`{source}` is on a registry")).hint("`toolcell add` reviews and installs it")
            );
        }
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
