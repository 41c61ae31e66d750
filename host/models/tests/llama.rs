//! Every adapter against a real llama-server. `.ci/install-llama $TOOLCELL_COUNTERPARTS/llama` installs it.

#![cfg(test)]

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::{Effect, Env, Part, ToolInfo};
use toolcell_models::{Client, Delta, Event, Message, OutputSchema, Providers, Reason, Request, Settings, Stop, Tools};

const WINDOW: u64 = 1024;

struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let serve = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/counterparts/llama/serve");
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = Command::new(serve).args([port.to_string(), WINDOW.to_string()]).spawn().unwrap();
        Self { process, port }
    }

    fn client(&self, api: &str) -> Client {
        let text = format!("[providers.local]\napi = '{api}'\nbase_url = 'http://127.0.0.1:{}/v1'", self.port);
        let config = Config::parse(&text, "toolcell.toml").unwrap();
        Providers::new(&config.providers, &Env::default()).client(Some("local/smol"), &[]).unwrap()
    }

    async fn wait_until_ready(&mut self) {
        let (client, history) = (self.client("openai-chat").retries(0), [Message::user("Hi")]);
        for _ in 0..600 {
            assert!(self.process.try_wait().unwrap().is_none(), "llama-server ended while it started");
            match client.complete(&limited(&history, 1), &mut |_| {}).await {
                Ok(_) => return,
                Err(failure) => assert!(failure.reason.is_transient(), "{failure}"),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        panic!("llama-server did not get ready");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn limited(history: &[Message], tokens: u64) -> Request<'_> {
    Request { settings: Settings { max_output_tokens: Some(tokens), ..Settings::default() }, ..Request::new(history) }
}

async fn tool_round_trip(client: &Client) {
    let tools = Tools::new([Arc::new(ToolInfo {
        name: "get_weather".into(),
        description: "Get the weather in a city".into(),
        input_schema: json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}),
        output_schema: None,
        effect: Effect::Read,
        network: false,
        sandboxed: true,
    })]);
    // A model this small calls a tool only when told exactly how.
    let mut history = vec![Message::user("Call get_weather for Paris. Reply only with <tool_call>.")];
    let first = client.complete(&Request { tools: &tools, ..limited(&history, 64) }, &mut |_| {}).await.unwrap();
    assert_eq!(first.stop, Stop::ToolCalls, "{first:?}");
    let call = first.turn.tool_calls().next().unwrap().clone();
    assert_eq!((call.name.as_str(), call.runnable()), ("get_weather", Ok(&json!({"city": "Paris"}))));

    history.push(Message::Assistant(first.turn));
    history.push(Message::tool(call.id, vec![Part::text("It is sunny in Paris.")], false));
    let mut streamed = String::new();
    let mut listen = |event: Event<'_>| {
        if let Event::Delta(Delta::Text(text)) = event {
            streamed.push_str(text);
        }
    };
    let second = client.complete(&Request { tools: &tools, ..limited(&history, 16) }, &mut listen).await.unwrap();
    assert!(streamed.contains("sunny") && streamed == second.turn.text(), "{second:?}");
    assert!(second.usage.unwrap().input_tokens > first.usage.unwrap().input_tokens);
}

async fn a_cut_off_text_is_told_apart_and_can_be_replayed(client: &Client) {
    let mut history = vec![Message::user("Tell me a long story.")];
    let reply = client.complete(&limited(&history, 3), &mut |_| {}).await.unwrap();
    assert_eq!((reply.stop, reply.usage.unwrap().output_tokens), (Stop::Length, 3));
    history.extend([Message::Assistant(reply.turn), Message::user("Go on.")]);
    let request = Request { system: Some("Be brief."), ..limited(&history, 1) };
    assert!(client.complete(&request, &mut |_| {}).await.unwrap().discarded.is_empty());
}

async fn overflow(client: &Client) {
    let history = [Message::user("word ".repeat(2 * WINDOW as usize))];
    let failure = client.complete(&limited(&history, 1), &mut |_| {}).await.unwrap_err();
    assert_eq!((failure.reason, failure.window, failure.earlier.len()), (Reason::ContextOverflow, Some(WINDOW), 0));
}

#[tokio::test]
async fn every_adapter_works_with_llama_server() {
    let mut server = Server::start();
    server.wait_until_ready().await;
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        println!("{api}");
        let client = server.client(api);
        tool_round_trip(&client).await;
        a_cut_off_text_is_told_apart_and_can_be_replayed(&client).await;
        overflow(&client).await;
    }
    let schema = json!({"type": "object", "properties": {"yes": {"type": "boolean"}}, "required": ["yes"]});
    let (schema, history) = (OutputSchema::new(schema).unwrap(), [Message::user("Is Paris in France?")]);
    let answer = server.client("openai-chat").structured(&limited(&history, 32), &schema, &mut |_| {}).await.unwrap();
    assert!(answer.value["yes"].is_boolean());
}
