//! The limits in the docs that no test of their own subject passes. `floods` has those of a call.

mod components;
mod host;
mod inputs;
mod servers;

use std::fs;

use crate::support::{Project, Reply, repository};

/// Collects what went otherwise than a table says, so that one run shows every row that is wrong.
#[derive(Default)]
struct Table(Vec<String>);

impl Table {
    /// The reply has this code, or `ok`, and says these words.
    fn row(&mut self, reply: Reply, code: &str, said: &str) {
        let found = reply.json["error"]["code"].as_str().or((reply.status == 0).then_some("ok"));
        if found != Some(code) || !reply.stdout.contains(said) {
            self.0.push(format!("not {code}, `{said}`: {:.400} {:.400}", reply.stdout, reply.stderr));
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "{:#?}", self.0);
    }
}

/// Makes a file of zeros, which takes no room.
fn sparse(project: &Project, path: &str, size: u64) {
    fs::File::create(project.root.join(path)).unwrap().set_len(size).unwrap();
}

fn x(count: usize) -> String {
    "x".repeat(count)
}

#[test]
fn the_page_of_limits_leads_to_every_other_that_has_some() {
    let docs = repository().join("docs");
    let index = fs::read_to_string(docs.join("limits.md")).unwrap();
    let pages = fs::read_dir(docs).unwrap().map(|entry| entry.unwrap().path());
    let is_heading = |line: &str| line.starts_with("##") && line.to_lowercase().contains("limits");
    let names = pages
        .filter(|page| fs::read_to_string(page).is_ok_and(|text| text.lines().any(is_heading)))
        .map(|page| page.file_name().unwrap().to_str().unwrap().to_owned());
    let missing: Vec<_> = names.filter(|name| name != "limits.md" && !index.contains(&format!("]({name}"))).collect();
    assert!(missing.is_empty(), "docs/limits.md has no link to {missing:?}");
}
