//! Streams: what models and MCP peers send.
#![no_main]

// Their crates are costly to build, and these files need nothing of them.
#[path = "../../../../host/remote/src/mcp/content.rs"]
mod content;
#[path = "../../../../host/server/src/mcp/lines.rs"]
#[allow(dead_code)]
mod lines;
mod mcp;
mod planners;
mod replies;

use libfuzzer_sys::{Corpus, fuzz_target};
use toolcell_models::Api;

fuzz_target!(|input: &[u8]| -> Corpus {
    toolcell_fuzz::dispatch(
        input,
        &[
            (b'a', |body| replies::reply(Api::Anthropic, body)),
            (b'c', |body| replies::reply(Api::OpenaiChat, body)),
            (b'r', |body| replies::reply(Api::OpenaiResponses, body)),
            (b'm', mcp::line),
            (b'o', mcp::result),
            (b't', planners::react),
            (b'p', planners::plan),
        ],
    )
});
