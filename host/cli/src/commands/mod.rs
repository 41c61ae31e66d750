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

use std::io::{self, Read};

use toolcell_core::{Code, Error, Result};

/// Text from stdin (`-`) or a file, without its byte order mark.
pub fn read_input(name: &str) -> Result<String> {
    const MAX: u64 = 32 << 20;
    let mut bytes = vec![];
    let read = match name {
        "-" => io::stdin().take(MAX + 1).read_to_end(&mut bytes),
        path => std::fs::File::open(path).and_then(|file| file.take(MAX + 1).read_to_end(&mut bytes)),
    };
    let name = if name == "-" { "stdin" } else { name };
    read.map_err(|cause| Error::config(format!("cannot read {name}: {cause}")).hint("check the path"))?;
    if bytes.len() as u64 > MAX {
        return Err(
            Error::new(Code::Limit, format!("{name} is larger than 32 MiB")).hint("let a tool read it as a file")
        );
    }
    let text =
        String::from_utf8(bytes).map_err(|_| Error::config(format!("{name} is not UTF-8")).hint("save it as UTF-8"))?;
    Ok(text.strip_prefix('\u{feff}').map(Into::into).unwrap_or(text))
}
