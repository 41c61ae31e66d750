//! Faults that other agent runtimes shipped, each reduced to its smallest trigger.

use super::server::{Server, ask, ok, status};
use super::*;

/// <https://github.com/use-agent-os/agent-os/issues/2118>
#[test]
fn a_reply_cut_off_by_overload_is_a_failure() {
    let text = (json!({"type": "text", "text": ""}), &[json!({"type": "text_delta", "text": "half"})][..]);
    let mut events = anthropic(&[text], "end_turn")[..3].to_vec();
    events.push(json!({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}));
    let read = read(Api::Anthropic, &sse(&events));
    assert_eq!((read.reason(), read.usage.unwrap().input_tokens), (Reason::Unavailable, 10));
}

/// <https://github.com/diegosouzapw/OmniRoute/pull/8210>
#[test]
fn an_upstream_failure_is_not_an_empty_success() {
    let body = sse(&[json!({"choices": [], "error": {"code": 502, "message": "x"}}), json!("[DONE]")]);
    assert_eq!(read(Api::OpenaiChat, &body).reason(), Reason::Unavailable);
}

/// <https://github.com/openai/openai-go/issues/227>
#[test]
fn comments_are_skipped() {
    assert_eq!(read(Api::OpenaiChat, &format!(": OPENROUTER PROCESSING\n\n{}", says("done"))).streamed, "done");
}

/// <https://github.com/openai/openai-python/issues/2806>
#[test]
fn calls_need_no_index() {
    let read = read(Api::OpenaiChat, &chat(&[chat_call("a", "f", "{}"), chat_call("b", "g", "{}")], "tool_calls"));
    assert_eq!(read.calls(), [("f", Arguments::Valid(json!({}))), ("g", Arguments::Valid(json!({})))]);
}

/// <https://github.com/activeagents/activeagent/pull/299>
#[test]
fn a_call_needs_no_arguments() {
    let read = read(Api::Anthropic, &sse(&anthropic(&[(tool_use(), &[input("")])], "tool_use")));
    assert_eq!(read.calls(), [("f", Arguments::Valid(json!({})))]);
}

/// <https://github.com/strands-agents/harness-sdk/pull/3206>
#[test]
fn a_call_that_ends_in_stop_is_still_a_call() {
    assert_eq!(read(Api::OpenaiChat, &chat(&[chat_call("a", "f", "{}")], "stop")).stop(), Stop::ToolCalls);
}

/// <https://github.com/earendil-works/pi/pull/3234>
#[test]
fn a_thought_signature_is_echoed_to_its_model_alone() {
    let (mut call, extra) = (chat_call("a", "f", "{}"), json!({"google": {"thought_signature": "sig-1"}}));
    call["tool_calls"][0]["extra_content"] = extra.clone();
    let read = read(Api::OpenaiChat, &chat(&[call], "stop"));
    let sent = |id| replay(&*offline(Api::OpenaiChat, id, ""), read.turn())["messages"][1]["tool_calls"][0].clone();
    assert_eq!((&sent("m")["extra_content"], &sent("other")["extra_content"]), (&extra, &Value::Null));
}

/// <https://github.com/eclipse-theia/theia/issues/18044>
#[test]
fn thinking_with_only_a_signature_is_replayed() {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": ""});
    let redacted = json!({"type": "redacted_thinking", "data": "sealed"});
    let signature = [json!({"type": "signature_delta", "signature": "sig-1"})];
    let events = anthropic(&[(thinking, &signature), (redacted.clone(), &[]), (tool_use(), &[])], "tool_use");
    let sent = replay(&*offline(Api::Anthropic, "m", ""), read(Api::Anthropic, &sse(&events)).turn());
    let signed = json!({"type": "thinking", "thinking": "", "signature": "sig-1"});
    assert_eq!(sent["messages"][1]["content"], json!([signed, redacted, tool_use()]));
}

/// <https://github.com/cline/cline/issues/13001>
#[test]
fn cut_off_arguments_are_not_repaired() {
    for arguments in [r#"{"c":["a","b""#, ""] {
        let read = read(Api::Anthropic, &sse(&anthropic(&[(tool_use(), &[input(arguments)])], "max_tokens")));
        assert_eq!((read.stop(), read.calls()), (Stop::Length, vec![("f", Arguments::CutOff)]));
        let error = read.turn().tool_calls().next().unwrap().runnable().unwrap_err();
        assert_eq!(error.code, toolcell_core::Code::InvalidArguments);
    }
}

/// <https://github.com/can1357/oh-my-pi/pull/5418>
#[tokio::test]
async fn a_spend_limit_is_not_retried() {
    let error = json!({"error": {"type": "rate_limit_error", "message": "You have reached your monthly spend limit."}});
    let server = Server::start([status(429, error).header("retry-after", "30")]).await;
    assert_eq!(ask(&server.client(Api::Anthropic, "")).await.unwrap_err().reason, Reason::Quota);
    assert_eq!(server.seen().len(), 1);
}

/// <https://github.com/can1357/oh-my-pi/issues/11104>
#[test]
fn broken_arguments_are_never_replayed() {
    for arguments in [r#"{"a":"raw"#, r#"{"a":raw}"#, r#"["raw"]"#] {
        let read = read(Api::OpenaiChat, &chat(&[chat_call("a", "f", arguments)], "length"));
        assert!(read.turn().tool_calls().all(|call| call.runnable().is_err()));
        let sent = APIS.map(|api| replay(&*offline(api, "m", ""), read.turn()));
        assert_eq!(sent[0]["messages"][1]["tool_calls"][0]["function"]["arguments"], "{}");
        assert_eq!(sent[1]["input"][1]["arguments"], "{}");
        assert_eq!(sent[2]["messages"][1]["content"][0]["input"], json!({}));
    }
}

/// <https://github.com/lsdefine/GenericAgent/issues/753>
#[tokio::test]
async fn a_failed_response_is_retried_and_not_shown() {
    let failed =
        sse(&[json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "x"}}})]);
    assert_eq!(read(Api::OpenaiResponses, &failed).reason(), Reason::Unavailable);
    let done = responses(&[json!({"type": "message", "content": [{"type": "output_text", "text": "done"}]})]);
    let server = Server::start([ok(failed), ok(done)]).await;
    assert_eq!(ask(&server.client(Api::OpenaiResponses, "")).await.unwrap().turn.text(), "done");
}

/// <https://github.com/ag2ai/ag2/pull/3080>
#[test]
fn reasoning_is_replayed_whole_or_not_at_all() {
    let sealed = |content| json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": content});
    let added = sse(&[json!({"type": "response.output_item.added", "output_index": 0, "item": sealed("part")})]);
    let by_id_alone = json!({"type": "reasoning", "id": "rs_2", "summary": []});
    let read = read(Api::OpenaiResponses, &(added + &responses(&[sealed("whole"), by_id_alone, function_call("{}")])));
    let sent = replay(&*offline(Api::OpenaiResponses, "m", ""), read.turn());
    assert_eq!(sent["store"], false);
    assert_eq!(
        sent["input"].as_array().unwrap()[1..],
        [
            sealed("whole"),
            json!({"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}),
            json!({"type": "function_call_output", "call_id": "c1", "output": "ok"}),
        ]
    );
}
