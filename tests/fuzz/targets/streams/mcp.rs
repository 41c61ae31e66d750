//! A client's lines, and a remote server's results.

use rmcp::model::{JsonRpcMessage, RequestId};
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_core::Part;
use toolcell_fuzz::{Dice, stays_linear};

use crate::content;
use crate::lines::{Line, Unreadable};

/// What a client waits for an answer to.
#[derive(Deserialize)]
struct Request {
    id: RequestId,
    method: String,
}

pub fn line(input: &[u8]) {
    // Whether it is a request, the id that will be answered, and the message or the error.
    let read = |pieces: &[&[u8]]| {
        let mut line = Line::default();
        pieces.iter().for_each(|piece| line.extend(piece));
        match line.take() {
            Ok(JsonRpcMessage::Request(request)) => (true, Some(request.id.clone()), json!(request)),
            Ok(other) => (false, None, json!(other)),
            Err(Unreadable::Request(id, error)) => (false, Some(id), json!(error)),
            Err(Unreadable::Response(_, error) | Unreadable::Junk(error)) => (false, None, json!(error)),
            Err(Unreadable::Nothing) => (false, None, Value::Null),
        }
    };
    let whole = read(&[input]);
    assert_eq!(read(&Dice::of(input).cut(input)), whole);
    stays_linear(input, |input| read(&[input]));

    let (is_run, answered, message) = whole;
    let Ok(sent) = serde_json::from_slice::<Value>(input) else { return };
    if let Some(request) = serde_json::from_slice::<Request>(input).ok().filter(|_| sent.is_object()) {
        assert_eq!(answered, Some(request.id), "`{}` is never answered: {message}", request.method);
    }
    // Whoever else reads the line, such as a gateway in front of us, sees the same call.
    if is_run && message["method"] == "tools/call" {
        for field in ["/id", "/method", "/params/name", "/params/arguments"] {
            let [ours, theirs] = [&message, &sent].map(|json| json.pointer(field).unwrap_or(&Value::Null));
            assert_eq!(ours, theirs, "{field}");
        }
    }
}

pub fn result(input: &[u8]) {
    let Ok(result) = serde_json::from_slice::<Value>(input) else { return };
    let has_failed = result["isError"] == true;
    let Ok(output) = content::output(result) else { return };
    assert!(!has_failed && output.structured.as_ref().is_none_or(Value::is_object));
    assert_eq!(serde_json::from_value::<Vec<Part>>(json!(output.content)).unwrap(), output.content);
}
