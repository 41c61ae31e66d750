//! From each provider's way of failing to one [`Reason`].

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{Failure, Reason};

const QUOTA_LABELS: &[&str] =
    &["insufficient_quota", "billing_", "credit_balance_exhausted", "spend_limit", "payment_required"];
const QUOTA_WORDS: &[&str] = &["spend limit", "spending limit", "credit balance is too low", "insufficient credits"];
const OVERFLOW_LABELS: &[&str] = &["context_length_exceeded", "exceed_context_size", "context_window_exceeded"];
const OVERFLOW_WORDS: &[&str] = &[
    "prompt is too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "exceeds the available context size",
    "exceeds the maximum number of tokens allowed",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the context length",
    "greater than the context length",
    "context size has been exceeded",
    "reduce the length of the messages",
];
/// For errors inside a stream, which have no status. The first that fits counts.
const LABELS: &[(&str, Reason)] = &[
    ("rate_limit", Reason::RateLimit),
    ("timeout", Reason::Timeout),
    ("authentication", Reason::Auth),
    ("permission", Reason::Auth),
    ("invalid_api_key", Reason::Auth),
    ("not_found", Reason::NotFound),
    ("request_too_large", Reason::ContextOverflow),
    ("invalid_", Reason::InvalidRequest),
    ("content_policy", Reason::InvalidRequest),
];
/// Complaints that a setting of ours answers.
const HINTS: &[(&[&str], &str)] = &[
    (&["/v1/responses"], "set `api = \"openai-responses\"` for this provider"),
    (
        &["does not support tools", "support tool use", "--enable-auto-tool-choice", "--jinja"],
        "turn tools on at the server, or set `native_tools = false` under `[providers.NAME.models.MODEL]`",
    ),
    (&["cache_control"], "set `prompt_cache = false` for this provider"),
];

/// A response whose status is not a success.
pub fn response(status: u16, headers: &HeaderMap, body: &[u8]) -> Failure {
    let body = serde_json::from_slice(body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
    let mut failure = error(Some(status), &body);
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str, unit: f64| {
        let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)? * unit;
        // Far past any wait that is honoured, and short enough for all arithmetic.
        Some(Duration::from_secs_f64(seconds.min(1e9)))
    };
    let date = |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    failure.retry_after = (header("retry-after-ms").and_then(|text| seconds(text, 0.001)))
        .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| date(text))));
    failure.should_retry = header("x-should-retry").and_then(|text| text.parse().ok());
    if failure.should_retry == Some(true) && matches!(failure.reason, Reason::InvalidRequest | Reason::NotFound) {
        failure.reason = Reason::Unavailable;
    }
    failure
}

/// An error that came after status 200. `json` is the error, or the event that holds it.
pub fn event(json: &str) -> Failure {
    error(None, &serde_json::from_str(json).unwrap_or_else(|_| Value::from(json)))
}

fn error(status: Option<u16>, body: &Value) -> Failure {
    // Gemini wraps the body in a list.
    let body = body.get(0).unwrap_or(body);
    let places = [&body["response"]["error"], &body["error"]];
    let error = places.into_iter().find(|error| !error.is_null()).unwrap_or(body);
    let labels = [&error["type"], &error["code"], &error["details"]["error_code"], &error["metadata"]["error_type"]];
    let labels = labels.iter().filter_map(|label| label.as_str()).collect::<Vec<_>>().join(" ").to_lowercase();
    let mut message = match [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str) {
        Some(text) if text.trim().is_empty() => "the server gave no reason".into(),
        Some(text) => text.to_owned(),
        None => error.to_string(),
    };
    // OpenRouter keeps the upstream provider's own words here.
    if let Some(upstream) = error["metadata"]["raw"].as_str() {
        message = format!("{message}: {upstream}");
    }
    let text = message.to_lowercase();
    let has = |haystack: &str, needles: &[&str]| needles.iter().any(|needle| haystack.contains(needle));
    let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
    let reason = match status.map(u64::from).or(code) {
        _ if has(&labels, QUOTA_LABELS) || has(&text, QUOTA_WORDS) => Reason::Quota,
        _ if has(&labels, OVERFLOW_LABELS) => Reason::ContextOverflow,
        Some(429) => Reason::RateLimit,
        _ if has(&text, OVERFLOW_WORDS) => Reason::ContextOverflow,
        // Groq's word for a call that the model wrote badly. Another try usually works.
        _ if labels.contains("tool_use_failed") => Reason::BadReply,
        Some(400) if text.contains("api key not valid") => Reason::Auth,
        Some(401 | 403 | 407) => Reason::Auth,
        Some(402) => Reason::Quota,
        Some(404 | 405) => Reason::NotFound,
        Some(408 | 504) => Reason::Timeout,
        Some(413) => Reason::ContextOverflow,
        Some(409 | 500..=599) => Reason::Unavailable,
        Some(300..=499) => Reason::InvalidRequest,
        _ => LABELS.iter().find(|(label, _)| labels.contains(label)).map_or(Reason::Unavailable, |(_, reason)| *reason),
    };
    let window = || error["n_ctx"].as_u64().or_else(|| window_in(&text));
    Failure {
        status,
        window: if reason == Reason::ContextOverflow { window() } else { None },
        hint: HINTS.iter().find(|(words, _)| has(&text, words)).map(|(_, hint)| hint.to_string()),
        ..Failure::new(reason, message)
    }
}

fn window_in(text: &str) -> Option<u64> {
    let leads = ["maximum context length is ", "tokens > ", "context size (", "tokens allowed ("];
    let rest = leads.iter().find_map(|lead| text.split_once(lead))?.1;
    rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?.replace(',', "").parse().ok()
}
