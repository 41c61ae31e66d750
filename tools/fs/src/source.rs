//! A file as text, a piece at a time.

use std::io::Result;

use crate::sys::Handle;

/// The size of a piece. Most source files fit in one.
pub const PIECE: usize = 64 << 10;
pub const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// Gives UTF-8 without a byte order mark, also for a UTF-16 file that has one.
pub struct Source<'a> {
    file: &'a Handle,
    offset: u64,
    ended: bool,
    utf16: Option<fn([u8; 2]) -> u16>,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a Handle) -> Self {
        Self { file, offset: 0, ended: false, utf16: None }
    }

    pub fn ended(&self) -> bool {
        self.ended
    }

    /// The next piece, which is empty only at the end.
    pub fn next(&mut self) -> Result<Vec<u8>> {
        if self.ended {
            return Ok(Vec::new());
        }
        let (mut bytes, last) = self.file.read(self.offset, PIECE)?;
        let first = self.offset == 0;
        self.offset += bytes.len() as u64;
        self.ended = last || bytes.is_empty();
        if first {
            self.utf16 = utf16(&bytes);
        }
        if let Some(unit) = self.utf16 {
            let mut units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            if !self.ended && units.len() > 1 {
                // Half a character is read again with the next piece.
                units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
                self.offset -= (bytes.len() - 2 * units.len()) as u64;
            }
            bytes = String::from_utf16_lossy(&units).into_bytes();
        }
        if first && bytes.starts_with(UTF8_BOM) {
            bytes.drain(..UTF8_BOM.len());
        }
        Ok(bytes)
    }
}

/// How to read a code unit, if `start` is a UTF-16 byte order mark.
pub fn utf16(start: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match start {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

/// Git's test: a NUL near the start.
pub fn is_binary(start: &[u8]) -> bool {
    memchr::memchr(0, &start[..start.len().min(8000)]).is_some()
}

/// The whole file as it is stored, or `None` if it is larger than `limit`.
pub fn whole(file: &Handle, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit {
        let (piece, last) = file.read(bytes.len() as u64, PIECE)?;
        bytes.extend_from_slice(&piece);
        if last || piece.is_empty() {
            return Ok(Some(bytes).filter(|bytes| bytes.len() <= limit));
        }
    }
    Ok(None)
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The start of the UTF-8 character that `index` is in.
pub fn char_start(bytes: &[u8], index: usize) -> usize {
    let starts = |&index: &usize| bytes.get(index).is_none_or(|byte| byte & 0xc0 != 0x80);
    (index.saturating_sub(3)..=index).rev().find(starts).unwrap_or(index)
}
