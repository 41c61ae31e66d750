//! The three wire protocols. Each has a writer of requests and a reader of replies, and does no I/O.

mod anthropic;
mod chat;
pub mod embeddings;
mod responses;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalogue::Family;
use crate::draft::Draft;
use crate::schema::Constrained;
use crate::sse::{Framer, MAX_EVENT_BYTES};
use crate::wire::{Content, Json};
use crate::{Api, Effort, Failure, Message, ModelInfo, Reason, Stop, ToolChoice, Tools, Turn, Usage};

/// A whole stream, keep-alives included. 128,000 tokens at one event each are about 40 MiB.
pub const MAX_STREAM_BYTES: usize = 128 << 20;

/// The servers whose copy of a protocol differs in what a request may hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Openai,
    Openrouter,
    Databricks,
    Gemini,
    Mistral,
    Other,
}

/// A request, narrowed to what one model takes.
pub struct Plan<'a> {
    pub info: &'a ModelInfo,
    pub dialect: Dialect,
    pub prompt_cache: bool,
    pub system: Option<Cow<'a, str>>,
    pub messages: Cow<'a, [Message]>,
    /// Missing if there are none, or if they are in the prompt.
    pub tools: Option<&'a Tools>,
    /// For the names of calls in the history.
    pub names: &'a Tools,
    pub tool_choice: ToolChoice,
    pub temperature: Option<f64>,
    pub max_output: Option<u64>,
    pub effort: Option<Effort>,
    pub output: Option<&'a Constrained>,
}

impl Plan<'_> {
    /// The body of the request.
    pub fn write(&self) -> Vec<u8> {
        let tools = self.tools.map(|tools| tools.rendered(self.info.api));
        let mut json = Json::with_capacity(1024 + tools.map_or(0, <[u8]>::len) + 256 * self.messages.len());
        json.object(|json| {
            json.field("model", self.info.id()).field("stream", true).some("temperature", self.temperature);
            if let Some(tools) = tools {
                json.key("tools").raw(tools);
            }
            match self.info.api {
                Api::Anthropic => anthropic::write(json, self),
                Api::OpenaiChat => chat::write(json, self),
                Api::OpenaiResponses => responses::write(json, self),
            }
        });
        json.into_bytes()
    }

    /// Whether this model wrote the turn, and so gets its reasoning and extras back.
    fn wrote(&self, turn: &Turn) -> bool {
        turn.origin.as_ref().is_some_and(|origin| origin.api == self.info.api && origin.model == self.info.name)
    }

    fn is(&self, family: Family) -> bool {
        Family::of(self.info.id()).is_some_and(|(found, _)| found == family)
    }

    fn forbids_calls(&self) -> bool {
        self.tools.is_some() && self.tool_choice == ToolChoice::None
    }

    fn content<'p>(&'p self, parts: &'p [toolcell_core::Part]) -> Content<'p> {
        Content::new(parts, &self.info.abilities)
    }
}

/// What is appended to a provider's base URL.
pub fn path(api: Api) -> &'static str {
    match api {
        Api::Anthropic => "messages",
        Api::OpenaiChat => "chat/completions",
        Api::OpenaiResponses => "responses",
    }
}

/// Reads one protocol's replies into a draft.
trait Decoder: Send {
    /// Takes the data of one event, and tells whether it was the last. Unknown kinds are skipped.
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<bool, Failure>;

    /// Takes a whole body, from a server that did not stream.
    fn whole(&mut self, body: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure>;

    /// Whether the reply is whole though the body ended with no last event.
    fn ends_without_last_event(&self, _draft: &Draft<'_, '_>) -> bool {
        false
    }
}

enum Body {
    Undecided,
    Events(Framer),
    Json(Vec<u8>),
}

/// Reads the body of a successful response, in whatever pieces it comes.
pub struct Reader {
    decoder: Box<dyn Decoder>,
    body: Body,
    bytes: usize,
    has_events: bool,
}

impl Reader {
    /// `max_output` is the limit that the request set.
    pub fn new(api: Api, max_output: Option<u64>) -> Self {
        let decoder: Box<dyn Decoder> = match api {
            Api::Anthropic => Box::new(anthropic::Events::default()),
            Api::OpenaiChat => Box::new(chat::Chunks::default()),
            Api::OpenaiResponses => Box::new(responses::Events::new(max_output)),
        };
        Self { decoder, body: Body::Undecided, bytes: 0, has_events: false }
    }

