//! Every TOML and JSON block loads as what it is.

use serde_json::Value;
use toolcell_authoring::cases::Cases;
use toolcell_core::Result;
use toolcell_core::ceiling::Ceiling;
use toolcell_core::command::CommandManifest;
use toolcell_core::config::Config;
use toolcell_core::manifest::Manifest;

use super::{Page, assert_none};

/// A block with the first text is a part of a config, and needs the second before it.
const CONTEXT: &[(&str, &str)] = &[
    ("http_idempotent = [", "[tools.api]\nsource = 'api.wasm'"),
    ("[tools.shop.queries.", "[connections.shop]\nsqlite = 'shop.db'"),
    ("[tools.shop.functions.", "[connections.crm]\npostgres = 'env:URL'\n[tools.shop]\nsource = 'builtin:sql'"),
    (
        "[agent.data]",
        "connections = { shop.sqlite = 'a', support.sqlite = 'b' }
         tools.sql = { source = 'builtin:sql', sql_read = ['shop', 'support'] }",
    ),
    ("mcp_agents = [", "[agents.billing]"),
];

fn load(text: &str) -> Result<()> {
    let text = text.replace("sha256:…", &format!("sha256:{}", "0".repeat(64)));
    if text.starts_with("# /etc/toolcell/ceiling.toml") {
        Ceiling::parse(&text, "ceiling.toml".as_ref()).map(drop)
    } else if text.contains("[[case]]") {
        Cases::parse(&text, "cases.toml").map(drop)
    } else if text.contains("[[tools]]") {
        CommandManifest::parse(&text, "tool.toml").map(drop)
    } else {
        let before = CONTEXT.iter().find(|(mark, _)| text.contains(mark)).map_or("", |(_, before)| before);
        Config::parse(&format!("{before}\n{text}"), "toolcell.toml").map(drop)
    }
}

#[test]
fn every_toml_block_loads() {
    let mut faults = vec![];
    for page in Page::all() {
        // The cases of `policy test` are read by that command alone, which the walk through their page runs.
        for text in page.blocks_in("toml").into_iter().filter(|text| !text.contains("expect = \"deny\"")) {
            faults.extend(load(text).err().map(|error| format!("{}: {error}\n{text}", page.name)));
        }
    }
    assert_none(&faults);
}

#[test]
fn every_json_block_parses() {
    let mut faults = vec![];
    for page in Page::all() {
        for text in [page.blocks_in("json"), page.blocks_in("jsonl")].concat() {
            let values: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
            faults.extend(values.err().map(|cause| format!("{}: {cause}\n{text}", page.name)));
        }
    }
    assert_none(&faults);
    let page = Page::read("docs/writing-tools.md");
    serde_json::from_str::<Manifest>(page.blocks_in("json")[0]).unwrap().check().unwrap();
}
