//! Reading a file that somebody else may have made.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::config::{Config, Size};

/// A regular file of at most `cap` bytes.
pub fn read(path: &Path, cap: u64) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = vec![];
    File::open(path)?.take(cap + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > cap { Err(io::Error::other(format!("it is larger than {}", Size(cap)))) } else { Ok(bytes) }
}

/// A config, a ceiling or a file that one of them names. Anything but UTF-8 is `InvalidData`.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(&read(path, Config::MAX_BYTES)?[..])
}
