//! `search`.

use std::fmt::Write;
use std::io;

use globset::GlobMatcher;
use memchr::{memchr, memrchr, memrchr_iter};
use toolcell_sdk::{Result, tool};

use crate::error::Explain;
use crate::page::{Page, one_line};
use crate::pattern::{self, LineRegex};
use crate::source::{Source, char_start, count_lines};
use crate::sys::{Handle, Kind};
use crate::walk::{Found, Visitor, Walk};

const MAX_CONTEXT: usize = 20;
/// Of a longer line, this much is shown around the match.
const MAX_SHOWN: usize = 400;
/// A longer line is searched in pieces of this size, and a match across two of them is missed.
const MAX_LINE: usize = 16 << 20;

/// Search the text of files with a regular expression. Gives `path:line:text` for each matching line.
/// Leaves out binary files and what .gitignore covers.
#[tool(effect = "read")]
#[allow(clippy::too_many_arguments)]
pub fn search(
    /// A regular expression, as for ripgrep.
    pattern: &str,
    /// A folder or a file.
    #[default(".")]
    path: &str,
    /// Only files like this, such as `*.rs` or `src/**/*.ts`. With `!` in front, all others.
    glob: Option<&str>,
    #[default(false)] ignore_case: bool,
    /// Lines to show before and after each match, up to 20.
    #[default(0)]
    context: usize,
    /// Also search what .gitignore covers.
    #[default(false)]
    include_ignored: bool,
    /// Matches to skip.
    #[default(0)]
    offset: usize,
    /// The most matches to return.
    #[default(100)]
    #[schemars(range(min = 1))]
    limit: usize,
) -> Result<String> {
    let mut searcher = Searcher {
        regex: LineRegex::new(pattern, ignore_case)?,
        filter: glob.filter(|glob| !glob.is_empty()).map(Filter::new).transpose()?,
        context: context.min(MAX_CONTEXT),
        page: Page::new(offset, limit),
    };
    let root = Handle::root().explain("search", path)?;
    let start = root.open(path).explain("search", path)?;
    if start.stat().explain("search", path)?.kind == Kind::Folder {
        let note = Walk::run(&root, &start, path, !include_ignored, &mut searcher).explain("search", path)?;
        return Ok(searcher.page.finish("no matches") + &note);
    }
    let is_text = searcher.file(&start, path).explain("search", path)?;
    Ok(searcher.page.finish(if is_text { "no matches" } else { "a binary file is not searched" }))
}

struct Filter {
    glob: GlobMatcher,
    by_name: bool,
    negated: bool,
}

impl Filter {
    fn new(text: &str) -> Result<Self> {
        let glob = text.strip_prefix('!').unwrap_or(text);
        let (by_name, negated) = (!glob.contains('/'), glob != text);
        Ok(Self { glob: pattern::glob(glob.trim_start_matches("./").trim_matches('/'))?, by_name, negated })
    }

    fn admits(&self, found: &Found) -> bool {
        if found.entry.kind == Kind::Folder && !self.negated {
            return true;
        }
        let matches = match self.by_name {
            true => self.glob.is_match(&found.entry.name),
            false => self.glob.is_match(found.below) || self.glob.is_match(found.path.trim_start_matches('/')),
        };
        matches != self.negated
    }
}

struct Searcher {
    regex: LineRegex,
    filter: Option<Filter>,
    context: usize,
    page: Page,
}

impl Visitor for Searcher {
    fn wants(&self, found: &Found, ignored: impl FnOnce() -> bool) -> bool {
        // A link may lead outside the grant, and following it there would be reported as a denial.
        matches!(found.entry.kind, Kind::File | Kind::Folder)
            && self.filter.as_ref().is_none_or(|filter| filter.admits(found))
            && !ignored()
    }

    fn visit(&mut self, found: &Found) -> io::Result<bool> {
        self.file(&found.parent.open(&found.entry.name)?, found.path)?;
        Ok(!self.page.is_full())
    }
}

/// How far the search of one file has come.
struct Cursor<'a> {
    path: &'a str,
    /// An index in the buffer, and the number of the line there. Lines are counted only when needed.
    at: usize,
    line: u64,
    /// The last line on the page, or 0.
    shown: u64,
    /// Lines of context still to show after the last match.
    owed: usize,
}

