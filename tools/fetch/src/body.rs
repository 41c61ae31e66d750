//! A response's body as text.

use encoding_rs::{Encoding, UTF_8};
use toolcell_sdk::http::Response;
use toolcell_sdk::{Failure, Result};

use crate::markdown;

/// A page's tree takes many times its size, and the default cell has 256 MiB.
const MAX_BYTES: usize = 5 << 20;
/// How far into a document its own declaration of a charset is looked for.
const HEAD: usize = 4096;

pub struct Body {
    pub text: String,
    /// What the reader should know about the text, or nothing.
    pub note: String,
}

impl Body {
    pub fn read(response: &mut Response, as_markdown: bool) -> Result<Self> {
        let content_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        let mut bytes = response.read_up_to(HEAD)?;
        let head = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        let head = head.trim_start_matches('\u{feff}').trim_start();
        let is_html = match media_type {
            "" => head.starts_with("<!doctype html") || head.starts_with("<html"),
            named => matches!(named, "text/html" | "application/xhtml+xml"),
        };
        let encoding = declared(&content_type, "charset").or_else(|| own_charset(head, is_html)).unwrap_or(UTF_8);
        if encoding.decode(&bytes).0.contains('\0') || head.starts_with("%pdf-") {
            let kind = if media_type.is_empty() { "binary data" } else { media_type };
            return Err(Failure::new(format!("`{}` is not text ({kind})", response.url())).kind("not_text"));
        }
        bytes.extend(response.read_up_to(MAX_BYTES + 1 - bytes.len())?);
        let mut text = encoding.decode(&bytes[..bytes.len().min(MAX_BYTES)]).0.into_owned();
        if is_html && as_markdown {
            text = markdown::convert(&text, response.url())?;
        }
        let note = if bytes.len() > MAX_BYTES {
            format!("[only the first {} MiB of the response were read]", MAX_BYTES >> 20)
        } else if !text.is_empty() {
            String::new()
        } else if is_html && as_markdown {
            "[the page has no text, or needs JavaScript to show it; raw=true gives its HTML]".into()
        } else {
            "[the body is empty]".into()
        };
        Ok(Self { text, note })
    }
}

/// From a `<meta>` tag or an XML declaration.
fn own_charset(head: &str, is_html: bool) -> Option<&'static Encoding> {
    let mut tags = head.split('<').filter_map(|rest| Some(rest.split_once('>')?.0));
    let found = tags.find_map(|tag| match tag {
        _ if is_html && tag.starts_with("meta") => declared(tag, "charset"),
        _ if head.starts_with("<?xml") && tag.starts_with("?xml") => declared(tag, "encoding"),
        _ => None,
    });
    // A document whose declaration could be read as ASCII is not UTF-16, whatever it says.
    found.map(Encoding::output_encoding)
}

/// The encoding after `key=`.
fn declared(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}
