//! Servers that send too much, or nonsense.

use super::*;
use crate::adapters::MAX_STREAM_BYTES;
use crate::draft::{MAX_BLOCKS, MAX_CALLS, MAX_DEPTH, MAX_LABEL_BYTES};

#[test]
fn an_endless_reply_meets_a_limit() {
    let long = "x".repeat(60_000);
    let start = sse(&anthropic(&[(json!({"type": "thinking"}), &[])], "")[..2]);
    let signature = json!({"type": "signature_delta", "signature": long});
    let floods = [
        (Api::OpenaiChat, "data: ", long.clone()),
        (Api::OpenaiChat, "{", long.clone()),
        (Api::OpenaiChat, "", format!("data: {long}\n")),
        (Api::OpenaiChat, "", sse(&[chunk(json!({"content": long}))])),
        (Api::OpenaiChat, "", sse(&[chunk(json!({"reasoning_details": [{"data": long}]}))])),
        (Api::OpenaiChat, "", sse(&[chunk(chat_call("", "f", "{}"))])),
        (Api::Anthropic, "", start.clone()),
        (Api::Anthropic, &start, sse(&[json!({"type": "content_block_delta", "index": 0, "delta": signature})])),
        (Api::OpenaiResponses, "", sse(&[json!({"type": "response.output_item.added", "item": {}})])),
    ];
    for (api, first, again) in floods {
        let pieces = std::iter::repeat_n(again.as_bytes(), MAX_BLOCKS.max(MAX_CALLS) + 1);
        assert_eq!(read_pieces(api, false, [first.as_bytes()].into_iter().chain(pieces)).reason(), Reason::TooLarge);
    }
    assert_eq!(read_pieces(Api::OpenaiChat, false, [&vec![0; MAX_STREAM_BYTES + 1][..]]).reason(), Reason::TooLarge);
    let named = chat(&[chat_call("a", &"n".repeat(MAX_LABEL_BYTES + 1), "{}")], "stop");
    assert_eq!(read_pieces(Api::OpenaiChat, false, [named.as_bytes()]).reason(), Reason::TooLarge);
}

#[test]
fn what_is_accepted_can_be_stored_and_read_again() {
    for depth in [MAX_DEPTH, MAX_DEPTH + 1, 127, 100_000] {
        let arguments = format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        let read = read_pieces(Api::OpenaiChat, false, [chat(&[chat_call("a", "f", &arguments)], "stop").as_bytes()]);
        assert_eq!(read.turn().tool_calls().next().unwrap().runnable().is_ok(), depth == MAX_DEPTH);
        assert_eq!(&serde_json::from_str::<Turn>(&json!(read.turn()).to_string()).unwrap(), read.turn());
    }
}

/// Whatever a damaged stream turns into, every API can be sent it.
#[test]
fn damaged_streams_never_panic_or_spoil_the_next_request() {
    let mut random = fastrand::Rng::with_seed(7);
    let models = APIS.map(|api| offline(api, "m", ""));
    for (api, bodies) in streams::captures() {
        for _ in 0..400 {
            let mut events: Vec<_> = bodies[random.usize(..3)].split_inclusive("\n\n").collect();
            let (a, b) = (random.usize(..events.len()), random.usize(..events.len()));
            match random.u8(..3) {
                0 => events.swap(a, b),
                1 => events.insert(a, events[b]),
                _ => _ = events.remove(a),
            }
            let mut bytes = events.concat().into_bytes();
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"\"{}[]\\0-\n\xff").unwrap();
            if let Ok(done) = read_pieces(api, random.bool(), bytes.chunks(random.usize(1..500))).result {
                assert!(models.iter().all(|model| replay(&**model, &done.turn).is_object()));
            }
        }
    }
}
