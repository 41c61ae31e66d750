//! Damage to the state folder that SQLite would pass over in silence, and with it the keys and records that were lost.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use toolcell_core::{Code, Error, Result};

/// How a write-ahead log starts. One that a power cut caught before its first write holds zeros.
const LOG_STARTS: [[u8; 3]; 2] = [[0x37, 0x7f, 0x06], [0; 3]];

pub fn check(state: &Path) -> Result<()> {
    let (store, log) = (state.join("toolcell.db"), state.join("toolcell.db-wal"));
    let damaged = |file: &Path, how: &str, loss: &str| {
        let error = Error::new(Code::Storage, format!("the store's file {} {how}", file.display()));
        Err(error.hint(format!("restore the state folder from a backup, or delete that file to go on without {loss}")))
    };
    // A new store is empty for a moment too, but no call has been made with it.
    if state.join("collected").exists() && fs::metadata(&store).is_ok_and(|about| about.len() == 0) {
        return damaged(&store, "has been emptied", "the record and the keys");
    }
    let mut start = [0; 3];
    if File::open(&log).and_then(|mut log| log.read_exact(&mut start)).is_ok() && !LOG_STARTS.contains(&start) {
        return damaged(&log, "is damaged", "the latest records and keys");
    }
    Ok(())
}
