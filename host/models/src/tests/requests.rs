//! Writing requests.

use super::*;

const PNG: &[u8] = b"\x89PNG";

fn turn(calls: &[(&str, &str)]) -> Message {
    let blocks = calls.iter().map(|(id, name)| Block::ToolCall(ToolCall::new(*id, *name, json!({"q": "\""}))));
    Message::Assistant(Turn { blocks: blocks.collect(), origin: None })
}

fn result(id: &str) -> Message {
    Message::tool(id, vec![Part::text("ok")], false)
}

#[test]
fn the_stored_form_of_messages_never_changes() {
    let stored = json!([
        {"role": "user", "content": [{"type": "text", "text": "go"}]},
        {"role": "assistant", "origin": {"model": "p/m", "api": "anthropic"}, "blocks": [
            {"type": "reasoning", "text": "", "extra": {"signature": "s"}},
            {"type": "text", "text": "x"},
            {"type": "opaque", "raw": {"type": "new"}},
            {"type": "tool_call", "id": "a", "name": "f", "arguments": {"valid": {"n": 0.1, "big": u64::MAX}}},
            {"type": "tool_call", "id": "b", "name": "f", "arguments": "cut_off"},
            {"type": "tool_call", "id": "c", "name": "f", "arguments": {"invalid": "why"}},
        ]},
        {"role": "tool", "call_id": "a", "content": [], "is_error": true},
    ]);
    assert_eq!(json!(serde_json::from_str::<Vec<Message>>(&stored.to_string()).unwrap()), stored);
}

#[test]
fn a_conversation_in_each_api() {
    let (image, pdf) = (attachment("a.png", PNG).unwrap(), attachment("a.pdf", b"%PDF-1").unwrap());
    let history = [
        Message::User { content: vec![Part::text("go"), pdf] },
        turn(&[("a", "f"), ("b", "f")]),
        Message::tool("a", vec![image], false),
        Message::tool("b", vec![Part::text("no")], true),
    ];
    let schema = json!({"type": "object", "properties": {}});
    let request =
        Request { system: Some("Be brief."), tools: &tools(&[("f", schema.clone())]), ..Request::new(&history) };
    let [chat, responses, anthropic] = APIS.map(|api| body(&*offline(api, "m", ""), &request));
    let (png_url, pdf_url, arguments) =
        ("data:image/png;base64,iVBORw==", "data:application/pdf;base64,JVBERi0x", r#"{"q":"\""}"#);

    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}});
    assert_eq!(
        chat,
        json!({
            "model": "m", "stream": true, "stream_options": {"include_usage": true},
            "tools": [{"type": "function", "function": {"name": "f", "description": "A tool", "parameters": schema}}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [
                    {"type": "text", "text": "go"}, {"type": "file", "file": {"filename": "a.pdf", "file_data": pdf_url}},
                ]},
                {"role": "assistant", "content": null, "tool_calls": [call("a"), call("b")]},
                {"role": "tool", "tool_call_id": "a", "content": "[an image, attached below]"},
                {"role": "tool", "tool_call_id": "b", "content": "Error:\nno"},
                {"role": "user", "content": [
                    {"type": "text", "text": "Attachments of the tool results above:"},
                    {"type": "image_url", "image_url": {"url": png_url}},
                ]},
            ],
        })
    );

    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": arguments});
    assert_eq!(
        responses,
        json!({
            "model": "m", "stream": true, "store": false, "instructions": "Be brief.",
            "tools": [{"type": "function", "strict": false, "name": "f", "description": "A tool", "parameters": schema}],
            "input": [
                {"role": "user", "content": [
                    {"type": "input_text", "text": "go"}, {"type": "input_file", "filename": "a.pdf", "file_data": pdf_url},
                ]},
                call("a"), call("b"),
                {"type": "function_call_output", "call_id": "a", "output": [
                    {"type": "input_image", "detail": "auto", "image_url": png_url},
                ]},
                {"type": "function_call_output", "call_id": "b", "output": "Error:\nno"},
            ],
        })
    );

    let call = |id| json!({"type": "tool_use", "id": id, "name": "f", "input": {"q": "\""}});
    let source =
        |kind, mime, data| json!({"type": kind, "source": {"type": "base64", "media_type": mime, "data": data}});
    assert_eq!(
        anthropic,
        json!({
            "model": "m", "stream": true, "max_tokens": 8192, "cache_control": {"type": "ephemeral"},
            "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "tools": [{"name": "f", "description": "A tool", "input_schema": schema}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "go"}, source("document", "application/pdf", "JVBERi0x")]},
                {"role": "assistant", "content": [call("a"), call("b")]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": [source("image", "image/png", "iVBORw==")]},
                    {"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "no"},
                ]},
            ],
        })
    );
}

