//! What the adapters share for writing a request: JSON, call ids and content.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use serde::{Serialize, Serializer};
use toolcell_core::{Part, Resource};

use crate::attachment::PDF;
use crate::{Abilities, Extra, ToolResult};

/// Writes JSON straight to bytes, and places the commas.
#[derive(Default)]
pub struct Json(Vec<u8>);

impl Json {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    fn next(&mut self) -> &mut Vec<u8> {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
        &mut self.0
    }

    pub fn value(&mut self, value: impl Serialize) -> &mut Self {
        // A `Vec` takes every write, and our types all have a JSON form.
        let _ = serde_json::to_writer(self.next(), &value);
        self
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        self.value(key).0.push(b':');
        self
    }

    pub fn field(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.key(key).value(value)
    }

    /// A field, if there is a value for it.
    pub fn some(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        if let Some(value) = value {
            self.field(key, value);
        }
        self
    }

    /// A string field, written with no copy of the string.
    pub fn text(&mut self, key: &str, text: impl Display) -> &mut Self {
        let _ = serde_json::Serializer::new(self.key(key).next()).collect_str(&text);
        self
    }

    pub fn fields(&mut self, extra: &Extra) -> &mut Self {
        extra.iter().fold(self, |json, (key, value)| json.field(key, value))
    }

    /// JSON that is already written.
    pub fn raw(&mut self, json: &[u8]) -> &mut Self {
        self.next().extend_from_slice(json);
        self
    }

    pub fn object<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) {
        self.next().push(b'{');
        inside(self);
        self.0.push(b'}');
    }

    pub fn list<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) {
        self.next().push(b'[');
        inside(self);
        self.0.push(b']');
    }
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether `text` is 1 to `max` of the characters that every provider takes in names and ids.
pub fn is_plain(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len()) && text.chars().all(is_plain_char)
}

/// The nearest text that [`is_plain`].
pub fn plain(text: &str, max: usize) -> String {
    let text = if text.is_empty() { "_" } else { text };
    text.chars().take(max).map(|c| if is_plain_char(c) { c } else { '_' }).collect()
}

/// The call ids of one request. Each depends only on the calls before it, so a longer history
/// starts with the same bytes, as prompt caches and signatures need.
pub struct CallIds<'a> {
    fits: fn(&str) -> bool,
    used: HashSet<Cow<'a, str>>,
    /// The wire id of the latest call that had to be renamed, by its own id.
    renamed: HashMap<&'a str, String>,
    made: usize,
}

impl<'a> CallIds<'a> {
    /// `fits` tells which of another provider's ids this one takes.
    pub fn new(fits: fn(&str) -> bool) -> Self {
        Self { fits, used: HashSet::new(), renamed: HashMap::new(), made: 0 }
    }

    /// The id to send for a call. A provider gets its `own` ids back as they were, unless it repeated one.
    pub fn call(&mut self, id: &'a str, own: bool) -> &str {
        if (own || (self.fits)(id)) && self.used.insert(id.into()) {
            self.renamed.remove(id);
            return id;
        }
        loop {
            self.made += 1;
            // Nine letters and digits, which even Mistral takes.
            let fresh = format!("call{:05}", self.made);
            if self.used.insert(fresh.clone().into()) {
                return self.renamed.entry(id).insert_entry(fresh).into_mut();
            }
        }
    }

    /// The id to send for the result of the latest call with this id.
    pub fn result(&self, id: &'a str) -> &str {
        self.renamed.get(id).map_or(id, String::as_str)
    }
}

/// A [`Part`] as models can take it. It displays as its text, or as a note where it has none.
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a str),
    Document { uri: &'a str, text: &'a str },
    Image { mime: &'a str, data: &'a str },
    Pdf { uri: &'a str, data: &'a str },
    Omitted { mime: &'a str },
}