    /// Takes the next bytes, and tells whether the reply has ended.
    pub fn feed(&mut self, mut bytes: &[u8], draft: &mut Draft<'_, '_>) -> Result<bool, Failure> {
        self.bytes += bytes.len();
        if self.bytes > MAX_STREAM_BYTES {
            return Err(Failure::too_large("the stream", MAX_STREAM_BYTES));
        }
        if let Body::Undecided = self.body {
            bytes = bytes.trim_ascii_start();
            self.body = match bytes.first() {
                None => Body::Undecided,
                Some(b'{' | b'[') => Body::Json(Vec::new()),
                Some(_) => Body::Events(Framer::default()),
            };
        }
        match &mut self.body {
            Body::Undecided => {}
            Body::Json(body) if body.len() + bytes.len() > MAX_EVENT_BYTES => {
                return Err(Failure::too_large("the reply", MAX_EVENT_BYTES));
            }
            Body::Json(body) => body.extend_from_slice(bytes),
            Body::Events(framer) => {
                while let Some(data) = framer.next(&mut bytes)? {
                    self.has_events = true;
                    if decode(&mut *self.decoder, &data, draft)? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// Takes the end of a body whose reply has not ended.
    pub fn end(mut self, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let last = match &mut self.body {
            Body::Undecided => None,
            Body::Events(framer) => framer.finish()?,
            Body::Json(body) => {
                let body = String::from_utf8_lossy(body);
                return if body.starts_with('[') {
                    Err(crate::classify::event(&body))
                } else {
                    self.decoder.whole(&body, draft)
                };
            }
        };
        if last.is_none() && !self.has_events {
            return Err(Failure::empty_reply());
        }
        match last.map(|data| decode(&mut *self.decoder, &data, draft)) {
            Some(Ok(true)) => Ok(()),
            // Half an event is a broken connection, and not a broken protocol.
            Some(Err(failure)) if failure.reason != Reason::BadReply => Err(failure),
            None | Some(Ok(false)) if self.decoder.ends_without_last_event(draft) => Ok(()),
            _ => Err(Failure::new(Reason::Connection, "the stream ended before the reply did")),
        }
    }
}

fn decode(decoder: &mut dyn Decoder, data: &[u8], draft: &mut Draft<'_, '_>) -> Result<bool, Failure> {
    match String::from_utf8_lossy(data).trim() {
        list if list.starts_with("[{") => Err(crate::classify::event(list)),
        data => decoder.event(data, draft),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| bad_reply(format!("cannot read the reply: {error}")))
}

/// A field that an event of this kind must have.
fn need<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>, name: &str) -> Result<T, Failure> {
    parse(field.ok_or_else(|| bad_reply(format!("an event of the reply has no `{name}`")))?.get())
}

fn bad_reply(message: impl AsRef<str>) -> Failure {
    Failure::new(Reason::BadReply, message)
}

/// A string that is borrowed from the event where it has no escapes.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

fn text<'a>(field: &'a Option<Str<'_>>) -> &'a str {
    field.as_ref().map_or("", |Str(text)| text)
}

/// A call's arguments: a string with JSON in it or, from some servers, the JSON itself.
fn argument_text(field: Option<&RawValue>) -> Result<Cow<'_, str>, Failure> {
    let raw = field.map_or("", RawValue::get);
    if raw.starts_with('"') { Ok(parse::<Str<'_>>(raw)?.0) } else { Ok(raw.into()) }
}

/// A number of tokens. Anything else is no report.
fn count(value: &Value) -> Option<u64> {
    /// Above any real call, and low enough that sums stay exact in JSON and in SQLite.
    const MAX_TOKENS: f64 = 1e10;
    value.as_f64().filter(|tokens| *tokens >= 0.0).map(|tokens| tokens.min(MAX_TOKENS) as u64)
}

/// Usage as OpenAI reports it, under the names of either API.
fn openai_usage(usage: &Value) -> Option<Usage> {
    let either = |names: [&str; 2]| names.into_iter().find_map(|name| usage.get(name).filter(|found| !found.is_null()));
    let detail = |names, name: &str| count(&either(names)?[name]);
    let input = |name| detail(["prompt_tokens_details", "input_tokens_details"], name);
    let input_tokens = either(["prompt_tokens", "input_tokens"]).and_then(count)?;
    let output_tokens = either(["completion_tokens", "output_tokens"]).and_then(count).unwrap_or(0);
    Some(Usage {
        input_tokens,
        // Gemini and xAI count reasoning in the total alone.
        output_tokens: output_tokens.max(count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input_tokens)),
        cache_read_tokens: (input("cached_tokens"))
            .or_else(|| either(["prompt_cache_hit_tokens", "cache_read_input_tokens"]).and_then(count))
            .unwrap_or(0),
        cache_write_tokens: input("cache_write_tokens").or(count(&usage["cache_creation_input_tokens"])).unwrap_or(0),
        reasoning_tokens: detail(["completion_tokens_details", "output_tokens_details"], "reasoning_tokens")
            .unwrap_or(0),
    })
}

/// Notes an OpenAI usage report, with the cost that OpenRouter adds to it.
fn note_openai_usage(usage: &Value, draft: &mut Draft<'_, '_>) {
    if let Some(tokens) = openai_usage(usage) {
        *draft.usage() = Some(tokens);
        // With the user's own upstream key, `cost` is only OpenRouter's fee.
        draft.cost = usage["cost"].as_f64().filter(|cost| *cost > 0.0 && *cost < 1e6 && usage["is_byok"] != true);
    }
}

/// A refusal stays one, whatever ending follows it.
fn note_stop(draft: &mut Draft<'_, '_>, stop: Stop) {
    if !matches!(draft.stop, Some(Stop::Refusal | Stop::Length)) {
        draft.stop = Some(stop);
    }
}
