//! The tools that the MCP conformance suite calls, in a section named `test`.
//!
//! A tool cannot send a form of its own. Where the suite wants a question, the tool is destructive, and the host asks.

#![cfg(target_family = "wasm")]

use toolcell_sdk::context::{self, Level};
use toolcell_sdk::{Contents, Failure, Part, Result, http, tool};

toolcell_sdk::component! {
    tools: [
        simple_text, image_content, audio_content, embedded_resource, multiple_content_types, error_handling,
        tool_with_progress, tool_with_logging, logging_tool, routed, trigger_tool_change, elicitation,
        streaming_elicitation, input_required_result_elicitation, input_required_result_request_state,
        input_required_result_tampered_state, input_required_result_multi_round,
    ],
    http: ["* http://127.0.0.1:*/**"],
    env: ["HELPER"],
}

/// Return a text.
#[tool(effect = "read")]
fn simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Return an image.
#[tool(effect = "read")]
fn image_content() -> Part {
    Part::binary("image/png", b"\x89PNG\r\n\x1a\n")
}

/// Return a sound.
#[tool(effect = "read")]
fn audio_content() -> Part {
    Part::binary("audio/wav", b"RIFF\x04\0\0\0WAVE")
}

/// Return a resource.
#[tool(effect = "read")]
fn embedded_resource() -> Part {
    Part::resource("test://embedded-resource", "text/plain", Contents::Text("An embedded resource.".into()))
}

/// Return a text, an image and a resource.
#[tool(effect = "read")]
fn multiple_content_types() -> Vec<Part> {
    vec![Part::text("Several kinds of content:"), image_content(), embedded_resource()]
}

/// Fail.
#[tool(effect = "read")]
fn error_handling() -> Result<String> {
    Err(Failure::new("this tool always fails"))
}

/// Report 0, 50 and 100 of 100.
#[tool(effect = "read")]
fn tool_with_progress() -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        context::progress(done, Some(100.0), None);
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    "done"
}

/// Log three lines.
#[tool(effect = "read")]
fn tool_with_logging() -> &'static str {
    ["started", "working", "completed"].iter().for_each(|line| context::log(Level::Info, line));
    "done"
}

/// Log, whether or not the client listens.
#[tool(effect = "read")]
fn logging_tool() -> &'static str {
    tool_with_logging()
}

/// Return an argument that also travels in a header.
#[tool(effect = "read")]
fn routed(#[schemars(extend("x-mcp-header" = "Region"))] region: String) -> String {
    region
}

/// Have the test's helper edit the config.
#[tool(effect = "read")]
fn trigger_tool_change() -> Result<String> {
    http::get(&format!("{}/edit", std::env::var("HELPER")?)).send()?.text()
}

/// Return the message, once a person has agreed.
#[tool(effect = "destructive")]
fn elicitation(message: String) -> String {
    message
}

/// Need a yes.
#[tool(effect = "destructive")]
fn streaming_elicitation() -> &'static str {
    "confirmed"
}

/// Need a yes.
#[tool(effect = "destructive")]
fn input_required_result_elicitation() -> &'static str {
    "confirmed"
}

/// Need a yes.
#[tool(effect = "destructive")]
fn input_required_result_request_state() -> &'static str {
    "confirmed"
}

/// Need a yes.
#[tool(effect = "destructive")]
fn input_required_result_tampered_state() -> &'static str {
    "confirmed"
}

/// Need a yes to start, and another to send a request.
#[tool(effect = "destructive")]
fn input_required_result_multi_round() -> Result<String> {
    http::post(&format!("{}/post", std::env::var("HELPER")?)).body("once").send()?.text()
}
