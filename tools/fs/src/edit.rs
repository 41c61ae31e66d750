//! `edit`. It works on bytes, so everything outside the match stays exactly as it was.

use std::io::ErrorKind;

use memchr::{memchr, memmem, memrchr};
use toolcell_sdk::{Result, tool};

use crate::error::{Explain, count, fail};
use crate::source::{UTF8_BOM, count_lines, is_binary, utf16, whole};
use crate::sys::{Handle, Kind};

/// The file is in memory three times over, and the default cell has 256 MiB.
const MAX_FILE: usize = 32 << 20;

/// Replace text in a file. `old` must occur exactly once, unless `replace_all` is set.
#[tool]
pub fn edit(
    path: &str,
    /// The exact text to replace, with its indentation. Add nearby lines to make it unique.
    old: &str,
    /// The text to put in its place.
    new: &str,
    #[default(false)] replace_all: bool,
) -> Result<String> {
    let [old, new] = [old, new].map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    if old.is_empty() {
        return fail(
            "invalid_edit",
            "`old` is empty; give the text to replace, or use `write` for a whole file".into(),
        );
    }
    if old == new {
        return fail("invalid_edit", "`old` and `new` are the same, so there is nothing to change".into());
    }
    let root = Handle::root().explain("edit", path)?;
    let stored = load(&root, path)?;
    let plain = without_crlf(&stored);
    let finder = memmem::Finder::new(&old);
    let Some(first) = finder.find(&plain) else {
        return fail("no_match", format!("`old` is not in `{path}`; {}", why_not(&plain, &old)));
    };
    let line = |at| count_lines(&plain[..at]) + 1;
    // From the next byte, since a match that overlaps the first is just as ambiguous.
    if !replace_all && let Some(second) = finder.find(&plain[first + 1..]) {
        let (times, lines) = (finder.find_iter(&plain).count().max(2), [line(first), line(first + 1 + second)]);
        let places = format!("{times} times in `{path}`, first on lines {} and {}", lines[0], lines[1]);
        return fail("ambiguous", format!("`old` occurs {places}; add nearby lines to it, or pass replace_all=true"));
    }
    let (edited, places) = replace(&stored, finder.find_iter(&plain), old.len(), &new);
    root.write(path, &edited).explain("edit", path)?;
    Ok(match places {
        1 => format!("edited `{path}` at line {}", line(first)),
        _ => format!("edited `{path}` in {}, from line {}", count(places, "place"), line(first)),
    })
}

fn load(root: &Handle, path: &str) -> Result<Vec<u8>> {
    let file = root.open(path).explain("edit", path)?;
    if file.stat().explain("edit", path)?.kind == Kind::Folder {
        return Err(ErrorKind::IsADirectory.into()).explain("edit", path);
    }
    match whole(&file, MAX_FILE).explain("edit", path)? {
        None => fail("too_large", format!("cannot edit `{path}`: it is larger than {} MiB", MAX_FILE >> 20)),
        Some(bytes) if utf16(&bytes).is_some() => {
            fail("not_text", format!("cannot edit `{path}`: it is UTF-16; `write` can replace it with UTF-8"))
        }
        Some(bytes) if is_binary(&bytes) => fail("not_text", format!("cannot edit `{path}`: it is a binary file")),
        Some(bytes) => Ok(bytes),
    }
}

fn without_crlf(stored: &[u8]) -> Vec<u8> {
    let (mut plain, mut from) = (Vec::with_capacity(stored.len()), 0);
    for at in memmem::find_iter(stored, b"\r\n") {
        plain.extend_from_slice(&stored[from..at]);
        from = at + 1;
    }
    plain.extend_from_slice(&stored[from..]);
    plain
}

/// `matches` and `length` count a CRLF as one byte. `new` gets the ending of the line that it starts in.
fn replace(stored: &[u8], matches: impl Iterator<Item = usize>, length: usize, new: &str) -> (Vec<u8>, usize) {
    let mut returns = memmem::find_iter(stored, b"\r\n").peekable();
    let mut passed = 0;
    let mut locate = |plain: usize| {
        while returns.next_if(|&at| at < plain + passed).is_some() {
            passed += 1;
        }
        plain + passed
    };
    let (new_crlf, last_break) = (new.replace('\n', "\r\n"), memrchr(b'\n', stored));
    let (mut edited, mut from, mut places) = (Vec::with_capacity(stored.len() + new.len()), 0, 0);
    let mut line_end = memchr(b'\n', stored);
    for at in matches {
        let start = locate(at);
        if line_end.is_some_and(|end| end < start) && line_end != last_break {
            line_end = memchr(b'\n', &stored[start..]).map(|at| start + at).or(last_break);
        }
        let crlf = line_end.is_some_and(|end| stored[..end].ends_with(b"\r"));
        edited.extend_from_slice(&stored[from..start]);
        edited.extend_from_slice(if crlf { new_crlf.as_bytes() } else { new.as_bytes() });
        from = locate(at + length);
        places += 1;
    }
    edited.extend_from_slice(&stored[from..]);
    (edited, places)
}

/// The usual mistake is in the white space.
fn why_not(plain: &[u8], old: &str) -> String {
    let plain = plain.strip_prefix(UTF8_BOM).unwrap_or(plain);
    let solid = |byte: &u8| !byte.is_ascii_whitespace();
    let squeezed = |bytes: &[u8]| bytes.iter().copied().filter(solid).collect::<Vec<_>>();
    let wanted = squeezed(old.as_bytes());
    let found = memmem::find(&squeezed(plain), &wanted).filter(|_| !wanted.is_empty());
    match found.and_then(|index| plain.iter().enumerate().filter(|(_, byte)| solid(byte)).nth(index)) {
        Some((at, _)) => format!(
            "line {} has it with other spaces or line breaks, so copy it from there",
            count_lines(&plain[..at]) + 1
        ),
        None if old.contains('\u{fffd}') => "the file is not UTF-8, so choose text without \u{fffd}".into(),
        None => "read the file again and copy the text exactly".into(),
    }
}