impl Searcher {
    /// Whether the file is text.
    fn file(&mut self, file: &Handle, path: &str) -> io::Result<bool> {
        let mut source = Source::new(file);
        let mut buffer = source.next()?;
        if memchr(0, &buffer).is_some() {
            return Ok(false);
        }
        let mut cursor = Cursor { path, at: 0, line: 1, shown: 0, owed: 0 };
        while !source.ended() && !self.page.is_full() {
            let piece = source.next()?;
            // The unfinished line at the end of the buffer is searched once this piece ends it.
            let line_end = memchr(b'\n', &piece).map(|at| buffer.len() + at + 1);
            buffer.extend_from_slice(&piece);
            let too_long = buffer.len() - cursor.at > MAX_LINE;
            let Some(end) = line_end.or(too_long.then_some(buffer.len())) else { continue };
            self.lines(&buffer[..end], &mut cursor);
            cursor.line += count_lines(&buffer[cursor.at..end]);
            let kept = if line_end.is_some() { back(&buffer[..end], self.context) } else { end };
            let kept = if end - kept > MAX_LINE { end } else { kept };
            buffer.drain(..kept);
            cursor.at = end - kept;
        }
        self.lines(&buffer, &mut cursor);
        Ok(true)
    }

    /// Searches `bytes` from the cursor on. What is before the cursor serves as context.
    fn lines(&mut self, bytes: &[u8], cursor: &mut Cursor) {
        while cursor.at < bytes.len() && !self.page.is_full() {
            let hit = self.regex.find(bytes, cursor.at);
            let start = hit.map_or(bytes.len(), |hit| memrchr(b'\n', &bytes[..hit]).map_or(0, |at| at + 1));
            while cursor.owed > 0 && cursor.at < start {
                cursor.owed -= 1;
                self.show(bytes, cursor, None);
            }
            let Some(hit) = hit else { return };
            cursor.line += count_lines(&bytes[cursor.at..start]);
            cursor.at = start;
            if !self.page.admit() {
                cursor.advance(bytes);
                continue;
            }
            let line = cursor.line;
            let unseen = (line - cursor.shown).saturating_sub(1).min(self.context as u64);
            cursor.at = back(&bytes[..start], unseen as usize);
            cursor.line -= count_lines(&bytes[cursor.at..start]);
            if self.context > 0 && !self.page.text.is_empty() && (cursor.shown == 0 || cursor.line > cursor.shown + 1) {
                self.page.text += "--\n";
            }
            while cursor.line < line {
                self.show(bytes, cursor, None);
            }
            self.show(bytes, cursor, Some(hit - start));
            cursor.owed = self.context;
        }
    }

    /// Puts the line at the cursor on the page. `hit` is where in it a match ends.
    fn show(&mut self, bytes: &[u8], cursor: &mut Cursor, hit: Option<usize>) {
        cursor.shown = cursor.line;
        let line = cursor.advance(bytes);
        let around = hit.unwrap_or(0).saturating_sub(MAX_SHOWN / 2).min(line.len().saturating_sub(MAX_SHOWN));
        let (from, to) = (char_start(line, around), char_start(line, line.len().min(around + MAX_SHOWN)));
        let [before, after] = [from > 0, to < line.len()].map(|cut| if cut { "[…]" } else { "" });
        let (path, number, mark) = (one_line(cursor.path), cursor.shown, if hit.is_some() { ':' } else { '-' });
        let text = String::from_utf8_lossy(&line[from..to]);
        let _ = writeln!(self.page.text, "{path}{mark}{number}{mark}{before}{text}{after}");
    }
}

impl Cursor<'_> {
    /// Moves past a line, and returns it without its ending.
    fn advance<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let rest = &bytes[self.at..];
        let end = memchr(b'\n', rest);
        self.at += end.map_or(rest.len(), |end| end + 1);
        self.line += u64::from(end.is_some());
        let line = &rest[..end.unwrap_or(rest.len())];
        line.strip_suffix(b"\r").unwrap_or(line)
    }
}

/// Where the last `lines` lines of `bytes` start.
fn back(bytes: &[u8], lines: usize) -> usize {
    memrchr_iter(b'\n', bytes).nth(lines).map_or(0, |at| at + 1)
}