#[test]
fn settings_go_only_where_they_are_taken() {
    let history = [Message::user("go")];
    let sent = |name, effort| {
        let settings = Settings { temperature: Some(0.5), max_output_tokens: Some(100_000), effort: Some(effort) };
        let mut sent = body(&*providers("", &[]).model(name).unwrap(), &Request { settings, ..Request::new(&history) });
        let usual = ["model", "stream", "stream_options", "messages", "input", "store", "include", "cache_control"];
        sent.as_object_mut().unwrap().retain(|key, _| !usual.contains(&key.as_str()));
        sent
    };
    let thinks = json!({"max_tokens": 100_000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}});
    assert_eq!(sent("claude-sonnet-5-6", Effort::None), thinks);
    assert_eq!(sent("claude-haiku-4-5", Effort::High), json!({"max_tokens": 64_000}));
    assert_eq!(
        sent("gpt-6.2-sol", Effort::None),
        json!({"max_output_tokens": 100_000, "reasoning": {"effort": "low"}})
    );
    assert_eq!(sent("gpt-5.4", Effort::Max)["reasoning"]["effort"], "xhigh");
    assert_eq!(sent("gpt-4o", Effort::High), json!({"temperature": 0.5, "max_output_tokens": 16_384}));
    assert_eq!(
        sent("ollama/x", Effort::High),
        json!({"temperature": 0.5, "max_tokens": 100_000, "reasoning_effort": "high"})
    );
    let routed = json!({"max_completion_tokens": 100_000, "reasoning": {"effort": "high"}});
    assert_eq!(sent("openrouter/anthropic/claude-sonnet-5.6", Effort::High), routed);
}

#[test]
fn reasoning_stays_with_its_model() {
    let extra = json!({"signature": "private", "encrypted_content": "private", "field": "reasoning"});
    let extra = extra.as_object().unwrap();
    let reasoning = Block::Reasoning { text: "private".into(), extra: extra.clone() };
    let blocks = vec![reasoning, Block::Opaque { raw: extra.clone() }, Block::text("x")];
    for (wrote, reads) in APIS.into_iter().flat_map(|wrote| APIS.map(|reads| (wrote, reads))) {
        let turn = Turn { blocks: blocks.clone(), origin: Some(Origin { model: "mock/m".into(), api: wrote }) };
        for id in ["m", "other"] {
            let sent = replay(&*offline(reads, id, ""), &turn).to_string();
            assert_eq!(sent.contains("private"), wrote == reads && id == "m");
        }
    }
}

#[test]
fn nothing_empty_or_unsigned_is_sent() {
    let origin = Some(Origin { model: "mock/claude-x".into(), api: Api::Anthropic });
    let unsigned = Block::Reasoning { text: "cut".into(), extra: Extra::new() };
    let history = [
        Message::user("go"),
        Message::Assistant(Turn { blocks: vec![Block::text("\n")], origin: None }),
        Message::user(""),
        Message::Assistant(Turn { blocks: vec![unsigned, Block::text("x")], origin }),
    ];
    let text = |text| json!({"type": "text", "text": text});
    assert_eq!(
        body(&*offline(Api::Anthropic, "claude-x", ""), &Request::new(&history))["messages"],
        json!([{"role": "user", "content": [text("go"), text("(empty)")]}, {"role": "assistant", "content": [text("x")]}])
    );
}

#[test]
fn call_ids_fit_pair_up_and_stay_put_as_the_history_grows() {
    let mut random = fastrand::Rng::with_seed(3);
    let ids = ["a", "call00001", "call00002", "functions.f:0", "é", &"x".repeat(50)];
    let model = offline(Api::OpenaiChat, "m", "");
    let (mut history, mut before) = (Vec::new(), Vec::new());
    for _ in 0..40 {
        let ids = random.choose_multiple(ids, 2);
        history.extend([turn(&[(ids[0], "f"), (ids[1], "f")]), result(ids[0]), result(ids[1])]);
        let sent = body(&*model, &Request::new(&history))["messages"].as_array().unwrap().clone();
        assert!(sent.starts_with(&before));
        before = sent;
    }
    let mut seen = std::collections::HashSet::new();
    for (step, n) in before.chunks(3).flat_map(|step| [(step, 0), (step, 1)]) {
        let id = step[0]["tool_calls"][n]["id"].as_str().unwrap();
        assert!(wire::is_plain(id, 40) && seen.insert(id) && step[n + 1]["tool_call_id"] == id);
    }
}

