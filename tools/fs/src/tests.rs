//! The tools on real folders, called with JSON as the host calls them.

use std::fs;

use tempfile::TempDir;
use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::{Component, Part};

use crate::page::MAX_BYTES;

struct Folder(TempDir);

fn folder<B: AsRef<[u8]>>(files: &[(&str, B)]) -> Folder {
    let folder = TempDir::new().unwrap();
    for (path, bytes) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    crate::sys::ROOT.set(folder.path().into());
    Folder(folder)
}

impl Folder {
    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        fs::read(self.0.path().join(path)).ok()
    }
}

fn ok(tool: &str, arguments: Value) -> String {
    match &crate::Tools::call(tool, &arguments.to_string()).unwrap()[..] {
        [Part::Text(text)] => text.clone(),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn fails(tool: &str, arguments: Value, expected: &str) {
    let failure = crate::Tools::call(tool, &arguments.to_string()).unwrap_err();
    assert!(failure.message.contains(expected), "{failure}");
}

/// Follows the notes as a model would, and returns the pages without them.
fn pages(tool: &str, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let text = ok(tool, arguments.clone());
        assert!(text.len() < MAX_BYTES + 20_000);
        let Some((before, next)) = text.rsplit_once("; for more, call again with ") else {
            pages.push(text);
            return pages;
        };
        let (page, note) = before.rsplit_once('[').unwrap();
        pages.push(if note.ends_with("goes on") { &page[..page.len() - 1] } else { page }.into());
        arguments.as_object_mut().unwrap().remove("column");
        for (name, value) in next.trim_end_matches(']').split(" and ").filter_map(|pair| pair.split_once('=')) {
            arguments[name] = value.parse::<u64>().unwrap().into();
        }
    }
}

/// Lines of very different lengths, so that they fall across pieces and pages in every way.
fn random_lines(random: &mut fastrand::Rng) -> Vec<String> {
    let longest = *random.choice(&[3, 60, 400]).unwrap();
    let mut line =
        |_| (0..random.usize(..longest)).map(|_| *random.choice(&['a', 'b', ' ', 'é', '😀']).unwrap()).collect();
    (0..1500).map(&mut line).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn read_gives_the_text_or_a_range_of_it() {
    let _folder = folder(&[("a.txt", "\u{feff}one\r\ntwo\r\nthree"), ("empty", ""), ("d/b", "x\n")]);
    assert_eq!(ok("read", json!({"path": "/a.txt"})), "one\r\ntwo\r\nthree");
    assert_eq!(ok("read", json!({"path": "a.txt", "offset": 3})), "three");
    let second = ok("read", json!({"path": "a.txt", "offset": 2, "limit": 1}));
    assert_eq!(second, "two\r\n[lines 2-2; for more, call again with offset=3]");
    assert_eq!(ok("read", json!({"path": "empty"})), "");
    fails("read", json!({"path": "a.txt", "offset": 4}), "has 3 lines");
    fails("read", json!({"path": "d/b", "offset": 2}), "has 1 line,");
    fails("read", json!({"path": "a.txt", "column": 9}), "ends before");
    fails("read", json!({"path": "d"}), "it is a folder");
    fails("read", json!({"path": "b.txt"}), "does not exist");
}

#[test]
fn the_pages_of_a_file_add_up_to_it() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lines = random_lines(&mut random);
        lines[random.usize(..1500)] = "é😀x".repeat(random.usize(..30_000));
        let text = lines.join("\n") + ["", "\n"][random.usize(..2)];
        let _folder = folder(&[("f", if seed % 3 == 0 { utf16(&text) } else { text.clone().into() })]);
        assert!(pages("read", json!({"path": "f", "limit": random.usize(200..3000)})).concat() == text, "seed {seed}");
    }
}

