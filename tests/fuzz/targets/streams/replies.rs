//! SSE framing and the three adapters.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use toolcell_core::config::Config;
use toolcell_core::text::one_line;
use toolcell_core::{Env, Part};
use toolcell_fuzz::{Dice, stays_linear};
use toolcell_models::fuzzing::read_reply;
use toolcell_models::*;

const KEY: &str = "dummy-provider-key";

/// One for each API. They only ever render a request.
static MODELS: LazyLock<[Arc<dyn Model>; 3]> = LazyLock::new(|| {
    [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses].map(|api| {
        let config = format!("[providers.mock]\napi = '{api}'\nbase_url = 'http://model.invalid/v1'");
        Providers::new(&Config::parse(&config, "toolcell.toml").unwrap().providers, &Env::default())
            .model("mock/m")
            .unwrap()
    })
});

#[derive(Debug, PartialEq)]
struct Read {
    result: Result<Completion, Failure>,
    usage: Option<Usage>,
    streamed: Vec<String>,
}

fn read(api: Api, prompted: bool, pieces: &[&[u8]]) -> Read {
    let mut streamed = vec![];
    let mut on_delta = |delta: Delta<'_>| {
        let (Delta::Text(text) | Delta::Reasoning(text) | Delta::ToolCall { name: text }) = delta;
        streamed.push(text.to_owned());
    };
    let mut attempt = Attempt::new(&mut on_delta);
    let origin = Origin { model: "mock/m".into(), api };
    let mut result = read_reply(origin, prompted, &[KEY.into()], pieces, &mut attempt);
    let mut ids = HashSet::new();
    for (place, block) in result.iter_mut().flat_map(|done| &mut done.turn.blocks).enumerate() {
        let Block::ToolCall(call) = block else { continue };
        assert!(!call.id.is_empty() && ids.insert(call.id.clone()), "a call has no id of its own");
        // Ids that we make up are random.
        if call.id.starts_with("call_") {
            call.id = format!("call_{place}");
        }
    }
    Read { result, usage: attempt.usage, streamed }
}

/// The body of a response. Its length tells whether calls come as JSON in the text.
pub fn reply(api: Api, body: &[u8]) {
    let prompted = body.len() % 2 == 1;
    let whole = read(api, prompted, &[body]);
    assert_eq!(read(api, prompted, &Dice::of(body).cut(body)), whole, "a split changes the reply");
    assert!(whole.streamed.iter().all(|piece| !piece.contains(KEY)));
    match &whole.result {
        Ok(done) => check(done),
        Err(failure) => assert!(one_line(&failure.message) == failure.message && failure.message.len() < 8 << 10),
    }
    stays_linear(body, |body| read(api, prompted, &body.chunks(64).collect::<Vec<_>>()));
}

fn check(Completion { turn, stop }: &Completion) {
    let message = Message::Assistant(turn.clone());
    let stored = json!(message).to_string();
    assert_eq!(serde_json::from_str::<Message>(&stored).unwrap(), message);
    assert!(!stored.contains(KEY));
    let has_calls = turn.tool_calls().next().is_some();
    assert!(*stop == Stop::Length || has_calls == (*stop == Stop::ToolCalls), "{stop:?}");
    assert!(turn.tool_calls().flat_map(ToolCall::runnable).all(Value::is_object));

    let mut history = vec![Message::user("go"), message];
    history.extend(turn.tool_calls().map(|call| Message::tool(&call.id, vec![Part::text("ok")], false)));
    for model in &*MODELS {
        serde_json::from_slice::<Value>(&model.render(&Request::new(&history)).unwrap()).unwrap();
    }
}
