//! Reading a file that somebody else may have made, on any system and with any editor, and replacing one.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use encoding_rs::UTF_8;

use crate::config::report::line_of;
use crate::config::{Config, Size};

/// A regular file of at most `cap` bytes.
pub fn read(path: &Path, cap: u64) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    read_all(File::open(path)?, cap)
}

/// The whole of `input`. More than `cap` bytes is `FileTooLarge`.
pub fn read_all(input: impl Read, cap: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![];
    input.take(cap + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > cap {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {}", Size(cap))));
    }
    Ok(bytes)
}

/// A config, a ceiling or a file that one of them names, [decoded](decode).
pub fn read_text(path: &Path) -> io::Result<String> {
    decode(&read(path, Config::MAX_BYTES)?)
}

/// Text in UTF-8, or in UTF-16 with a byte order mark, less that mark. Anything else is `InvalidData`.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, is_damaged) = decode_lossy(bytes);
    let invalid = |line| io::Error::new(ErrorKind::InvalidData, format!("line {line} is not UTF-8"));
    match text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) {
        Some(offset) => Err(invalid(line_of(&text, offset))),
        // UTF-16 with no mark, and UTF-32, would pass for text.
        None if text.chars().take(2).any(|c| c == '\0') => Err(invalid(1)),
        None => Ok(text),
    }
}

/// As [`decode`], with U+FFFD for what is not text, and whether there was any. Lines that all end in CR end in LF.
pub fn decode_lossy(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    (if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") }, is_damaged)
}

/// The fix for what a word processor or a web page has put in a line that does not parse.
pub fn slip(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '„', '‘', '’']) {
        Some("replace the curly quotes with straight ones (\")")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        Some("the line has a no-break or zero-width space in it; type it again")
    } else {
        line.starts_with("```").then_some("remove the ``` lines that came with the paste")
    }
}

/// Why `text` is not JSON, with the [`slip`] in that line.
pub fn json_fault(cause: &serde_json::Error, text: &str) -> String {
    let line = text.lines().nth(cause.line().saturating_sub(1)).filter(|_| !cause.is_data());
    line.and_then(slip).map_or_else(|| cause.to_string(), |fix| format!("{cause}; {fix}"))
}

/// Makes a file where there is none. If it cannot be written whole, none is left.
pub fn create(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).inspect_err(|_| _ = fs::remove_file(path))
}

/// Puts a whole file in place, or nothing. The draft is beside it, since a rename cannot cross file systems.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // A private file stays private.
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o666), |about| about.permissions());
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// TOML without a BOM and with LF for CRLF, which its parser would keep inside a string of several lines.
pub(crate) fn plain_toml(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