impl<'a> Piece<'a> {
    pub fn of(part: &'a Part) -> Self {
        match part {
            Part::Text { text } => Self::Text(text),
            Part::Image { data, mime_type } => Self::binary("", mime_type, data),
            Part::Audio { mime_type, .. } => Self::Omitted { mime: mime_type },
            Part::Resource { resource: Resource { uri, mime_type, text: None, blob: Some(data) } } => {
                Self::binary(uri, mime_type.as_deref().unwrap_or("application/octet-stream"), data)
            }
            Part::Resource { resource: Resource { uri, text, .. } } => {
                Self::Document { uri, text: text.as_deref().unwrap_or_default() }
            }
        }
    }

    fn binary(uri: &'a str, mime: &'a str, data: &'a str) -> Self {
        match mime {
            "image/png" | "image/jpeg" | "image/gif" | "image/webp" => Self::Image { mime, data },
            "image/jpg" => Self::Image { mime: "image/jpeg", data },
            PDF => Self::Pdf { uri, data },
            _ => Self::Omitted { mime },
        }
    }

    /// The piece, or a note in its place if the model cannot take it.
    pub fn for_model(self, abilities: &Abilities) -> Self {
        match self {
            Self::Image { mime, .. } if !abilities.images => Self::Omitted { mime },
            Self::Pdf { .. } if !abilities.pdf => Self::Omitted { mime: PDF },
            piece => piece,
        }
    }

    pub fn is_media(&self) -> bool {
        matches!(self, Self::Image { .. } | Self::Pdf { .. })
    }

    /// Anthropic refuses a text block with nothing to read in it.
    fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim_start().is_empty())
    }
}

impl Display for Piece<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Document { uri, text } => write!(f, "[{uri}]\n{text}"),
            Self::Image { .. } => f.write_str("[an image, attached below]"),
            Self::Pdf { .. } => f.write_str("[a PDF, attached below]"),
            Self::Omitted { mime } => write!(f, "[`{mime}` content was left out, because this model cannot read it]"),
        }
    }
}

/// The content of a message, for one model. It displays as its pieces, a line each.
#[derive(Clone, Copy)]
pub struct Content<'a> {
    parts: &'a [Part],
    abilities: &'a Abilities,
    /// Says in the text that a call failed, for the APIs that have no flag for it.
    mark_error: bool,
}

impl<'a> Content<'a> {
    pub fn new(parts: &'a [Part], abilities: &'a Abilities) -> Self {
        Self { parts, abilities, mark_error: false }
    }

    pub fn marking_errors(result: &'a ToolResult, abilities: &'a Abilities) -> Self {
        let says_so = |part: &Part| matches!(part, Part::Text { text } if text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")));
        let mark_error = result.is_error && !result.content.first().is_some_and(says_so);
        Self { parts: &result.content, abilities, mark_error }
    }

    /// Never none, since providers refuse empty content.
    pub fn pieces(self) -> impl Iterator<Item = Piece<'a>> {
        let pieces = self.parts.iter().map(|part| Piece::of(part).for_model(self.abilities));
        let pieces = pieces.filter(|piece| !piece.is_blank());
        let empty = pieces.clone().next().is_none().then_some(Piece::Text("(empty)"));
        self.mark_error.then_some(Piece::Text("Error:")).into_iter().chain(pieces).chain(empty)
    }

    pub fn has_media(self) -> bool {
        self.pieces().any(|piece| piece.is_media())
    }
}

impl Display for Content<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces().enumerate().try_for_each(|(n, piece)| write!(f, "{}{piece}", if n == 0 { "" } else { "\n" }))
    }
}

/// A `data:` URL.
pub fn data_url(mime: &str, base64: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "data:{mime};base64,{base64}"))
}

/// The name to give a PDF. OpenAI goes by its extension.
pub fn pdf_name(uri: &str) -> &str {
    uri.rsplit('/').next().filter(|name| name.ends_with(".pdf")).unwrap_or("document.pdf")
}
