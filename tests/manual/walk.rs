//! Every `toolcell` line of a shell block parses, and runs in the order of its page unless a reason is given here.

use std::process::Command;

use super::stages::Stage;
use super::{Page, assert_none};
use crate::support::Reply;

const TOOLCHAIN: &str = "it needs a language's toolchain; `languages` builds and calls each template";

/// Lines that are only parsed: those with the second text, on pages with the first in their name.
const NOT_RUN: &[(&str, &str, &str)] = &[
    ("", "toolcell build", TOOLCHAIN),
    ("", "toolcell test", TOOLCHAIN),
    ("", "toolcell call hello_", TOOLCHAIN),
    ("c.md", "uuid_new", TOOLCHAIN),
    ("", "toolcell serve", "it takes a fixed port and never ends; `serve` starts it on a free one"),
    ("deploy.md", "", "it copies the whole program; `deploy` writes and starts each kind of bundle"),
    ("install.md", "", "it follows a build from source, which `.ci/check-install` makes"),
    ("operations.md", "", "it needs PostgreSQL, which `fleet` starts"),
    ("redis.md", "", "it needs Redis, which `fleet` starts"),
    ("temporal.md", "", "it needs Temporal, which `fleet` starts"),
    ("performance.md", "", "it is a benchmark"),
];

/// A line of a shell block that runs toolcell, and what the page says that it prints.
struct Line {
    text: String,
    output: String,
}

fn lines(page: &Page) -> Vec<Line> {
    let mut found = vec![];
    for block in page.blocks_in("sh") {
        let block = block.replace("\\\n", " ").replace("cargo run --release --", "toolcell");
        found.extend(block.lines().map(|text| Line { text: text.into(), output: String::new() }));
    }
    for step in page.blocks_in("console").iter().flat_map(|block| block.split("$ ").skip(1)) {
        let (text, output) = step.split_once('\n').unwrap();
        found.push(Line { text: text.into(), output: output.into() });
    }
    found.retain(|line| !invocations(&line.text).is_empty());
    found
}

/// The words of each `toolcell` command in a line, without variables and redirections.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is not closed in: {line}"));
    let commands = words.split(|word| ["|", "&&", "&", ";"].contains(&word.as_str())).map(|words| {
        let words = words.iter().skip_while(|word| word.contains('='));
        words.take_while(|word| !word.starts_with(['>', '<'])).cloned().collect::<Vec<_>>()
    });
    commands.filter(|words| words.first().is_some_and(|word| word == "toolcell")).collect()
}

#[test]
fn every_command_line_parses() {
    let mut faults = vec![];
    for page in Page::all() {
        for words in lines(&page).iter().flat_map(|line| invocations(&line.text)) {
            let error = toolcell_cli::grammar().try_get_matches_from(&words).err().filter(|error| error.use_stderr());
            faults.extend(error.map(|error| format!("{}: {}: {error}", page.name, words.join(" "))));
        }
    }
    assert_none(&faults);
}

/// Gives the first line that fails.
fn walk(page: &Page) -> Option<String> {
    let mut lines = lines(page);
    lines.retain(|line| !NOT_RUN.iter().any(|(name, text, _)| page.name.contains(name) && line.text.contains(text)));
    if lines.is_empty() {
        return None;
    }
    let stage = Stage::of(page);
    lines.iter().find_map(|Line { text, output }| {
        // The reader says yes to each question.
        let script = format!("toolcell() {{ \"$0\" --yes \"$@\"; }}\n{}", stage.adapt(text));
        let mut shell = stage.project.around(Command::new("/bin/sh"));
        shell.env("PATH", "/usr/bin:/bin");
        let reply = Reply::from(shell.args(["-c", &script, env!("CARGO_BIN_EXE_toolcell")]));
        (reply.status != 0 || !reply.stdout.contains(output)).then(|| format!("{}: {text}\n{reply:#?}", page.name))
    })
}

#[test]
fn every_page_can_be_followed() {
    assert_none(&Page::all().iter().filter_map(walk).collect::<Vec<_>>());
}