#[test]
fn tool_names_map_there_and_back() {
    let long = "x".repeat(70);
    let names = ["a.b", "a_b", "a/b", &long, &format!("{long}y"), ""];
    let tools = tools(&names.map(|name| (name, json!({}))));
    for name in names {
        assert!(wire::is_plain(&tools.wire_name(name), 64));
        assert_eq!(tools.own_name(&tools.wire_name(name)), name);
    }
}

#[test]
fn tool_schemas_keep_their_meaning() {
    let properties =
        json!({"title": {"type": "string", "default": null}, "anyOf": {"const": {"type": "array"}}, "$schema": {}});
    let plain = json!({"type": "object", "title": "T", "properties": properties, "required": ["title"]});
    assert_eq!(schema::for_tool(&plain), plain);
    assert_eq!(schema::for_tool(&json!({"$schema": "x"})), json!({"type": "object", "properties": {}}));

    let defs = json!({"b": {"properties": {"kind": {"const": "b"}, "list": {"type": "array"}}}});
    let branches = json!([{"properties": {"kind": {"const": "a"}}, "required": ["kind"]}, {"$ref": "#/$defs/b"}]);
    let adapted = schema::for_tool(&json!({"oneOf": branches, "allOf": [{"required": ["list"]}], "$defs": defs}));
    assert!(adapted.get("oneOf").is_none() && adapted["description"].as_str().unwrap().contains(&branches.to_string()));
    let merged = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "list": {"type": "array", "items": {}}});
    assert_eq!((&adapted["properties"], &adapted["required"]), (&merged, &json!(["list"])));
}

#[test]
fn an_output_schema_is_enforced_where_it_can_be_and_always_shown() {
    let history = [Message::user("go")];
    let sent = |schema: Value| {
        let output = OutputSchema::new(schema.clone()).unwrap();
        let sent =
            APIS.map(|api| body(&*offline(api, "m", ""), &Request { output: Some(&output), ..Request::new(&history) }));
        assert!(sent[1]["instructions"].as_str().unwrap().contains(&schema.to_string()));
        [&sent[0]["response_format"]["json_schema"], &sent[1]["text"]["format"], &sent[2]["output_config"]["format"]]
            .map(Value::clone)
    };
    let formats = sent(
        json!({"type": "object", "properties": {"title": {"type": "integer", "minimum": 1}}, "required": ["title"]}),
    );
    let title = json!({"type": "integer", "description": "It must also fit this schema: {\"minimum\":1}"});
    let closed =
        json!({"type": "object", "properties": {"title": title}, "required": ["title"], "additionalProperties": false});
    assert!(formats.iter().all(|format| format["schema"] == closed) && formats[0]["strict"] == true);
    assert_eq!(sent(json!({"type": "object", "properties": {"a": {"type": "string"}}}))[1]["strict"], false);
    for inexpressible in
        [json!({"type": "array"}), json!({"type": "object", "additionalProperties": {"type": "string"}})]
    {
        assert!(sent(inexpressible).iter().all(Value::is_null));
    }
}

#[test]
fn without_native_tools_everything_is_text() {
    let history = [Message::user("go"), turn(&[("a", "f"), ("b", "g")]), result("a"), result("b")];
    let request = Request { tools: &tools(&[("f", json!({"enum": ["shown"]}))]), ..Request::new(&history) };
    let sent = body(&*offline(Api::OpenaiChat, "m", "models.m.native_tools = false"), &request);
    assert!(sent.get("tools").is_none() && sent["messages"][0]["content"].as_str().unwrap().contains("shown"));
    assert!(sent["messages"][2]["content"].as_str().unwrap().starts_with(r#"{"tool_calls":[{"name":"f""#));
    assert_eq!(sent["messages"][3], json!({"role": "user", "content": "Result of f:\nok\nResult of g:\nok"}));
}

#[test]
fn an_attachment_is_never_dropped_in_silence() {
    let model = offline(Api::OpenaiChat, "m", "models.m.takes_images = false");
    let mut history = vec![Message::User { content: vec![attachment("a", PNG).unwrap()] }];
    assert!(model.render(&Request::new(&history)).unwrap_err().message.contains("image/png"));
    history.extend([
        Message::assistant("x"),
        Message::User { content: vec![attachment("b.txt", b"\xef\xbb\xbfhi").unwrap()] },
    ]);
    let sent = body(&*model, &Request::new(&history));
    assert!(sent["messages"][0]["content"].as_str().unwrap().contains("left out"));
    assert_eq!(sent["messages"][2]["content"], "[b.txt]\nhi");
    assert!(attachment("a.zip", b"PK\xff").unwrap_err().hint.unwrap().contains("PDF"));
}