#[test]
fn read_says_when_a_file_is_not_text() {
    let png: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    let _folder = folder(&[("i", png), ("z", b"PK\0\0"), ("latin", b"caf\xe9\n")]);
    assert_eq!(crate::Tools::call("read", r#"{"path": "i"}"#).unwrap(), [Part::binary("image/png", png)]);
    assert!(ok("read", json!({"path": "z"})).contains("binary file of 4 bytes"));
    assert!(ok("read", json!({"path": "latin"})).starts_with("caf\u{fffd}\n[the file is not UTF-8"));
}

#[test]
fn list_is_sorted_and_paged() {
    let names: Vec<_> = (0..1200).map(|n| format!("many/{n:04}")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    files.extend([("b", ""), ("a\nb", "")]);
    let _folder = folder(&files);
    assert_eq!(ok("list", json!({})), "\"a\\nb\"\nb\nmany/");
    assert_eq!(pages("list", json!({"path": "many"})).concat(), names.join("\n").replace("many/", ""));
    assert_eq!(pages("glob", json!({"pattern": "many/*"})).concat(), names.join("\n"));
    fails("list", json!({"path": "b"}), "is a file");
}

fn project() -> Folder {
    folder(&[
        (".gitignore", "\u{feff}*.log\r\n/target/\r\nsrc/gen\r\n[\r\n"),
        ("a.rs", "hit"),
        ("a.log", "hit"),
        ("blob", "hit\0"),
        ("src/.gitignore", "!keep.log\n/local.rs\n"),
        ("src/b.rs", "HIT\nhit"),
        ("src/drop.log", "hit"),
        ("src/gen/c.rs", "hit"),
        ("src/keep.log", "hit"),
        ("src/local.rs", "hit"),
        ("src/target/local.rs", "hit"),
        ("target/d.rs", "hit"),
    ])
}

#[test]
fn glob_keeps_to_gitignore_unless_a_folder_is_named() {
    let _folder = project();
    assert_eq!(ok("glob", json!({"pattern": "**/*.rs"})), "a.rs\nsrc/b.rs\nsrc/target/local.rs");
    assert_eq!(ok("glob", json!({"pattern": "*.{rs,log}", "path": "./src/"})), "src/b.rs\nsrc/keep.log");
    assert_eq!(ok("glob", json!({"pattern": "./target/*"})), "target/d.rs");
    assert_eq!(ok("glob", json!({"pattern": "*.log", "include_ignored": true})), "a.log");
    assert!(ok("glob", json!({"pattern": "b.rs"})).contains("`**/`"));
    fails("glob", json!({"pattern": "a[", "path": "src"}), "is not a glob");
}

#[test]
fn search_keeps_to_nested_and_parent_gitignore_files() {
    let _folder = project();
    let below = "src/b.rs:2:hit\nsrc/keep.log:1:hit\nsrc/target/local.rs:1:hit";
    assert_eq!(ok("search", json!({"pattern": "hit"})), format!("a.rs:1:hit\n{below}"));
    assert_eq!(ok("search", json!({"pattern": "hit", "path": "src"})), below);
    assert_eq!(ok("search", json!({"pattern": "hit", "path": "a.log"})), "a.log:1:hit");
    assert_eq!(ok("search", json!({"pattern": "hit", "glob": "!src"})), "a.rs:1:hit");
    let any_case = ok("search", json!({"pattern": "hit", "glob": "src/*.rs", "ignore_case": true}));
    assert_eq!(any_case, "src/b.rs:1:HIT\nsrc/b.rs:2:hit");
}

#[test]
fn search_sees_lines_however_they_were_saved() {
    let text = "one\r\ntwo\r\n";
    let _folder = folder(&[("a", format!("\u{feff}{text}").into_bytes()), ("b", utf16(text))]);
    assert_eq!(ok("search", json!({"pattern": "^one$"})), "a:1:one\nb:1:one");
    for pattern in [r"one\s+two", r"\s$", "^$"] {
        assert_eq!(ok("search", json!({"pattern": pattern})), "[no matches]", "{pattern}");
    }
    fails("search", json!({"pattern": "main("}), "unclosed group");
    fails("search", json!({"pattern": r"one\ntwo"}), "one line at a time");
}

#[test]
fn search_shows_the_part_of_a_long_line_that_matches() {
    let _folder = folder(&[("f", format!("x\n{0}needle{0}\nneedle", "é".repeat(200_000)))]);
    let text = ok("search", json!({"pattern": "needle"}));
    assert!(text.len() < 500 && text.contains("éneedleé") && text.ends_with("[…]\nf:3:needle"), "{text}");
}

#[test]
fn search_agrees_with_going_line_by_line() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let lines: Vec<String> = random_lines(&mut random).iter().map(|line| line.chars().take(90).collect()).collect();
        let ending = ["\n", "\r\n"][random.usize(..2)];
        let _folder = folder(&[("f", lines.join(ending) + ending)]);
        let pattern = *random.choice(&["^aab", r"a\sb$", "^$", "a[^a]*😀😀😀😀", "^", r"\bab\b", r"\Bé b\b$"]).unwrap();
        let (regex, context) = (regex_automata::meta::Regex::new(pattern).unwrap(), random.usize(..4));
        let hits: Vec<_> = lines.iter().map(|line| regex.is_match(line)).collect();
        let near =
            |index: &usize| hits[index.saturating_sub(context)..hits.len().min(index + context + 1)].contains(&true);
        let show =
            |index: usize| format!("f{0}{1}{0}{2}", if hits[index] { ':' } else { '-' }, index + 1, lines[index]);
        let mut expected: Vec<_> = (0..lines.len()).filter(near).map(show).collect();
        let pages = pages("search", json!({"pattern": pattern, "context": context, "limit": 5000}));
        let mut found: Vec<_> =
            pages.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with('f')).collect();
        if pages.len() > 1 {
            // Two pages may both show a line as context.
            found.retain(|line| line.starts_with("f:"));
            expected.retain(|line| line.starts_with("f:"));
        }
        assert!(found == expected, "seed {seed}");
    }
}

