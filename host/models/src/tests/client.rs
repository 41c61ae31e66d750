//! Retries, fallback, timeouts and keys, over HTTP.

use std::time::Duration;

use super::server::{Server, ask, closed, ok, status};
use super::*;

const KEY: &str = "sk-test-0123456789/abcdefghij";

fn chain(first: &Server, spare: &Server) -> Client {
    let config = provider_section("first", Api::Anthropic, &first.url)
        + "key_env = 'KEY'\nmodels.m.price = { input = 1, output = 2 }\n"
        + &provider_section("spare", Api::OpenaiChat, &spare.url)
        + "models.m.price = { input = 10, output = 20 }";
    providers(&config, &[("KEY", KEY)]).client(Some("first/m"), &["spare/m".into()]).unwrap().backoff(Duration::ZERO)
}

#[tokio::test]
async fn a_transient_failure_is_retried_then_falls_back_and_its_output_is_dropped() {
    let half = sse(&anthropic(&[(json!({"type": "text", "text": "half"}), &[])], "")[..2]);
    let first = Server::start([ok(half), status(529, ""), status(429, "").header("retry-after", "0")]).await;
    let spare = Server::start([ok(says("done"))]).await;
    let mut heard = Vec::new();
    let mut listen = |event: Event<'_>| {
        heard.push(match event {
            Event::Attempt { model, number } => format!("{number} {model}"),
            Event::Delta(delta) => format!("{delta:?}"),
            Event::Discarded(failure) => failure.reason.to_string(),
            Event::Retry { .. } => "retry".into(),
            Event::Fallback { to, .. } => format!("to {to}"),
        });
    };
    let reply = chain(&first, &spare).complete(&Request::new(&[Message::user("go")]), &mut listen).await.unwrap();
    assert_eq!(
        heard.join(", "),
        "1 first/m, Text(\"half\"), connection, retry, 2 first/m, unavailable, retry, 3 first/m, rate_limit, \
         to spare/m, 4 spare/m, Text(\"done\")"
    );
    assert_eq!((reply.model.as_str(), reply.turn.text().as_str()), ("spare/m", "done"));
    assert_eq!((reply.spend().usage.input_tokens, (reply.spend().cost.unwrap() * 1e6).round()), (20, 212.0));
    assert_eq!(serde_json::from_str::<Reply>(&json!(reply).to_string()).unwrap(), reply);
    let head = &first.seen()[0].head;
    assert!(head.starts_with("POST /v1/messages ") && head.contains(&format!("authorization: Bearer {KEY}")));
    assert!(head.contains("anthropic-version: 2026-10-21") && !spare.seen()[0].head.contains("authorization"));
}

#[tokio::test]
async fn what_is_retried_and_what_falls_back() {
    let cases = [
        (status(401, ""), (1, 0)),
        (status(400, "prompt is too long"), (1, 0)),
        (status(429, json!({"error": {"type": "insufficient_quota"}})), (1, 0)),
        (status(429, "").header("retry-after", "3600"), (1, 1)),
        (status(429, "").header("retry-after", "1e999"), (1, 1)),
        (status(429, "").header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), (1, 1)),
        (status(429, "").header("retry-after", "3600").header("retry-after-ms", "1.5"), (3, 1)),
        (status(503, "").header("retry-after", "NaN"), (3, 1)),
        (status(500, "").header("x-should-retry", "false"), (1, 1)),
        (status(400, "").header("x-should-retry", "true"), (3, 1)),
    ];
    for (n, (answer, expected)) in cases.into_iter().enumerate() {
        let (first, spare) = (Server::start([answer]).await, Server::start([ok(says("done"))]).await);
        assert_eq!(ask(&chain(&first, &spare)).await.is_ok(), expected.1 == 1, "case {n}");
        assert_eq!((first.seen().len(), spare.seen().len()), expected, "case {n}");
    }
}

