//! Every command, flag, key, variable and error code of the product is in the docs, and the other way round.

use std::collections::BTreeSet;
use std::fs;

use toolcell_authoring::cases::Cases;
use toolcell_core::ceiling::Ceiling;
use toolcell_core::command::CommandManifest;
use toolcell_core::config::{Config, report};
use toolcell_core::{Code, Error};

use super::{Page, assert_none, captures, files_under};
use crate::support::repository;

/// The words that the docs set as code.
fn documented() -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for page in Page::all() {
        for text in page.spans().into_iter().chain(page.blocks.iter().map(|block| &*block.text)) {
            words.extend(text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).map(String::from));
        }
    }
    words
}

#[test]
fn every_command_and_flag_is_documented() {
    let (words, mut faults) = (documented(), vec![]);
    let mut commands = vec![(String::new(), toolcell_cli::grammar())];
    while let Some((above, command)) = commands.pop() {
        let path = format!("{above} {}", command.get_name());
        if !words.contains(command.get_name()) {
            faults.push(path.clone());
        }
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(|flag| flag.get_long());
        faults.extend(flags.filter(|flag| !words.contains(&format!("--{flag}"))).map(|it| format!("{path} --{it}")));
        commands.extend(command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| (path.clone(), it.clone())));
    }
    assert_none(&faults);
}

#[test]
fn every_command_and_flag_that_a_page_or_a_message_names_exists() {
    let (mut grammar, mut faults) = (toolcell_cli::grammar(), vec![]);
    grammar.build();
    let sources = files_under("host", "rs").into_iter().map(|path| {
        let text = fs::read_to_string(repository().join(&path)).unwrap();
        (path.display().to_string(), text)
    });
    for (name, text) in Page::all().into_iter().map(|page| (page.name, page.prose)).chain(sources) {
        for span in captures("`toolcell ([a-z-][^`]*)`", &text) {
            let mut command = &grammar;
            for word in span.split_whitespace().map(|word| word.trim_matches(['[', ']'])) {
                let exists = match (word.strip_prefix("--"), command.find_subcommand(word)) {
                    (Some(flag), _) => command.get_arguments().any(|known| known.get_long() == Some(flag)),
                    (None, Some(below)) => {
                        command = below;
                        true
                    }
                    (None, None) => !command.has_subcommands() || !word.chars().all(|c| c.is_ascii_lowercase()),
                };
                faults.extend((!exists).then(|| format!("{name}: `{word}` in `toolcell {span}`")));
            }
        }
    }
    assert_none(&faults);
}

/// The keys of a kind of file, found by putting an unknown one at each place and reading what the parser expects there.
fn keys(parse: impl Fn(&str) -> Option<Error>) -> BTreeSet<String> {
    const UNKNOWN: &str = "zzzzzzzzzzzz";
    // Each is a document with `@` where a value goes.
    let (mut places, mut found) = (vec![("@".to_owned(), String::new())], BTreeSet::new());
    while let Some((place, path)) = places.pop() {
        // A table, a table of named tables, or a list of tables.
        for shape in ["{ @ }", "{ name = { @ } }", "[{ @ }]"] {
            let inside = if path.is_empty() { place.clone() } else { place.replace('@', shape) };
            let error = parse(&inside.replace('@', &format!("{UNKNOWN} = 1")));
            let Some(error) = error.filter(|it| it.message.contains(&format!("unknown key `{UNKNOWN}`"))) else {
                continue;
            };
            for key in report::quoted(error.hint.as_deref().unwrap_or_default()) {
                found.insert(format!("{path}.{key}"));
                if path.matches('.').count() < 4 {
                    places.push((inside.replace('@', &format!("{key} = @")), format!("{path}.{key}")));
                }
            }
            break;
        }
    }
    found
}

#[test]
fn every_key_is_documented() {
    let (words, mut faults) = (documented(), vec![]);
    for (deep, keys) in [
        (".providers.models.price.input", keys(|text| Config::parse(text, "toolcell.toml").err())),
        (".agent.timeout", keys(|text| Ceiling::parse(text, "ceiling.toml".as_ref()).err())),
        (".tools.mime_type", keys(|text| CommandManifest::parse(text, "tool.toml").err())),
        (".case.expect.denied", keys(|text| Cases::parse(text, "cases.toml").err())),
    ] {
        assert!(keys.contains(deep), "the search did not get to {deep}: {keys:?}");
        faults.extend(keys.into_iter().filter(|path| !words.contains(path.rsplit('.').next().unwrap())));
    }
    assert_none(&faults);
}

#[test]
fn every_error_code_is_documented() {
    let expected = serde_json::from_str::<Code>("\"\"").unwrap_err().to_string();
    let (codes, page): (Vec<_>, _) = (report::quoted(&expected).skip(1).collect(), Page::read("docs/cli.md"));
    assert!(codes.contains(&"in_doubt"), "{expected}");
    assert_none(&codes.into_iter().filter(|code| !page.spans().contains(code)).map(String::from).collect::<Vec<_>>());
}

#[test]
fn every_variable_is_documented() {
    let (words, mut faults) = (documented(), vec![]);
    // The templates of tools, and crash points, are not the user's to set.
    let is_own = |path: &str| !path.contains("test") && !path.starts_with("host/authoring");
    for source in files_under("host", "rs").iter().filter(|path| is_own(path.to_str().unwrap())) {
        let text = fs::read_to_string(repository().join(source)).unwrap();
        let names = captures(r#""(TOOLCELL_[A-Z_]+)""#, &text).into_iter().filter(|it| *it != "TOOLCELL_CRASH_AT");
        faults.extend(names.filter(|name| !words.contains(*name)).map(|name| format!("{}: {name}", source.display())));
    }
    assert_none(&faults);
}
