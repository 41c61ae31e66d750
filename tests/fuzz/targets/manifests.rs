//! Manifests, schemas and the lock.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use serde_json::{Value, json};
use toolcell_core::Digest;
use toolcell_core::command::CommandManifest;
use toolcell_core::command::section::{embed, embedded};
use toolcell_core::lock::{Declaration, Lock, Pinned};
use toolcell_core::manifest::{Manifest, full_name, public_name};
use toolcell_core::schema::{Schema, signature, survey};
use toolcell_core::text::{harmless, one_line};
use toolcell_fuzz::{dispatch, explained, fields, from_windows, stays_linear, with_strings};

fuzz_target!(|input: &[u8]| -> Corpus {
    dispatch(input, &[(b'm', manifest), (b'c', command), (b'w', section), (b's', schema), (b'l', lock)])
});

/// What `describe` returns.
fn manifest(input: &[u8]) {
    let [text] = fields(input);
    stays_linear(input, |input| Manifest::parse(&String::from_utf8_lossy(input)));
    let Some(manifest) = explained(Manifest::parse(&text)) else { return };
    assert_eq!(json!(Manifest::parse(&json!(manifest).to_string()).unwrap()), json!(manifest));
    let mut names = std::collections::HashSet::new();
    for name in manifest.tools.iter().map(|tool| public_name(&full_name("section", &tool.name))) {
        assert!(name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        assert!(names.insert(name.to_lowercase()), "two tools are called {name}");
    }
    let pinned = Pinned {
        source: "registry.example/tool:1".parse().unwrap(),
        digest: Digest::of("a"),
        component: Digest::of("b"),
        publisher: None,
        listing: None,
        declaration: Declaration::of(&manifest, false),
    };
    let lock = Lock { tools: [("x".into(), pinned.into())].into(), ..Lock::default() };
    let written = rewritten(&lock);
    assert_eq!(harmless(&written), written, "a publisher's text can hide in the lock");
}

/// The text of a lock, which gives the same lock however it is checked out.
fn rewritten(lock: &Lock) -> String {
    let written = lock.to_text().unwrap();
    let read = Lock::parse(&from_windows(&written).unwrap(), Lock::FILE_NAME).unwrap();
    assert_eq!((&read.tools, &read.to_text().unwrap()), (&lock.tools, &written));
    written
}

fn lock(input: &[u8]) {
    let [text] = fields(input);
    let Some(lock) = explained(Lock::parse(&text, Lock::FILE_NAME)) else { return };
    rewritten(&lock);
    stays_linear(input, |input| Lock::parse(&String::from_utf8_lossy(input), Lock::FILE_NAME)?.to_text());
}

/// A command's manifest, and arguments for its tools.
fn command(input: &[u8]) {
    let [text, json] = fields(input);
    let parse = |text: &str| explained(CommandManifest::parse(text, "tool.toml"));
    let Some(command) = parse(&text) else { return };
    if let Some(text) = from_windows(&text) {
        assert_eq!(format!("{:?}", parse(&text).unwrap()), format!("{command:?}"), "CRLF changes its meaning");
    }
    stays_linear(input, |input| parse(&fields::<2>(input)[0]));
    let Ok(arguments) = json.parse::<Value>() else { return };
    let undashed = with_strings(&arguments, &|text| text.replace('-', "_"));
    for (recipe, tool) in command.recipes.iter().zip(&command.manifest.tools) {
        let [Ok(given), Ok(plain)] = [&arguments, &undashed].map(|it| recipe.launch(tool, it, &json)) else { continue };
        assert!(given.argv.len() == plain.argv.len() && given.argv.iter().all(|word| !word.contains('\0')));
        for (word, plain) in given.argv.iter().zip(&plain.argv).take_while(|(_, plain)| *plain != "--") {
            assert_eq!(word.starts_with('-'), plain.starts_with('-'), "a value became the option {word}");
        }
    }
}

/// What follows the header of a wasm file.
fn section(input: &[u8]) {
    let wasm = |input: &[u8]| [b"\0asm\x01\0\0\0", input].concat();
    explained(embedded(&wasm(input)));
    if let Some(once) = explained(embed(&wasm(input), "old")) {
        let twice = embed(&once, "new").unwrap();
        assert_eq!((embedded(&twice), &twice), (Ok(Some("new")), &embed(&wasm(input), "new").unwrap()));
    }
    stays_linear(input, |input| embed(&wasm(input), ""));
}

/// A schema and a value.
fn schema(input: &[u8]) {
    let [root, value] = fields(input).map(|text| text.parse::<Value>());
    let Ok(root) = root else { return };
    assert_eq!(one_line(&signature(&root)), signature(&root));
    let Ok(schema) = Schema::compile(&root) else { return };
    assert!(survey(&root).is_ok());
    for value in value.iter().chain([&root]) {
        let verdict = schema.check(value);
        assert!(verdict.as_ref().err().is_none_or(|cause| cause.len() < 700));
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        assert_eq!(schema.check(&sorted).is_ok(), verdict.is_ok(), "the order of keys counts");
    }
    stays_linear(input, |input| {
        let [root, value] = fields(input).map(|text| text.parse::<Value>().ok());
        Some(Schema::compile(&root?).ok()?.check(&value?))
    });
}
