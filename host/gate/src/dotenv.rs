//! A project's `.env`. The usual libraries expand `$NAME` from the process's environment, which
//! garbles a password with a `$` in it, and would let the file pass one secret off as another.

#[derive(Debug, Default)]
pub struct Dotenv {
    pub pairs: Vec<(String, String)>,
    /// The numbers of the lines that were passed over: the file may be in another program's dialect.
    pub unused: Vec<usize>,
}

pub fn parse(text: &str) -> Dotenv {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut found, mut rest, mut number) = (Dotenv::default(), text.as_str(), 1);
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut length = line.len();
        if !is_blank(line) {
            match assignment(rest) {
                Some((name, value, after)) => {
                    found.pairs.push((name.into(), value));
                    length = rest.len() - after.len() + first_line(after).len();
                }
                None => found.unused.push(number),
            }
        }
        number += rest[..length].matches('\n').count() + 1;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    found
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// The name and value that `text` starts with, and what follows them.
fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (before, _) = first_line(text).split_once('=')?;
    let name = before.trim();
    let name = name.strip_prefix("export ").unwrap_or(name).trim_start();
    let given = &text[before.len() + 1..];
    let start = given.trim_start_matches([' ', '\t']);
    let (value, after) = if let Some(quoted) = start.strip_prefix('\'') {
        quoted.split_once('\'').map(|(value, after)| (value.into(), after))?
    } else if let Some(quoted) = start.strip_prefix('"') {
        unescape(quoted)?
    } else {
        let line = first_line(given);
        let end = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min().unwrap_or(line.len());
        (line[..end].trim().into(), &given[end..])
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    // Its author expects another variable there, so the text is not the value.
    let refers = !start.starts_with('\'') && value.contains("${");
    // Curly quotes, and bytes of another encoding, would become part of a password.
    let is_garbled = start.starts_with(['“', '”', '„', '‘', '’']) || value.contains(char::REPLACEMENT_CHARACTER);
    (is_name && !refers && !is_garbled && is_blank(first_line(after))).then_some((name, value, after))
}

/// The text up to the closing `"`, and what follows that.
fn unescape(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                plain @ ('"' | '\\' | '$') => value.push(plain),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_written() {
        for (line, value) in [
            ("A=pa$$word$PATH", "pa$$word$PATH"),
            ("export A = two words # note", "two words"),
            ("A=it's#1=", "it's#1="),
            ("A= # note", ""),
            ("\u{feff}A=\"x # \\\"y\\n\\d\" # note\r", "x # \"y\n\\d"),
            ("A='${B}\r\n\\n'", "${B}\n\\n"),
        ] {
            let found = parse(&format!("{line}\n\n  # it's a note\nZ=1"));
            assert_eq!(found.pairs, [("A".into(), value.into()), ("Z".into(), "1".into())], "{line}");
            assert!(found.unused.is_empty(), "{line}");
        }
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let found = parse("A='1\n2'\nB=\"open\nC=${HOME}\njunk\nD=\"4\"\nE F=5\n");
        assert_eq!(found.pairs, [("A".into(), "1\n2".into()), ("D".into(), "4".into())]);
        assert_eq!(found.unused, [3, 4, 5, 7]);
    }

    #[test]
    fn any_text_parses() {
        let (mut random, pieces) =
            (fastrand::Rng::with_seed(1), ["A", "=", "\"", "'", "\\", "\n", " ", "#", "é", "${"]);
        for _ in 0..5000 {
            let text: String = (0..12).filter_map(|_| random.choice(pieces)).collect();
            let found = parse(&text);
            assert!(found.pairs.len() + found.unused.len() <= text.lines().count(), "{text:?}");
        }
    }
}
