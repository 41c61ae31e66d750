//! The ways in which a request asks a server to take it as having another method.

use percent_encoding::percent_decode;
use serde::Deserialize;

use super::request::{Asked, fields, is_named};

/// Of headers, query parameters and form fields alike, folded.
const NAMES: [&str; 6] =
    ["-method", "-httpmethod", "$httpmethod", "x-http-method-override", "x-http-method", "x-method-override"];

/// The methods asked for, in capitals, as servers read them.
pub(super) fn find(asked: &Asked) -> impl Iterator<Item = String> {
    let types = asked.header("content-type").collect::<String>().to_ascii_lowercase();
    let body_if = |applies: bool| if applies { &asked.body[..] } else { b"" };
    // Rack reads a body of no type as a form.
    let form = body_if(types.is_empty() || types.contains("urlencoded"));
    let headers = asked.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    headers
        .chain(fields(asked.url.query().unwrap_or_default().as_bytes()))
        .chain(fields(form))
        .filter_map(|(name, value)| is_override(name).then_some(value))
        .chain(in_parts(body_if(types.contains("multipart"))))
        .map(|value| percent_decode(value).decode_utf8_lossy().into_owned())
        .chain(in_json(body_if(types.contains("json"))))
        .map(|method| method.trim().to_ascii_uppercase())
}

fn is_override(name: &[u8]) -> bool {
    NAMES.iter().any(|known| is_named(name, known))
}

fn in_parts(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    const HEADER: &[u8] = b"content-disposition";
    let mut lines = body.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let opens_override = |line: &&[u8]| {
        line.get(..HEADER.len()).is_some_and(|start| start.eq_ignore_ascii_case(HEADER))
            && fields(line).any(|(key, name)| is_named(key.trim_ascii(), "name") && is_override(name.trim_ascii()))
    };
    std::iter::from_fn(move || {
        lines.find(opens_override)?;
        lines.find(|line| line.is_empty())?;
        lines.next()
    })
}

fn in_json(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        _method: Option<String>,
    }
    match body.trim_ascii_start().starts_with(b"{").then(|| serde_json::from_slice::<Object>(body))? {
        Ok(object) => object._method,
        // It is there twice, or is not a string. Only a rule for any method allows that.
        Err(cause) if cause.is_data() => Some("*".into()),
        Err(_) => None,
    }
}
