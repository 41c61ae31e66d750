//! Indexes: building, searching, adding by name, revoking, and refusing to go back.

use std::fs;

use serde_json::{Value, json};

use super::mock::Mock;
use super::{Author, Registry, add, checkout, command, guest, on_each_registry, project, refused};
use crate::support::mcp::{Client, code};
use crate::support::{Project, assert_has, until};

on_each_registry! { a_revoked_digest_stops_loading_for_good }

const FILES: [&str; 2] = ["index.json", "index.json.sigstore.json"];

/// An index, served over HTTP.
pub struct Market {
    pub owner: Author,
    web: Mock,
}

impl Market {
    pub fn new() -> Self {
        Self { owner: Author::new(), web: Mock::start() }
    }

    /// Builds and serves it, and gives the two files.
    pub fn build(&self, list: &str, flags: &[&str]) -> [String; 2] {
        self.owner.project.put("list.txt", list);
        let list = ["list.txt"].into_iter().filter(|_| !list.is_empty());
        let args: Vec<_> = ["index", "build", "--sign-key", "own.key"].into_iter().chain(list).collect();
        self.owner.project.run(&[&args, flags].concat()).ok();
        let files = FILES.map(|file| self.owner.project.get(&format!("marketplace/{file}")).unwrap());
        self.serve(&files);
        files
    }

    fn serve(&self, files: &[String; 2]) {
        FILES.iter().zip(files).for_each(|(name, text)| self.web.put(&format!("/tools/{name}"), text.as_bytes()));
    }

    fn table(&self, name: &str) -> String {
        format!("[marketplaces.{name}]\nurl = 'http://{}'\nkey = '''{}'''\n", self.web.at("tools"), self.owner.public)
    }
}

