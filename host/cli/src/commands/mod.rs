//! One module for each command that works on tools, effects and the record.

pub mod approvals;
pub mod audit;
pub mod build;
pub mod call;
pub mod calls;
pub mod embed;
pub mod gc;
pub mod import;
pub mod mcp;
pub mod new;
pub mod pin;
pub mod secret;
pub mod test;
pub mod tools;
pub mod trust;
pub mod undo;
pub mod why;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use toolcell_core::{Code, Error, Result, file};

/// At most `cap` bytes from stdin (`-`) or a file, which may be a pipe.
pub fn read_bytes(path: &Path, cap: u64) -> io::Result<Vec<u8>> {
    if path == "-" { file::read_all(io::stdin(), cap) } else { file::read_all(File::open(path)?, cap) }
}

/// Text from stdin (`-`) or a file, however it was saved.
pub fn read_input(name: &str) -> Result<String> {
    read_text(name, 32, "let a tool read it as a file")
}

/// As [`read_input`], with another limit and the `fix` for passing it.
pub fn read_text(name: &str, mebibytes: u64, fix: &str) -> Result<String> {
    read_bytes(name.as_ref(), mebibytes << 20).and_then(|bytes| file::decode(&bytes)).map_err(|cause| {
        let name = if name == "-" { "stdin" } else { name };
        let hint = match cause.kind() {
            ErrorKind::FileTooLarge => {
                return Error::new(Code::Limit, format!("{name} is larger than {mebibytes} MiB")).hint(fix);
            }
            ErrorKind::InvalidData => "save it as UTF-8",
            _ => "check the path",
        };
        Error::config(format!("cannot read {name}: {cause}")).hint(hint)
    })
}
