//! The bundled `fetch` tools.

mod body;
mod markdown;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Write;

use toolcell_sdk::serde_json::{self, Value};
use toolcell_sdk::{Failure, Result, Secret, http, tool};

use crate::body::Body;

toolcell_sdk::component! {
    tools: [get, request],
    http: ["*"],
    secrets: [Secret::new("*", "*").optional()],
}

/// Characters in one answer: about 10,000 tokens.
const PAGE: usize = 40_000;
/// Characters quoted from a response that reports an error.
const QUOTED: usize = 2000;
/// The response headers that tell a model something. So do those about rate limits.
const MAIN_HEADERS: [&str; 8] =
    ["allow", "content-type", "etag", "last-modified", "link", "location", "retry-after", "www-authenticate"];

/// Get a URL. A web page comes as Markdown, other text as it is. A long one comes in pages, and a
/// last line in [brackets] says how to get the next.
#[tool(effect = "read")]
fn get(
    url: &str,
    /// Characters to skip.
    #[default(0)]
    offset: usize,
    /// Return a web page's HTML.
    #[default(false)]
    raw: bool,
) -> Result<String> {
    let mut response = http::get(url).send()?;
    let body = Body::read(&mut response, !raw);
    if !(200..300).contains(&response.status()) {
        return Err(response.failure(body.as_ref().map_or("", |body| split(&body.text, QUOTED).0)));
    }
    let Body { text, note } = body?;
    let total = text.chars().count();
    if offset > 0 && offset >= total {
        let message = format!("the text has {total} characters, so offset={offset} is past its end");
        return Err(Failure::new(message).kind("out_of_range"));
    }
    let (page, rest) = split(split(&text, offset).1, PAGE);
    if rest.is_empty() {
        return Ok(with_note(page, &note));
    }
    // End at a line break if one is near.
    let page = page.rfind('\n').filter(|&at| at > page.len() / 2).map_or(page, |at| &page[..=at]);
    let next = offset + page.chars().count();
    Ok(with_note(page, &format!("[characters {offset}-{next} of {total}; for more, call again with offset={next}]")))
}

/// Send an HTTP request to an API. Returns the status, the main headers and the body, whatever the status is.
#[tool]
fn request(
    /// Such as `POST`.
    method: &str,
    url: &str,
    headers: Option<BTreeMap<String, String>>,
    /// Sent as it is. The content type is JSON if it looks like JSON, unless `headers` gives one.
    body: Option<&str>,
) -> Result<String> {
    let mut request = http::request(method, url);
    if let Some(body) = body.filter(|body| !body.is_empty()) {
        let is_json = serde_json::from_str(body).is_ok_and(|json: Value| json.is_object() || json.is_array());
        request =
            request.header("content-type", if is_json { "application/json" } else { "text/plain; charset=utf-8" });
        request = request.body(body);
    }
    for (name, value) in headers.iter().flatten() {
        request = request.header(name, value);
    }
    let mut response = request.send()?;
    let mut head = format!("HTTP {}\n", response.status());
    for (name, value) in response.headers() {
        if MAIN_HEADERS.contains(&name.as_str()) || name.contains("ratelimit") {
            writeln!(head, "{name}: {value}")?;
        }
    }
    // The request has had its effect by now, so its status must reach the model even if the body does not.
    let Body { text, note } = Body::read(&mut response, false)
        .unwrap_or_else(|failure| Body { text: String::new(), note: format!("[the body is not shown: {failure}]") });
    let (page, rest) = split(&text, PAGE);
    let note = match rest.is_empty() {
        true => note,
        false => format!("[cut after {PAGE} characters; ask the API for less, or page through a GET with `get`]"),
    };
    Ok(format!("{}\n{}", split(&head, QUOTED).0, with_note(page, &note)))
}

/// Splits after that many characters.
fn split(text: &str, characters: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at))
}

fn with_note(text: &str, note: &str) -> String {
    let gap = if note.is_empty() || text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{gap}{note}")
}
