//! Globs and regular expressions, as models write them.

use globset::{GlobBuilder, GlobMatcher};
use memchr::{memchr, memrchr};
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, LookSet, Repetition,
};
use toolcell_sdk::{Failure, Result};

pub fn glob(pattern: &str) -> Result<GlobMatcher> {
    match GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).empty_alternates(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(invalid(format!("`{pattern}` is not a glob: {}", error.kind()))),
    }
}

/// A regular expression that never matches across lines, so it can run over a whole buffer.
pub struct LineRegex {
    /// Leaves out word boundaries: with one, a single non-ASCII byte sends a whole buffer to a far slower engine.
    rough: Regex,
    cache: Cache,
    /// Checks the lines that `rough` finds, if the two differ.
    exact: Option<Regex>,
}

impl LineRegex {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let parsed = parse(pattern, ignore_case)?;
        let build = |hir, words| {
            Regex::builder()
                .configure(Regex::config().utf8_empty(false))
                .build_from_hir(&within_line(hir, words)?)
                .map_err(|_| invalid(format!("`{pattern}` is too large to run; use smaller repeat counts")))
        };
        let has_words = parsed.properties().look_set().contains_word_unicode();
        let exact = has_words.then(|| build(parsed.clone(), true)).transpose()?;
        let rough = build(parsed, !has_words)?;
        Ok(Self { cache: rough.create_cache(), rough, exact })
    }

    /// The end of a match in the first line from `from` on that has one.
    pub fn find(&mut self, bytes: &[u8], mut from: usize) -> Option<usize> {
        while from < bytes.len() {
            let input = Input::new(bytes).range(from..).earliest(true);
            let hit = self.rough.search_half_with(&mut self.cache, &input)?.offset();
            // After the last line break, there is no line for an empty match to be in.
            if hit == bytes.len() && bytes.ends_with(b"\n") {
                break;
            }
            let Some(exact) = &self.exact else { return Some(hit) };
            let start = memrchr(b'\n', &bytes[..hit]).map_or(0, |at| at + 1);
            let end = memchr(b'\n', &bytes[hit..]).map_or(bytes.len(), |at| hit + at);
            let line = &bytes[start..end];
            if let Some(hit) = exact.search_half(&Input::new(line.strip_suffix(b"\r").unwrap_or(line))) {
                return Some(start + hit.offset());
            }
            from = end + 1;
        }
        None
    }
}

fn parse(pattern: &str, ignore_case: bool) -> Result<Hir> {
    let mut parser = ParserBuilder::new();
    let parsed = parser.utf8(false).multi_line(true).crlf(true).case_insensitive(ignore_case).build().parse(pattern);
    parsed.map_err(|error| {
        let text = error.to_string();
        let cause = text.rsplit("error: ").next().unwrap_or_default();
        invalid(format!("`{pattern}` is not a regular expression: {cause}; to match punctuation, put `\\` before it"))
    })
}

/// Keeps word boundaries only if `words` is set. Recursion is bounded by the parser's limit on nesting.
fn within_line(hir: Hir, words: bool) -> Result<Hir> {
    let each = |parts: Vec<Hir>| parts.into_iter().map(|part| within_line(part, words)).collect::<Result<_>>();
    Ok(match hir.into_kind() {
        HirKind::Literal(text) if text.0.contains(&b'\n') => {
            return Err(invalid("a pattern is matched against one line at a time; use `$` for a line's end".into()));
        }
        HirKind::Class(Class::Unicode(mut class)) => {
            class.difference(&ClassUnicode::new(['\n', '\r'].map(|end| ClassUnicodeRange::new(end, end))));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Class(Class::Bytes(mut class)) => {
            class.difference(&ClassBytes::new([b'\n', b'\r'].map(|end| ClassBytesRange::new(end, end))));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Look(look) if !words && LookSet::singleton(look).contains_word() => Hir::empty(),
        HirKind::Look(look) => Hir::look(match look {
            Look::Start => Look::StartCRLF,
            Look::End => Look::EndCRLF,
            other => other,
        }),
        HirKind::Repetition(repeat) => {
            Hir::repetition(Repetition { sub: Box::new(within_line(*repeat.sub, words)?), ..repeat })
        }
        HirKind::Capture(group) => within_line(*group.sub, words)?,
        HirKind::Concat(parts) => Hir::concat(each(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)?),
        HirKind::Literal(text) => Hir::literal(text.0),
        HirKind::Empty => Hir::empty(),
    })
}

fn invalid(message: String) -> Failure {
    Failure::new(message).kind("invalid_pattern")
}
