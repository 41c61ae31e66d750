//! Editing `toolcell.toml`, keeping its comments, its byte order mark and its line endings.

use std::ops::Range;

use toml_edit::{Array, Document, DocumentMut, Item, Table, TableLike, Value};
use toolcell_core::oci::Reference;
use toolcell_core::{Error, Result};

use super::grant::Wish;

/// Adds a section at the end, where it comes between no comment and what that is about.
pub fn add(text: &mut String, name: &str, source: &Reference, wishes: &[Wish]) -> Result<()> {
    as_saved(text, |plain| {
        let mut section = Table::new();
        fill(&mut section, source, wishes)?;
        let mut document = parse(plain)?;
        if let Some(tools) = document.get_mut("tools").and_then(Item::as_inline_table_mut) {
            tools.insert(name, section.into_inline_table().into());
            return Ok(document.to_string());
        }
        let gap = match plain {
            _ if plain.trim().is_empty() || plain.ends_with("\n\n") => "",
            _ if plain.ends_with('\n') => "\n",
            _ => "\n\n",
        };
        Ok(format!("{plain}{gap}[tools.{name}]\n{section}"))
    })
}

/// Points a section at `source`, and adds to its grants.
pub fn update(text: &mut String, name: &str, source: &Reference, wishes: &[Wish]) -> Result<()> {
    as_saved(text, |plain| {
        let mut document = parse(plain)?;
        let section = document.get_mut("tools").and_then(|tools| tools.as_table_like_mut()?.get_mut(name));
        fill(section.and_then(Item::as_table_like_mut).ok_or_else(|| failed("the section is gone"))?, source, wishes)?;
        Ok(document.to_string())
    })
}

/// Takes out a section. The comments around it stay, since they may be about something else.
pub fn remove(text: &mut String, name: &str) -> Result<()> {
    as_saved(text, |plain| {
        let document = Document::parse(plain).map_err(failed)?;
        let mut spans = vec![];
        document.get("tools").and_then(|tools| tools.get(name)).iter().for_each(|item| tables_in(item, &mut spans));
        spans.sort_by_key(|span| span.start);
        let mut rest = plain.to_owned();
        for Range { start, end } in spans.into_iter().rev() {
            let end = rest[end..].find('\n').map_or(rest.len(), |length| end + length + 1);
            let start = rest[..start].rfind('\n').map_or(0, |line| line + 1);
            let has_spare_line =
                rest[..start].ends_with("\n\n") && (end == rest.len() || rest[end..].starts_with('\n'));
            rest.replace_range(start - usize::from(has_spare_line)..end, "");
        }
        // What is left of it has no header of its own.
        let mut document = parse(&rest)?;
        if document.get_mut("tools").and_then(|tools| tools.as_table_like_mut()?.remove(name)).is_some() {
            rest = document.to_string();
        }
        // A running server takes an empty file for one that is being saved.
        Ok(if rest.is_empty() { "\n".into() } else { rest })
    })
}

/// Each table in `item` that has a header, from that to its last value.
fn tables_in(item: &Item, spans: &mut Vec<Range<usize>>) {
    for table in item.as_table().into_iter().chain(item.as_array_of_tables().into_iter().flatten()) {
        if let Some(header) = table.span().filter(|_| !table.is_implicit() && !table.is_dotted()) {
            let ends = table.get_values().into_iter().filter_map(|(_, value)| value.span()).map(|span| span.end);
            spans.push(header.start..ends.fold(header.end, usize::max));
        }
        table.iter().for_each(|(_, inner)| tables_in(inner, spans));
    }
}

fn fill(section: &mut dyn TableLike, source: &Reference, wishes: &[Wish]) -> Result<()> {
    let written = Value::from(String::from(source.clone()));
    match section.get_mut("source").and_then(Item::as_value_mut) {
        Some(old) if old.as_str().and_then(|text| text.parse().ok()).as_ref() == Some(source) => {}
        Some(old) => {
            let decor = old.decor().clone();
            *old = written;
            *old.decor_mut() = decor;
        }
        None => _ = section.insert("source", written.into()),
    }
    for Wish { key, value, .. } in wishes {
        let value: Value = value.parse().map_err(failed)?;
        match (section.entry(key).or_insert(Array::new().into()), value) {
            (Item::ArrayOfTables(list), Value::InlineTable(table)) => list.push(table.into_table()),
            (Item::Value(Value::Array(list)), value) => {
                if value.as_str().is_none_or(|new| list.iter().all(|old| old.as_str() != Some(new))) {
                    list.push(value);
                }
            }
            _ => return Err(failed(format!("`{key}` is not a list"))),
        }
    }
    // Only a person grants a wildcard host, and the question names this risk.
    let has_files =
        ["read", "write"].iter().any(|key| section.get(key).and_then(Item::as_array).is_some_and(|it| !it.is_empty()));
    if has_files && wishes.iter().any(|wish| wish.has_wildcard_host) {
        section.insert("files_with_wildcard_hosts", toml_edit::value(true));
    }
    Ok(())
}

/// Gives `edit` the text with plain line feeds and no mark, and puts those back if it changes anything.
fn as_saved(text: &mut String, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let body = text.trim_start_matches('\u{feff}');
    let (mark, plain) = (&text[..text.len() - body.len()], body.replace("\r\n", "\n"));
    let edited = edit(&plain)?;
    if edited != plain {
        *text = format!("{mark}{}", if body.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited });
    }
    Ok(())
}

fn parse(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot edit the config: {cause}")).hint("make the change by hand")
}

#[cfg(test)]
mod tests {
    use toolcell_core::config::Config;

    use super::*;

    #[test]
    fn adding_and_removing_leave_the_rest_as_it_was() {
        let source = "a.io/x:1".parse().unwrap();
        for original in [
            "# mine\n[tools.a] # here\nsource = 'a.wasm'\n# read = ['.']\n",
            "\u{feff}# mine\r\n[policy]\r\ndeny = [\r\n  'a_b', # why\r\n]\r\n",
            "tools.a = { source = 'a.wasm' }\n",
            "tools.a.source = 'a.wasm'\n",
            "[tools]\na = { source = 'a.wasm' }\n",
        ] {
            let mut text = original.to_owned();
            add(&mut text, "x", &source, &[]).unwrap();
            assert!(text.starts_with(original) && Config::parse(&text, "t").unwrap().tools.contains_key("x"), "{text}");
            update(&mut text, "x", &"a.io/x:2".parse().unwrap(), &[]).unwrap();
            assert!(text.starts_with(original) && text.contains("oci://a.io/x:2"), "{text}");
            remove(&mut text, "x").unwrap();
            assert_eq!(text, original);
        }
    }

    #[test]
    fn a_section_goes_whole_however_it_is_written() {
        let source = "a.io/x:1".parse().unwrap();
        for original in [
            "# top\n[tools.a]\nsource = 'a'\nenv.B = '''\n1'''\n[policy]\n[[tools.a.secrets]]\nfrom = 'x'\n# end",
            "# top\n[policy]\n[tools.a.env]\n[tools.a]\nsource = 'a' # own\n# end",
            "# top\ntools = { a = { source = 'a' } }\n# end",
        ] {
            let mut text = original.to_owned();
            add(&mut text, "x", &source, &[]).and_then(|()| remove(&mut text, "a")).unwrap();
            assert!(text.contains("# top") && text.contains("# end"), "{text}");
            assert!(Config::parse(&text, "t").unwrap().tools.keys().eq(["x"]), "{text}");
        }
    }
}
