//! `toolcell serve`: the real binary on a free port.

mod calls;
mod identity;
mod isolation;
mod lifecycle;
mod limits;
mod model;
mod oidc;
mod rights;
mod runs;
mod views;

use serde_json::{Value, json};
use toolcell_core::Digest;

use crate::support::serve::{Answer, Client};
use crate::support::until;

/// Files in `data`, which a caller may change once somebody says yes.
const FILES: &str = "[tools.fs]\nsource = 'builtin:fs'\nwrite = ['data']\n";

/// The config of a key whose value is `key-of-NAME`, followed by `rest`.
fn key(name: &str, rest: &str) -> String {
    format!("[server.keys.{name}]\nhash = 'sha256:{}'\n{rest}\n", Digest::of(format!("key-of-{name}")))
}

fn as_user(server: &Client, name: &str) -> Client {
    server.with_token(&format!("key-of-{name}"))
}

/// Replaces `data/note`, which needs a yes if it exists.
fn write_note(text: &str) -> Value {
    json!({"path": "data/note", "content": text})
}

fn answer(client: &Client, id: &str, verdict: &str) -> Answer {
    client.post(&format!("/v1/approvals/{id}/{verdict}"), json!({}))
}

fn status(client: &Client, run: &str) -> String {
    client.get(&format!("/v1/runs/{run}")).at("/status").into()
}

fn wait_for(client: &Client, run: &str, wanted: &str) {
    until(|| status(client, run) == wanted);
}

/// One field of each item in a list.
#[track_caller]
fn each(answer: &Answer, list: &str, field: &str) -> Vec<String> {
    answer.ok()[list].as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
}