#[test]
fn edit_changes_only_the_match() {
    let cases: [(&[u8], _, _, &[u8]); 6] = [
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb\n", "\n", b"a\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "x\r\ny", b"a\r\nx\ny\nc\r\n"),
        (b"caf\xe9 old\n", "old", "new", b"caf\xe9 new\n"),
        (b"a", "a", "", b""),
    ];
    for (before, old, new, after) in cases {
        let folder = folder(&[("f", before)]);
        ok("edit", json!({"path": "f", "old": old, "new": new}));
        assert_eq!(folder.bytes("f").unwrap(), after, "{old:?}");
    }
}

#[test]
fn edit_needs_exactly_one_match_or_replace_all() {
    let folder = folder(&[("f", "x\r\n\tif aaa {\r\nx\r\n")]);
    fails("edit", json!({"path": "f", "old": "x", "new": "y"}), "2 times in `f`, first on lines 1 and 3");
    fails("edit", json!({"path": "f", "old": "aa", "new": "y"}), "2 times");
    fails("edit", json!({"path": "f", "old": "    if aaa {", "new": "y"}), "line 2 has it with other spaces");
    fails("edit", json!({"path": "f", "old": "z", "new": "y"}), "read the file again");
    fails("edit", json!({"path": "f", "old": "", "new": "y"}), "is empty");
    ok("edit", json!({"path": "f", "old": "x\n", "new": "xx\n", "replace_all": true}));
    assert_eq!(folder.bytes("f").unwrap(), b"xx\r\n\tif aaa {\r\nxx\r\n");
}

#[test]
fn write_and_move_create_folders_and_move_does_not_overwrite() {
    let folder = folder(&[("old", "old")]);
    assert_eq!(ok("write", json!({"path": "/a/b/c", "content": "new"})), "wrote 3 bytes to `/a/b/c`");
    fails("write", json!({"path": "old/x", "content": ""}), "needs a folder");
    fails("move", json!({"from": "a/b/c", "to": "old"}), "overwrite=true");
    fails("move", json!({"from": "old", "to": "a", "overwrite": true}), "such as `a/old`");
    fails("move", json!({"from": "a", "to": "./a/b/a"}), "into itself");
    ok("move", json!({"from": "a", "to": "x/y"}));
    ok("move", json!({"from": "x/y/b/c", "to": "old", "overwrite": true}));
    assert_eq!((folder.bytes("old").unwrap(), folder.bytes("x/y/b/c")), (b"new".into(), None));
}

#[test]
fn delete_needs_recursive_for_a_full_folder_and_follows_no_link() {
    let folder = folder(&[("d/e/f", ""), ("kept/g", "")]);
    std::os::unix::fs::symlink("../kept", folder.0.path().join("d/link")).unwrap();
    fails("delete", json!({"path": "d"}), "recursive=true");
    for top in ["", ".", "/", "d/.."] {
        fails("delete", json!({"path": top, "recursive": true}), "top folder");
    }
    assert_eq!(ok("delete", json!({"path": "d/", "recursive": true})), "deleted `d/` and 2 files in it");
    assert_eq!(ok("glob", json!({"pattern": "**"})), "kept/g");
}
