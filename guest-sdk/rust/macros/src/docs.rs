//! Doc comments as descriptions.

use syn::{Attribute, Expr, ExprLit, Lit, Meta};

/// Headings whose sections are for programmers. A model pays for every word.
const RUSTDOC_ONLY: [&str; 4] = ["examples", "example", "panics", "safety"];

#[derive(Debug, Default, PartialEq)]
pub struct Docs {
    pub description: String,
    /// The items under `# Arguments`, as name and description.
    pub arguments: Vec<(String, String)>,
}

/// The text of the doc comments among `attributes`.
pub fn text(attributes: &[Attribute]) -> String {
    let mut lines = Vec::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        if let Meta::NameValue(pair) = &attribute.meta
            && let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = &pair.value
        {
            lines.extend(text.value().split('\n').map(|line| line.strip_prefix(' ').unwrap_or(line).to_owned()));
        }
    }
    lines.join("\n").trim().to_owned()
}

pub fn parse(text: &str) -> Docs {
    let mut docs = Docs::default();
    let (mut section, mut in_code) = (String::new(), false);
    for line in text.lines() {
        in_code ^= line.trim_start().starts_with("```");
        if !in_code && let Some(heading) = line.strip_prefix('#') {
            section = heading.trim_start_matches('#').trim().to_lowercase();
        }
        if section == "arguments" || section == "parameters" {
            if let Some(item) = line.strip_prefix(['*', '-']).map(str::trim) {
                let (name, rest) = item.split_once([' ', ':']).unwrap_or((item, ""));
                let description = rest.trim_start().trim_start_matches(['-', '–', '—', ':']).trim();
                docs.arguments.push((name.trim_matches(['`', '*']).into(), description.into()));
            } else if let Some((_, description)) = docs.arguments.last_mut() {
                *description = format!("{description} {}", line.trim()).trim().into();
            }
        } else if !RUSTDOC_ONLY.contains(&section.as_str()) {
            docs.description.extend([line, "\n"]);
        }
    }
    docs.description.truncate(docs.description.trim_end().len());
    docs
}

#[test]
fn arguments_and_examples_leave_the_description() {
    let docs =
        parse("Add.\n\n# Arguments\n\n* `a` - The first\n  number.\n- b: The second.\n\n# Examples\n```\n# x\n```");
    assert_eq!(docs.description, "Add.");
    assert_eq!(docs.arguments, [("a".into(), "The first number.".into()), ("b".into(), "The second.".into())]);
}