#[test]
fn errors_get_one_set_of_reasons() {
    let message = |text: &str| json!({"error": {"message": text}});
    let cases = [
        (429, json!({"error": {"code": "project_spend_limit_exceeded"}}), Reason::Quota, None),
        (429, json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), Reason::Quota, None),
        (429, json!({"error": {"details": {"error_code": "ramp_limit_exceeded"}}}), Reason::RateLimit, None),
        (400, json!({"error": {"type": "billing_error"}}), Reason::Quota, None),
        (400, json!({"error": {"metadata": {"error_type": "context_length_exceeded"}}}), Reason::ContextOverflow, None),
        (400, message("prompt is too long: 210000 tokens > 200000 maximum"), Reason::ContextOverflow, Some(200_000)),
        (400, message("This model's maximum context length is 8,192 tokens."), Reason::ContextOverflow, Some(8192)),
        (
            400,
            json!([message("exceeds the maximum number of tokens allowed (99).")]),
            Reason::ContextOverflow,
            Some(99),
        ),
        (500, json!({"error": {"type": "exceed_context_size_error", "n_ctx": 7}}), Reason::ContextOverflow, Some(7)),
        (400, json!({"error": {"code": "string_above_max_length"}}), Reason::InvalidRequest, None),
        (404, json!({"error": "model 'x' not found"}), Reason::NotFound, None),
        (504, json!("<html>"), Reason::Timeout, None),
    ];
    for (status, body, reason, window) in cases {
        let failure = classify::response(status, &Default::default(), body.to_string().as_bytes());
        assert_eq!((failure.reason, failure.window), (reason, window), "{body}");
        let error = toolcell_core::Error::from(failure);
        assert!(error.code == toolcell_core::Code::Model && error.hint.is_some());
    }
}

#[tokio::test]
async fn every_wait_ends() {
    let server = Server::start([ok(sse(&[chunk(json!({"content": "half"}))])).hang()]).await;
    for (setting, words) in [("idle_timeout", "silent for 50ms"), ("timeout", "within 50ms")] {
        let failure =
            ask(&server.client(Api::OpenaiChat, &format!("{setting} = '50ms'\nretries = 0"))).await.unwrap_err();
        assert!(failure.reason == Reason::Timeout && failure.message.contains(words), "{failure}");
    }
    let lingers = Server::start([ok(says("done")).hang()]).await;
    assert_eq!(ask(&lingers.client(Api::OpenaiChat, "")).await.unwrap().turn.text(), "done");
    let floods = Server::start([status(400, "\x1b[2J\n".repeat(endpoint::MAX_ERROR_BYTES)).hang()]).await;
    let failure = ask(&floods.client(Api::OpenaiChat, "")).await.unwrap_err();
    assert!(failure.message.len() < 2000 && !failure.message.contains(char::is_control));
}

#[tokio::test]
async fn one_connection_carries_exactly_what_was_rendered() {
    let server = Server::start([ok(says("done"))]).await;
    let client = server.client(Api::OpenaiChat, "");
    for _ in 0..3 {
        assert_eq!(ask(&client).await.unwrap().spend().cost, None);
    }
    let rendered = client.models()[0].render(&Request::new(&[Message::user("go")])).unwrap();
    assert!(server.seen().iter().all(|seen| seen.connection == 0 && seen.body == rendered));
}

#[tokio::test]
async fn a_key_is_not_shown_and_follows_no_redirect() {
    let spare = Server::start([ok(says("done"))]).await;
    let echoes = [
        status(401, json!({"error": {"message": format!("bad key {KEY}")}})),
        status(400, format!("<p>{}</p>", KEY.replace("/a", "\\/a"))),
        status(400, format!("{}{KEY}", "x".repeat(580))),
        ok(sse(&[json!({"type": "error", "error": {"type": "authentication_error", "message": KEY}})])),
        status(307, KEY).header("location", &format!("{}/v1/messages", spare.url)),
    ];
    for echo in echoes {
        let client = chain(&Server::start([echo]).await, &spare);
        let failure = ask(&client).await.unwrap_err();
        let shown = format!("{client:?} {failure:?} {}", toolcell_core::Error::from(failure.clone()));
        assert!(!shown.contains("01234") && !shown.contains("fghij"), "{shown}");
    }
    assert!(spare.seen().is_empty());
}

