//! Reading replies.

use super::*;

/// Recorded from llama.cpp build 9222: a text, a call, and the answer to its result.
pub fn captures() -> [(Api, [&'static str; 3]); 3] {
    macro_rules! files {
        ($api:literal) => {
            [
                include_str!(concat!("../../tests/fixtures/llama-", $api, "-text.sse")),
                include_str!(concat!("../../tests/fixtures/llama-", $api, "-tool.sse")),
                include_str!(concat!("../../tests/fixtures/llama-", $api, "-toolresult.sse")),
            ]
        };
    }
    [
        (Api::OpenaiChat, files!("chat")),
        (Api::OpenaiResponses, files!("responses")),
        (Api::Anthropic, files!("messages")),
    ]
}

#[test]
fn real_captures() {
    for (api, [text, tool, result]) in captures() {
        let text = read(api, text);
        assert_eq!((text.stop(), text.streamed.as_str()), (Stop::End, "The capital of France is Paris."), "{api}");
        let tool = read(api, tool);
        assert_eq!(tool.calls(), [("get_weather", Arguments::Valid(json!({"city": "Paris"})))], "{api}");
        assert_eq!(tool.usage.map(|usage| (usage.input_tokens, usage.output_tokens)), Some((139, 31)), "{api}");
        assert!(read(api, result).streamed.contains("sunny"), "{api}");
        let overflow = read(api, include_str!("../../tests/fixtures/llama-overflow.json")).result.unwrap_err();
        assert_eq!((overflow.reason, overflow.window), (Reason::ContextOverflow, Some(1024)), "{api}");
    }
}

#[test]
fn a_stream_that_breaks_off_is_never_a_shorter_reply() {
    for (api, [_, tool, _]) in captures() {
        let whole = read_pieces(api, false, [tool.as_bytes()]);
        for end in 0..tool.len() {
            match read_pieces(api, false, [&tool.as_bytes()[..end]]).result {
                Ok(done) => assert_eq!(Ok(done), whole.result, "{api} at {end}"),
                Err(failure) => assert!(failure.reason.is_transient(), "{api} at {end}"),
            }
        }
    }
}

#[test]
fn framing_varies() {
    let body = says("é世🦀");
    let variants = [
        body.replace('\n', "\r\n"),
        body.replace('\n', "\r"),
        body.replace("data: ", "id: 1\nretry: 5\ndata:"),
        body.replace("\"choices\":", "\r\ndata: \"choices\":"),
        format!("\u{feff}{body}"),
        format!("data:\n\n{}", body.trim_end()),
        body.replace("data: [DONE]\n\n", ""),
    ];
    for variant in variants {
        assert_eq!(read(Api::OpenaiChat, &variant).streamed, "é世🦀");
    }
}

#[test]
fn calls_are_told_apart_however_a_server_marks_them() {
    let piece = |index: Option<i64>, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (zero, one, a, b) = (Some(0), Some(1), r#"{"n":1}"#, r#"{"n":2}"#);
    let styles = [
        vec![
            piece(zero, "a", "f", "{\"n\""),
            piece(one, "b", "f", "{\"n\""),
            piece(zero, "", "", ":1}"),
            piece(one, "", "", ":2}"),
        ],
        vec![piece(zero, "a", "f", a), piece(zero, "b", "f", b)],
        vec![piece(zero, "a", "f", a), piece(one, "a", "f", b)],
        vec![piece(None, "", "f", a), piece(None, "", "f", b)],
        vec![
            piece(zero, "a", "f", "{\"n\""),
            piece(zero, "a", "f", ":1}"),
            piece(zero, "a", "f", ""),
            piece(one, "b", "f", b),
        ],
        vec![piece(zero, "a", "f", ""), piece(zero, "x", "", a), piece(Some(i64::MAX), "b", "f", b)],
    ];
    for style in styles {
        let read = read(Api::OpenaiChat, &chat(&style, "tool_calls"));
        assert_eq!(read.calls(), [1, 2].map(|n| ("f", Arguments::Valid(json!({"n": n})))), "{style:?}");
    }
    let body = chat(&[piece(zero, "a", "f", a), piece(one, "a", "f", b)], "tool_calls");
    assert!(read(Api::OpenaiChat, &body).turn().tool_calls().map(|call| &call.id).eq(["a", "made-up"]));
}

#[test]
fn chat_reasoning_goes_back_under_its_own_key() {
    let model = offline(Api::OpenaiChat, "m", "");
    for key in ["reasoning", "reasoning_content"] {
        let read = read(Api::OpenaiChat, &chat(&[json!({key: "h"}), json!({key: "m", "content": "x"})], "stop"));
        assert_eq!(
            replay(&*model, read.turn())["messages"][1],
            json!({"role": "assistant", "content": "x", key: "hm"})
        );
    }
    let detail = |text, signature: Option<&str>| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
    let deltas = [detail("h", None), detail("m", None), detail("", Some("sig")), chat_call("a", "f", "{}")];
    let sent = replay(&*model, read(Api::OpenaiChat, &chat(&deltas, "tool_calls")).turn());
    assert_eq!(sent["messages"][1]["reasoning_details"], detail("hm", Some("sig"))["reasoning_details"]);
    let parts = json!({"content": [{"type": "reasoning", "summary": [{"text": "hm"}]}, {"type": "text", "text": "x"}]});
    assert_eq!(read(Api::OpenaiChat, &chat(&[parts], "stop")).streamed, "x");
}

#[test]
fn usage_is_normalised() {
    let expected = Usage {
        input_tokens: 130,
        output_tokens: 9,
        cache_read_tokens: 100,
        cache_write_tokens: 20,
        reasoning_tokens: 4,
    };
    let mut events = anthropic(&[], "end_turn");
    events[0]["message"]["usage"] = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20});
    events[1]["usage"] = json!({"input_tokens": null, "cache_read_input_tokens": 100, "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4}});
    assert_eq!(read(Api::Anthropic, &sse(&events)).usage, Some(expected));

    let (cache, thought) = (json!({"cached_tokens": 100, "cache_write_tokens": 20}), json!({"reasoning_tokens": 4}));
    let usage = json!({"input_tokens": 130, "output_tokens": 9, "input_tokens_details": cache, "output_tokens_details": thought});
    let end = json!({"type": "response.completed", "response": {"usage": usage}});
    assert_eq!(read(Api::OpenaiResponses, &sse(&[end])).usage, Some(expected));

    let in_chat = |usage| {
        read(Api::OpenaiChat, &sse(&[chunk(json!({"content": "x"})), json!({"usage": usage}), json!("[DONE]")]))
    };
    let usage = json!({"prompt_tokens": 130, "completion_tokens": 5, "total_tokens": 139,
        "prompt_tokens_details": cache, "completion_tokens_details": thought});
    assert_eq!(in_chat(usage).usage, Some(expected));
    let junk = in_chat(json!({"prompt_tokens": -1, "completion_tokens": "many"}));
    assert_eq!((junk.stop(), junk.usage), (Stop::End, None));
}

#[test]
fn endings() {
    let ended = |reason| read(Api::Anthropic, &sse(&anthropic(&[(tool_use(), &[input("{}")])], reason)));
    assert_eq!(ended("schema_enforcement_failed").reason(), Reason::BadReply);
    assert_eq!((ended("refusal").stop(), ended("refusal").calls()), (Stop::Refusal, vec![]));
    assert_eq!(ended("model_context_window_exceeded").reason(), Reason::ContextOverflow);
    assert_eq!(read(Api::OpenaiChat, &chat(&[json!({"refusal": "no"})], "stop")).stop(), Stop::Refusal);
    assert_eq!(read(Api::OpenaiChat, &chat(&[json!({"content": "half"})], "error")).reason(), Reason::Unavailable);
    for empty in ["", "data: [DONE]\n\n", "<html>hello</html>", "{}"] {
        assert!(APIS.iter().all(|api| read(*api, empty).reason() == Reason::BadReply), "{empty}");
    }
    let mut call = function_call("{}");
    call["status"] = "incomplete".into();
    let response = json!({"output": [call], "incomplete_details": {"reason": "max_output_tokens"}});
    let cut = read(Api::OpenaiResponses, &sse(&[json!({"type": "response.incomplete", "response": response})]));
    assert_eq!((cut.stop(), cut.calls()), (Stop::Length, vec![("f", Arguments::CutOff)]));
    for error in [
        json!({"type": "error", "code": "insufficient_quota"}),
        json!({"type": "error", "error": {"type": "insufficient_quota"}}),
    ] {
        assert_eq!(read(Api::OpenaiResponses, &sse(&[error])).reason(), Reason::Quota);
    }
}

#[test]
fn an_error_is_one_whatever_its_data_looks_like() {
    for error in
        ["event: error\ndata: {\"message\": \"gone\"}", "data: gone\nevent:error", "error: {\"message\": \"gone\"}"]
    {
        let body = format!("{}{error}\n\ndata: [DONE]\n\n", sse(&[chunk(json!({"content": "half"}))]));
        let failure = read(Api::OpenaiChat, &body).result.unwrap_err();
        assert_eq!((failure.reason, failure.message.as_str()), (Reason::Unavailable, "gone"));
    }
}

#[test]
fn a_call_that_never_finished_cannot_run() {
    let added = sse(&[json!({"type": "response.output_item.added", "output_index": 0, "item": function_call("")})]);
    assert_eq!(read(Api::OpenaiResponses, &(added + &responses(&[]))).calls(), [("f", Arguments::CutOff)]);
}

#[test]
fn unknown_blocks_and_phases_are_replayed_and_unknown_events_skipped() {
    let search = |input| json!({"type": "server_tool_use", "id": "s1", "name": "search", "input": input});
    let mut events =
        anthropic(&[(search(json!({})), &[input(r#"{"q":1}"#), json!({"type": "new_delta"})])], "pause_turn");
    events.insert(1, json!({"type": "new_event", "index": "x", "delta": 3}));
    let paused = read(Api::Anthropic, &sse(&events));
    assert_eq!(paused.stop(), Stop::Pause);
    assert_eq!(
        replay(&*offline(Api::Anthropic, "m", ""), paused.turn())["messages"][1]["content"][0],
        search(json!({"q": 1}))
    );

    let message = json!({"type": "message", "id": "m1", "phase": "commentary", "content": [{"type": "output_text", "text": "x"}]});
    let read =
        read(Api::OpenaiResponses, &(sse(&[json!({"type": "response.new", "delta": 3})]) + &responses(&[message])));
    assert_eq!(replay(&*offline(Api::OpenaiResponses, "m", ""), read.turn())["input"][1]["phase"], "commentary");
}

#[test]
fn a_server_need_not_stream() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": {"n": 1}}});
    let bodies = [
        json!({"choices": [{"message": {"content": null, "tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
        json!({"status": "completed", "error": null, "output": [function_call(r#"{"n":1}"#)]}),
        json!({"content": [{"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}], "stop_reason": "tool_use"}),
    ];
    for (api, body) in APIS.into_iter().zip(bodies) {
        assert_eq!(read(api, &format!("\n {body}")).calls(), [("f", Arguments::Valid(json!({"n": 1})))]);
    }
}

#[test]
fn calls_in_the_text_are_lifted_and_not_shown() {
    let prompted = |text: &str| {
        let deltas: Vec<_> = text.chars().map(|c| json!({"content": c})).collect();
        let read = read_pieces(Api::OpenaiChat, true, [chat(&deltas, "stop").as_bytes()]);
        assert_eq!(read.streamed.trim(), read.turn().text().trim());
        read
    };
    let call = r#"{ "tool_calls": [{"name": "f", "arguments": {"n": 1}}]}"#;
    for (text, prose) in [(call.into(), ""), (format!("Let me see.\n```json\n{call}\n```\nIt is 4."), "Let me see.\n")]
    {
        let read = prompted(&text);
        assert_eq!((read.stop(), read.streamed.as_str()), (Stop::ToolCalls, prose));
        assert_eq!(read.calls(), [("f", Arguments::Valid(json!({"n": 1})))]);
    }
    for answer in [format!("The format is `{call}`."), r#"{"answer": 4}"#.into()] {
        assert_eq!((prompted(&answer).stop(), prompted(&answer).streamed), (Stop::End, answer));
    }
    for broken in [&call[..call.len() - 2], r#"{"tool_calls": [{name: "f"}]}"#] {
        let read = prompted(broken);
        assert!(read.streamed.is_empty() && read.turn().tool_calls().next().unwrap().runnable().is_err());
    }
}
