//! Showing text that came from a guest, a model or a caller.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a character can move the cursor, reorder text or hide it.
fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    let bad = |c| is_deceptive(c) && !keep(c);
    if !text.contains(bad) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        let _ = if bad(c) { write!(safe, "{}", c.escape_default()) } else { safe.write_char(c) };
    }
    safe.into()
}

/// Spells out control, bidi and invisible characters, as in `\u{1b}`. Keeps line feeds and tabs.
pub fn harmless(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\n' || c == '\t')
}

/// [`harmless`], on one line, so that the text cannot pose as the host's next line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// Writes the same characters as JSON escapes in serialised `json`, which keeps its meaning.
pub fn harmless_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if is_deceptive(c) && c != '\n' {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(safe, "\\u{unit:04x}"));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At most `max` bytes of the text, and a note of how much is left out.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    let (head, rest) = text.split_at(text.floor_char_boundary(max));
    if rest.is_empty() { text.into() } else { format!("{head}… ({} more bytes)", rest.len()).into() }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word[..word.floor_char_boundary(128)].to_lowercase();
    let scored = candidates.into_iter().map(|c| (strsim::normalized_damerau_levenshtein(&word, &c.to_lowercase()), c));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// The text as a TOML string, for config lines that we suggest.
pub fn toml_string(text: &str) -> String {
    harmless_json(&serde_json::Value::from(text).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(harmless("a\x1b[2J\r\u{202e}\u{9b}é\n\t"), "a\\u{1b}[2J\\r\\u{202e}\\u{9b}é\n\t");
        assert_eq!(one_line("a\nb"), "a\\nb");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!("\u{9b}\u{202e}\u{e0041}\x7f世");
        let safe = harmless_json(&value.to_string());
        assert_eq!(safe, "\"\\u009b\\u202e\\udb40\\udc41\\u007f世\"");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
    }

    #[test]
    fn clip_cuts_between_characters() {
        assert_eq!(clip("aé", 2), "a… (2 more bytes)");
        assert_eq!(clip("aé", 3), "aé");
    }
}