#[tokio::test]
async fn a_refused_part_is_left_out_once() {
    let extra = json!({"field": "reasoning"}).as_object().unwrap().clone();
    let blocks =
        vec![Block::Reasoning { text: "stale".into(), extra }, Block::ToolCall(ToolCall::new("a", "f", json!({})))];
    let history = [
        Message::Assistant(Turn { blocks, origin: Some(Origin { model: "mock/m".into(), api: Api::OpenaiChat }) }),
        Message::tool("a", vec![attachment("a", b"\x89PNG").unwrap()], false),
    ];
    let settings = Settings { temperature: Some(0.5), effort: Some(Effort::Low), ..Settings::default() };
    for (complaint, part) in [
        ("Invalid `signature` in `thinking` block", "stale"),
        ("Could not process image", "image_url"),
        ("Unsupported parameter: 'temperature'", "temperature"),
        ("`reasoning_effort` is not supported with this model", "reasoning_effort"),
    ] {
        let server = Server::start([status(400, complaint)]).await;
        let request = Request { settings, ..Request::new(&history) };
        server.client(Api::OpenaiChat, "").complete(&request, &mut |_| {}).await.unwrap_err();
        let held: Vec<_> = server.seen().iter().map(|seen| seen.json().to_string().contains(part)).collect();
        assert_eq!(held, [true, false], "{complaint}");
    }
}

