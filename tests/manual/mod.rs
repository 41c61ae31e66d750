//! The README and docs/, held against the product.

mod coverage;
mod defaults;
mod links;
mod samples;
mod saved;
mod stages;
mod walk;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

struct Page {
    /// Its path in the repository.
    name: String,
    /// Without the fenced blocks.
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    text: String,
}

impl Page {
    fn read(name: &str) -> Self {
        let mut page = Self { name: name.into(), prose: String::new(), blocks: vec![] };
        let mut is_inside = false;
        for line in fs::read_to_string(repository().join(name)).unwrap().lines() {
            match (line.trim_start().strip_prefix("```"), is_inside) {
                (Some(language), false) => {
                    page.blocks.push(Block { language: language.into(), text: String::new() });
                    is_inside = true;
                }
                (Some(_), true) => is_inside = false,
                (None, true) => page.blocks.last_mut().unwrap().text += &format!("{line}\n"),
                (None, false) => page.prose += &format!("{line}\n"),
            }
        }
        page
    }

    /// The README, then each page of docs/.
    fn all() -> Vec<Self> {
        let pages = files_under("docs", "md").into_iter().map(|path| Self::read(path.to_str().unwrap()));
        [Self::read("README.md")].into_iter().chain(pages).collect()
    }

    fn blocks_in(&self, language: &str) -> Vec<&str> {
        self.blocks.iter().filter(|block| block.language == language).map(|block| &*block.text).collect()
    }

    /// What stands in backticks in the prose.
    fn spans(&self) -> Vec<&str> {
        captures("`([^`]+)`", &self.prose)
    }
}

/// The first group of each match.
fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// By their paths in the repository, and without what builds leave there.
fn files_under(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut found = vec![];
    for entry in fs::read_dir(repository().join(&folder)).unwrap().map(Result::unwrap) {
        let path = folder.as_ref().join(entry.file_name());
        if entry.file_type().unwrap().is_dir() && !path.ends_with("target") && !path.ends_with("node_modules") {
            found.extend(files_under(path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// Fails with every fault at once, so that one run shows all that there is to mend.
#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