fn search(project: &Project, words: &str) -> Vec<Value> {
    project.run(&["search", words]).ok()["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

fn a_revoked_digest_stops_loading_for_good(registry: &impl Registry) {
    let (market, reference, wasm) = (Market::new(), registry.at("acme/tool:1"), command("", ""));
    let digest = market.owner.publish(&wasm, &reference, &[]);
    let before = market.build(&reference, &[]);
    let project = project(&market.table("main"));
    add(&project, "tool");
    project.run(&["vendor"]).ok();
    let mut client = Client::new(&project);
    assert_eq!(code(&client.call("tool_run", json!({}))), "ok");

    market.build("", &["--revoke", &format!("{digest} It leaks.")]);
    assert_eq!(project.run(&["index", "refresh"]).ok()["marketplaces"][0]["tools"], 0);
    until(|| code(&client.call("tool_run", json!({}))) != "ok");
    market.owner.publish(&wasm, &registry.at("acme/renamed:1"), &[]);
    let is_revoked = || {
        let add = ["add", &registry.at("acme/renamed:1"), "--yes"];
        for args in [&["call", "tool_run"][..], &["install"], &["vendor"], &["update", "--yes"], &add] {
            assert_has(refused(&project, args, "denied"), "`main` has revoked sha256:");
        }
    };
    is_revoked();
    market.serve(&before);
    assert_has(refused(&project, &["index", "refresh"], "conflict"), "older than one seen before");
    assert!(search(&project, "").is_empty());
    is_revoked();
    // Nor does a newer index that has forgotten it bring it back.
    fs::remove_dir_all(market.owner.project.root.join("marketplace")).unwrap();
    market.build(&reference, &[]);
    assert!(search(&project, "").is_empty());
    is_revoked();

    market.owner.publish(&command("description = 'mended'", ""), &registry.at("acme/tool:2"), &[]);
    market.build(&registry.at("acme/tool:2"), &[]);
    project.run(&["update", "--yes"]).ok();
    until(|| code(&client.call("tool_run", json!({}))) == "ok");
}

#[test]
fn tools_are_found_by_their_words_and_added_at_the_listed_digest() {
    let (registry, market, other) = (Mock::start(), Market::new(), Market::new());
    registry.artifact("acme/kit:1", &guest("kit"));
    let weather = command("description = 'Forecasts.'", "http = ['GET https://met.example/**']");
    let listed = registry.artifact("acme/wx:1", &weather);
    let [kit, wx] = ["acme/kit:1", "acme/wx:1"].map(|name| registry.at(name));
    market.build(&format!("\u{feff}# Ours\r\n\r\n  oci://{kit} # the kit\r\nWeather = {wx}\r\n"), &[]);
    other.build(&kit, &[]);
    registry.artifact("acme/wx:1", &command("", ""));
    let project = project(&(market.table("main") + &other.table("other")));
    assert_eq!(search(&project, "FORECAST met.example"), ["weather"]);
    assert_eq!(search(&project, "unchanged"), ["kit", "kit"]);
    assert_eq!(add(&project, "weather")["digest"], listed["digest"]);
    assert_has(refused(&project, &["add", "kit", "--yes"], "config"), "`main/kit` or `other/kit`");
    assert_has(refused(&project, &["add", "wether", "--yes"], "not_found"), "did you mean `weather`");
    assert_eq!(add(&project, "other/kit")["verified"], false);
    drop((market, other));
    assert_eq!(search(&project, "weather"), ["weather"]);
}

#[test]
fn an_index_counts_only_with_its_own_signature_and_never_behind_the_lock() {
    let (registry, market) = (Mock::start(), Market::new());
    registry.artifact("tool:1", &command("", ""));
    let [old, new] = [(); 2].map(|()| market.build(&registry.at("tool:1"), &[]));
    let project = project(&market.table("main"));
    for forged in
        [Market::new().build(&registry.at("tool:1"), &[]), [new[0].replace("tool:1", "evil:1"), new[1].clone()]]
    {
        market.serve(&forged);
        assert_has(refused(&project, &["add", "tool", "--yes"], "tampered"), "signature of its index");
    }
    market.serve(&new);
    add(&project, "tool");
    market.serve(&old);
    assert_has(refused(&checkout(&project), &["install"], "conflict"), "older");
}

#[test]
fn a_revocation_reaches_a_machine_with_no_network_and_a_server_that_starts() {
    let (registry, market) = (Mock::start(), Market::new());
    let digest = market.owner.publish(&command("", ""), &registry.at("tool:1"), &[]);
    market.build(&registry.at("tool:1"), &[]);
    let project = project(&market.table("main"));
    add(&project, "tool");
    project.run(&["vendor"]).ok();
    let (apart, bare) = (checkout(&project), checkout(&project));
    fs::remove_dir_all(bare.root.join("toolcell-vendor/v1/marketplaces")).unwrap();
    assert_has(bare.run(&["tools"]).fails("config"), "what it revokes is not known");
    apart.call("tool_run", json!({}), &[]).ok();

    let files = market.build(&format!("{}\nrevoke {digest} It leaks.", registry.at("tool:1")), &[]);
    FILES
        .iter()
        .zip(files)
        .for_each(|(name, text)| apart.put(&format!("toolcell-vendor/v1/marketplaces/main/{name}"), text));
    assert_has(apart.run(&["call", "tool_run"]).fails("denied"), "It leaks.");
    let mut client = Client::new(&project);
    until(|| code(&client.call("tool_run", json!({}))) != "ok");
    assert_has(project.run(&["call", "tool_run"]).fails("denied"), "It leaks.");
}

#[test]
fn a_marketplace_may_be_a_folder() {
    let (registry, market) = (Mock::start(), Market::new());
    let digest = market.owner.publish(&command("", ""), &registry.at("tool:1"), &[]);
    market.build(&registry.at("tool:1"), &[]);
    let (page, key) = (market.owner.project.root.join("marketplace/index.html"), &market.owner.public);
    let project = project(&format!("[marketplaces.main]\nurl = 'file://{}'\nkey = '''{key}'''\n", page.display()));
    add(&project, "tool");
    market.build("", &["--revoke", &digest]);
    project.run(&["call", "tool_run"]).fails("denied");
}

#[test]
fn a_list_that_cannot_be_read_names_its_line() {
    let project = project("");
    for (list, cause) in [
        ("\nacme/x", "list:2: `acme/x` is not"),
        ("# old\rrevoke 12", "a digest is"),
        ("# none", "is empty"),
        ("a.io/x\nb.io/x", "called `x`"),
    ] {
        project.put("list", list);
        assert_has(project.run(&["index", "build", "list"]).fails("config"), cause);
    }
}

#[test]
fn the_page_shows_capabilities_and_keeps_text_as_text() {
    let (registry, market, text) = (Mock::start(), Market::new(), "</p><script>x</script>\" onclick=\"x");
    registry.artifact(
        "tool:1",
        &command(&format!("description = '{text}'"), &format!("read = ['{text}']\nenv = ['REGION']")),
    );
    market.build(&format!("{}\nrevoke sha256:{} {text}", registry.at("tool:1"), "0".repeat(64)), &["--title", text]);
    let page = market.owner.project.get("marketplace/index.html").unwrap();
    ["the variable REGION", "reads files", "default-src 'none'"].iter().for_each(|part| assert_has(&page, part));
    assert!(page.matches("<script").count() == 1 && !page.contains("\" onclick"), "{page}");
}