#[tokio::test]
async fn structured_output_is_asked_for_twice_at_most() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 2}}, "required": ["n"]});
    let (schema, history) = (OutputSchema::new(schema).unwrap(), [Message::user("go")]);
    let server =
        Server::start([ok(says(r#"{"n":1}"#)), ok(says("Here:\n```json\n{\"n\":2}\n```")), ok(says("no"))]).await;
    let client = server.client(Api::OpenaiChat, "");
    let answer = client.structured(&Request::new(&history), &schema, &mut |_| {}).await.unwrap();
    assert_eq!((answer.value, answer.reply.spend().usage.output_tokens), (json!({"n": 2}), 10));
    assert!(server.seen()[1].json()["messages"][3]["content"].as_str().unwrap().contains("`n`"));
    let failure = client.structured(&Request::new(&history), &schema, &mut |_| {}).await.unwrap_err();
    assert_eq!(
        (failure.reason, failure.spend().usage.output_tokens, server.seen().len()),
        (Reason::SchemaMismatch, 10, 4)
    );
    assert!(schema.check(r#"{"list": [{"n": 2}"#).is_err());
}

#[tokio::test]
async fn embeddings_come_in_order_and_in_batches() {
    let rows = |range: std::ops::Range<usize>| {
        let rows = range.clone().rev().map(|n| json!({"index": n - range.start, "embedding": [n, 0.5]}));
        ok(json!({"data": rows.collect::<Value>(), "usage": {"prompt_tokens": 500_000}}))
    };
    let server = Server::start([status(503, ""), rows(0..96), rows(96..100)]).await;
    let client = server.client(Api::OpenaiChat, "models.m.price = { input = 2, output = 0 }");
    let found = client.embed(&["text"; 100], Some(2)).await.unwrap();
    assert!(found.vectors.iter().map(|vector| vector[0] as usize).eq(0..100) && found.cost == Some(2.0));
    assert!(server.seen()[0].head.starts_with("POST /v1/embeddings ") && server.seen()[0].json()["dimensions"] == 2);
    assert_eq!(client.embed(&["one"], None).await.unwrap_err().reason, Reason::BadReply);
}

#[tokio::test]
async fn a_reported_cost_counts_unless_the_user_set_a_price() {
    let server =
        Server::start([ok(says("done").replace("\"prompt_tokens\"", "\"cost\":0.25,\"prompt_tokens\""))]).await;
    assert_eq!(ask(&server.client(Api::OpenaiChat, "")).await.unwrap().cost, Some(0.25));
    let priced = server.client(Api::OpenaiChat, "models.m.price = { input = 0, output = 0 }");
    assert_eq!(ask(&priced).await.unwrap().cost, Some(0.0));
}

#[tokio::test]
async fn keys_and_headers_come_from_the_given_variables() {
    let server = Server::start([ok(says("done"))]).await;
    let config = format!(
        "[providers.azure]\napi = 'openai-chat'\nbase_url = '{}/x/?api-version=1'\nkey_env = 'KEY'\n\
         key_header = 'Api-Key'\nheaders = {{ X-Title = 'demo', X-Team = {{ env = 'TEAM' }} }}",
        server.url
    );
    let env = [("KEY", "first\n"), ("TEAM", "t"), ("OPENAI_API_KEY", "second"), ("OPENAI_BASE_URL", &server.url)];
    for name in ["azure/m", "openai/m"] {
        ask(&providers(&config, &env).client(Some(name), &[]).unwrap()).await.unwrap();
    }
    let [azure, openai] = [0, 1].map(|n| server.seen()[n].head.clone());
    for line in ["POST /x/chat/completions?api-version=1 ", "api-key: first\r\n", "x-title: demo", "x-team: t"] {
        assert!(azure.contains(line) && !azure.contains("second"), "{azure}");
    }
    assert!(openai.contains("Bearer second") && !openai.contains("first"));
}

#[tokio::test]
async fn a_kept_connection_that_was_closed_uses_up_no_retry() {
    let server = Server::start([ok(says("one")), closed(), ok(says("two")), closed()]).await;
    let client = server.client(Api::OpenaiChat, "").retries(0);
    ask(&client).await.unwrap();
    let reply = ask(&client).await.unwrap();
    assert_eq!((reply.turn.text().as_str(), reply.discarded.len()), ("two", 0));
    // Once, and never after a failure on a new connection.
    for requests in [5, 6] {
        assert_eq!((ask(&client).await.unwrap_err().reason, server.seen().len()), (Reason::Connection, requests));
    }
}

#[tokio::test]
async fn a_key_in_a_reply_is_masked_wherever_the_pieces_end() {
    let (text, masked) = (format!("é sk-{KEY}{KEY} sk-te"), "é sk-[redacted][redacted] sk-te");
    let arguments = json!({ KEY: [KEY] }).to_string().replace('/', "\\/");
    let call = json!({"tool_calls": [{"index": 0, "id": KEY, "function": {"name": KEY, "arguments": arguments}}]});
    let event = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    for size in [1, 2, 7, 30, 500] {
        let letters: Vec<_> = text.chars().collect();
        let pieces = |field: &str| -> String {
            letters.chunks(size).map(|piece| event(json!({ field: String::from_iter(piece) }))).collect()
        };
        let body = pieces("reasoning") + &pieces("content") + &event(call.clone()) + "data: [DONE]\n\n";
        let server = Server::start([ok(body)]).await;
        let config = provider_section("mock", Api::OpenaiChat, &server.url) + "key_env = 'KEY'";
        let client = providers(&config, &[("KEY", KEY)]).client(Some("mock/m"), &[]).unwrap();
        let mut heard = [String::new(), String::new(), String::new()];
        let mut listen = |event: Event<'_>| match event {
            Event::Delta(Delta::Text(text)) => heard[0] += text,
            Event::Delta(Delta::Reasoning(text)) => heard[1] += text,
            Event::Delta(Delta::ToolCall { name }) => heard[2] += name,
            _ => {}
        };
        let reply = client.complete(&Request::new(&[Message::user("go")]), &mut listen).await.unwrap();
        assert_eq!(heard, [masked, masked, "[redacted]"]);
        assert_eq!((reply.turn.text().as_str(), reply.turn.tool_calls().count()), (masked, 1));
        assert!(!json!(reply).to_string().contains("0123456789"), "{reply:?}");
    }
}

#[tokio::test]
async fn only_a_tool_s_result_may_go_unanswered() {
    let server = Server::start([ok(says(" \n"))]).await;
    let client = server.client(Api::OpenaiChat, "");
    assert_eq!((ask(&client).await.unwrap_err().reason, server.seen().len()), (Reason::BadReply, 3));
    let call = Turn { blocks: vec![Block::ToolCall(ToolCall::new("a", "t_t", json!({})))], origin: None };
    let messages = [Message::user("go"), Message::Assistant(call), Message::tool("a", vec![Part::text("ok")], false)];
    assert_eq!(client.complete(&Request::new(&messages), &mut |_| {}).await.unwrap().stop, Stop::End);
}

#[tokio::test]
async fn the_proxy_comes_from_the_given_variables_and_spares_loopback() {
    let (proxy, local) = (Server::start([ok(says("far"))]).await, Server::start([ok(says("near"))]).await);
    let through = async |proxy: &str, url: &str| {
        let providers = providers(&provider_section("mock", Api::OpenaiChat, url), &[("HTTP_PROXY", proxy)]);
        ask(&providers.client(Some("mock/m"), &[]).unwrap()).await.map(|reply| reply.turn.text())
    };
    assert_eq!(through(&proxy.url, "http://model.invalid").await.unwrap(), "far");
    assert!(proxy.seen()[0].head.starts_with("POST http://model.invalid/"));
    assert_eq!(through(&proxy.url, &local.url).await.unwrap(), "near");
    let failure = through("http://user:hunter2@[", "http://model.invalid").await.unwrap_err();
    assert_eq!(failure.message, "`HTTP_PROXY` is not the URL of an HTTP proxy");
}
