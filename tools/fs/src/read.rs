//! `read`.

use std::io::{self, ErrorKind};

use memchr::{memchr, memchr_iter, memrchr};
use toolcell_sdk::{Part, Result, tool};

use crate::error::{Explain, count, fail};
use crate::page::MAX_BYTES;
use crate::source::{Source, char_start, count_lines, is_binary, whole};
use crate::sys::{Handle, Kind};

/// As base64 this is 5 MB, the most that model APIs commonly take.
const MAX_IMAGE: usize = 3_750_000;

/// Read a text file, or look at an image. A long file comes in pages, and a last line in [brackets]
/// says how to get the next.
#[tool(effect = "read")]
pub fn read(
    /// From the project's folder, such as `src/main.rs`.
    path: &str,
    /// The first line to return, counting from 1.
    #[default(1)]
    offset: u64,
    /// The most lines to return.
    #[default(2000)]
    #[schemars(range(min = 1))]
    limit: u64,
    /// Bytes to skip in the first line, to continue a very long one.
    column: Option<u64>,
) -> Result<Part> {
    let root = Handle::root().explain("read", path)?;
    let file = root.open(path).explain("read", path)?;
    let mut source = Source::new(&file);
    let start = source.next().map_err(|error| match file.stat() {
        Ok(stat) if stat.kind == Kind::Folder => ErrorKind::IsADirectory.into(),
        _ => error,
    });
    let start = start.explain("read", path)?;
    if is_binary(&start) || start.starts_with(b"%PDF-") {
        return binary(&file, &start, path).explain("read", path);
    }
    let (offset, column) = (offset.max(1), column.unwrap_or(0));
    let mut text = Text { source, bytes: start };
    if let Some(lines) = text.skip_lines(offset - 1).explain("read", path)? {
        return fail(
            "out_of_range",
            format!("`{path}` has {}, so offset={offset} is past its end", count(lines, "line")),
        );
    }
    if !text.skip_in_line(column).explain("read", path)? {
        return fail("out_of_range", format!("line {offset} of `{path}` ends before column={column}"));
    }
    text.page(offset, limit.max(1), column).map(Part::Text).explain("read", path)
}

fn binary(file: &Handle, start: &[u8], path: &str) -> io::Result<Part> {
    let image = match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    };
    if let Some(mime_type) = image
        && let Some(bytes) = whole(file, MAX_IMAGE)?
    {
        return Ok(Part::binary(mime_type, bytes));
    }
    let size = count(file.stat()?.size, "byte");
    Ok(Part::Text(match image {
        Some(_) => format!("[`{path}` is an image of {size}; one over {MAX_IMAGE} bytes is not shown]"),
        None => format!("[`{path}` is a binary file of {size}, so it is not shown]"),
    }))
}

/// What is left of a file: `bytes`, then the rest of `source`.
struct Text<'a> {
    source: Source<'a>,
    bytes: Vec<u8>,
}

impl Text<'_> {
    /// Whether anything is left.
    fn refill(&mut self) -> io::Result<bool> {
        if self.bytes.is_empty() {
            self.bytes = self.source.next()?;
        }
        Ok(!self.bytes.is_empty())
    }

    /// Gives the file's number of lines if there is none after these.
    fn skip_lines(&mut self, lines: u64) -> io::Result<Option<u64>> {
        let (mut skipped, mut unfinished) = (0, false);
        while skipped < lines && self.refill()? {
            let here = count_lines(&self.bytes).min(lines - skipped);
            skipped += here;
            let last = if skipped == lines { memchr_iter(b'\n', &self.bytes).nth(here as usize - 1) } else { None };
            let end = last.map_or(self.bytes.len(), |at| at + 1);
            unfinished = self.bytes[end - 1] != b'\n';
            self.bytes.drain(..end);
        }
        Ok((lines > 0 && !self.refill()?).then_some(skipped + u64::from(unfinished)))
    }

    /// Whether the line has that many bytes.
    fn skip_in_line(&mut self, mut bytes: u64) -> io::Result<bool> {
        while bytes > 0 && self.refill()? {
            let here = bytes.min(self.bytes.len() as u64) as usize;
            if memchr(b'\n', &self.bytes[..here]).is_some() {
                break;
            }
            self.bytes.drain(..here);
            bytes -= here as u64;
        }
        Ok(bytes == 0)
    }

    fn page(self, first: u64, limit: u64, column: u64) -> io::Result<String> {
        let Self { mut source, mut bytes } = self;
        while bytes.len() <= MAX_BYTES && !source.ended() {
            bytes.extend_from_slice(&source.next()?);
        }
        let window = &bytes[..bytes.len().min(MAX_BYTES)];
        let at_limit = memchr_iter(b'\n', window).nth(limit.min(MAX_BYTES as u64) as usize - 1).map(|at| at + 1);
        let end = match at_limit {
            Some(end) => end,
            None if bytes.len() <= MAX_BYTES => bytes.len(),
            None => memrchr(b'\n', window).map_or_else(|| char_start(&bytes, MAX_BYTES), |at| at + 1),
        };
        let mut note = String::new();
        if end < bytes.len() {
            let next = first + count_lines(&bytes[..end]);
            note = if next == first {
                let column = column + end as u64;
                format!("\n[line {first} goes on; for more, call again with offset={first} and column={column}]")
            } else {
                format!("[lines {first}-{}; for more, call again with offset={next}]", next - 1)
            };
        }
        bytes.truncate(end);
        let text = String::from_utf8(bytes).unwrap_or_else(|error| {
            let text = String::from_utf8_lossy(error.as_bytes());
            let gap = if text.ends_with('\n') { "" } else { "\n" };
            format!("{text}{gap}[the file is not UTF-8; \u{fffd} stands for bytes that cannot be shown]")
        });
        Ok(text + &note)
    }
}
