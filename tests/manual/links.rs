//! What the docs point at exists.

use std::fs;
use std::path::Path;

use super::{Page, assert_none, captures, files_under};
use crate::support::repository;

fn links(page: &Page) -> Vec<&str> {
    captures(r"\]\(([^)\s]+)\)", &page.prose).into_iter().filter(|link| !link.contains("://")).collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &Page) -> Vec<String> {
    let kept = |c: char| c.is_alphanumeric() || "-_ ".contains(c);
    let anchor = |heading: &str| heading.to_lowercase().replace(|c| !kept(c), "").replace(' ', "-");
    captures("(?m)^#+ (.*)$", &page.prose).into_iter().map(anchor).collect()
}

#[test]
fn every_link_and_anchor_leads_somewhere() {
    let mut faults = vec![];
    for page in Page::all().into_iter().chain(["llms.txt", "CHANGELOG.md"].map(Page::read)) {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.name);
            let target = if file.is_empty() { own.into() } else { own.with_file_name("").join(file) };
            let has_anchor = || anchors(&Page::read(target.to_str().unwrap())).iter().any(|known| known == anchor);
            if !repository().join(&target).exists() || !(anchor.is_empty() || has_anchor()) {
                faults.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn the_readme_and_llms_txt_list_every_page() {
    let mut faults = vec![];
    for index in ["README.md", "llms.txt"].map(Page::read) {
        let listed = links(&index);
        let missing = files_under("docs", "md").into_iter().filter(|page| !listed.contains(&page.to_str().unwrap()));
        faults.extend(missing.map(|page| format!("{} does not link {}", index.name, page.display())));
    }
    assert_none(&faults);
}

#[test]
fn every_named_path_and_test_exists() {
    let sources: Vec<_> = ["host", "tests"].iter().flat_map(|folder| files_under(folder, "rs")).collect();
    let sources: Vec<_> = sources.iter().map(|it| (it, fs::read_to_string(repository().join(it)).unwrap())).collect();
    // A test's name is a sentence, which sets it apart from a key or a function.
    let is_test = |span: &str| {
        span.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_:".contains(c))
            && span.matches('_').count() >= if span.contains("::") { 3 } else { 5 }
    };
    let has_test = |span: &str| {
        let (modules, name) = span.rsplit_once("::").unwrap_or(("", span));
        let (first, function) = (modules.split("::").next().unwrap(), format!("fn {name}("));
        sources.iter().any(|(path, text)| path.to_str().unwrap().contains(first) && text.contains(&function))
    };
    let is_path = |span: &str| {
        let folders = [".ci/", ".github/", "benches/", "examples/", "guest-sdk/", "host/", "tests/", "wit/"];
        folders.iter().any(|folder| span.starts_with(folder) && span != *folder) && !span.contains([' ', '*', '{'])
    };
    let mut faults = vec![];
    for page in Page::all() {
        for span in page.spans() {
            if (is_test(span) && !has_test(span)) || (is_path(span) && !repository().join(span).exists()) {
                faults.push(format!("{}: {span}", page.name));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn every_page_that_a_message_names_exists() {
    let mut faults = vec![];
    for source in files_under("host", "rs").iter().filter(|path| !path.starts_with("host/toolcell")) {
        let text = fs::read_to_string(repository().join(source)).unwrap();
        let missing = captures(r"\b(docs/[a-z-]+\.md)", &text).into_iter().filter(|it| !repository().join(it).exists());
        faults.extend(missing.map(|page| format!("{}: {page}", source.display())));
    }
    assert_none(&faults);
}

#[test]
fn the_architecture_names_every_crate() {
    let page = Page::read("docs/architecture.md");
    let crates = fs::read_dir(repository().join("host")).unwrap().map(|entry| entry.unwrap().file_name());
    let crates = crates.map(|name| format!("host/{}", name.display()));
    assert_none(&crates.filter(|name| !page.spans().contains(&name.as_str())).collect::<Vec<_>>());
}
