//! Globs and regular expressions, as models write them.

use globset::{GlobBuilder, GlobMatcher};
use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition,
};
use toolcell_sdk::{Failure, Result};

pub fn glob(pattern: &str) -> Result<GlobMatcher> {
    match GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).empty_alternates(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(invalid(format!("`{pattern}` is not a glob: {}", error.kind()))),
    }
}

/// A regular expression that never matches across lines, so it can run over a whole buffer.
pub fn line_regex(pattern: &str, ignore_case: bool) -> Result<Regex> {
    let mut parser = ParserBuilder::new();
    let parsed = parser.utf8(false).multi_line(true).crlf(true).case_insensitive(ignore_case).build().parse(pattern);
    let parsed = parsed.map_err(|error| {
        let text = error.to_string();
        let cause = text.rsplit("error: ").next().unwrap_or_default();
        invalid(format!("`{pattern}` is not a regular expression: {cause}; to match punctuation, put `\\` before it"))
    })?;
    Regex::builder()
        .configure(Regex::config().utf8_empty(false))
        .build_from_hir(&within_line(parsed)?)
        .map_err(|_| invalid(format!("`{pattern}` is too large to run; use smaller repeat counts")))
}

/// Recursion is bounded by the parser's limit on nesting.
fn within_line(hir: Hir) -> Result<Hir> {
    let each = |parts: Vec<Hir>| parts.into_iter().map(within_line).collect::<Result<_>>();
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
        HirKind::Look(look) => Hir::look(match look {
            Look::Start => Look::StartCRLF,
            Look::End => Look::EndCRLF,
            other => other,
        }),
        HirKind::Repetition(repeat) => {
            Hir::repetition(Repetition { sub: Box::new(within_line(*repeat.sub)?), ..repeat })
        }
        HirKind::Capture(group) => within_line(*group.sub)?,
        HirKind::Concat(parts) => Hir::concat(each(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)?),
        HirKind::Literal(text) => Hir::literal(text.0),
        HirKind::Empty => Hir::empty(),
    })
}

fn invalid(message: String) -> Failure {
    Failure::new(message).kind("invalid_pattern")
}
