//! Components that export our own `toolcell:tool` world.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Level, Output, Part, Resource, Result};
use wasmtime::component::{HasSelf, Linker};

pub use self::exports::toolcell::tool::tools as guest;
use self::guest::{Contents, Failure};
use self::toolcell::tool::host;
use crate::cell::Cell;
use crate::traps;

wasmtime::component::bindgen!({
    path: "wit",
    world: "tool",
    imports: { default: trappable },
    exports: { default: async },
});

pub const EXPORT_PREFIX: &str = "toolcell:tool/tools@";
pub const MAX_FAILURE: usize = 16 << 10;
const MAX_PARTS: usize = 1000;

pub fn add_to_linker(linker: &mut Linker<Cell>) -> wasmtime::Result<()> {
    host::add_to_linker::<_, HasSelf<Cell>>(linker, |cell| cell)
}

impl host::Host for Cell {
    fn call_id(&mut self) -> wasmtime::Result<String> {
        Ok(self.context.call_id.clone())
    }

    fn idempotency_key(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self.context.key.clone())
    }

    fn attempt(&mut self) -> wasmtime::Result<u32> {
        Ok(self.context.attempt)
    }

    fn caller(&mut self) -> wasmtime::Result<String> {
        Ok(self.context.caller.clone())
    }

    fn log(&mut self, level: host::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.voice.log(level, &message)
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) -> wasmtime::Result<()> {
        self.voice.progress(done, total, message.as_deref());
        Ok(())
    }
}

pub fn output(answer: Result<Vec<guest::Part>, Failure>, cap: u64) -> Result<Output> {
    let parts = answer.map_err(|Failure { message, kind, retryable }| Error {
        kind: kind.map(|kind| clip(&kind, 64).into()),
        retryable,
        ..Error::new(Code::ToolError, clip(&message, MAX_FAILURE))
    })?;
    if parts.len() > MAX_PARTS {
        return Err(Error::new(Code::Limit, format!("the result has more than {MAX_PARTS} parts")).hint("ask for less"));
    }
    if parts.iter().map(size).sum::<usize>() as u64 > cap {
        return Err(traps::too_much_output(cap));
    }
    let mut output = Output::default();
    for (index, part) in parts.into_iter().enumerate() {
        if let (guest::Part::Json(text), None) = (&part, &output.structured) {
            let value: Value = serde_json::from_str(text).map_err(|error| malformed(&format!("bad JSON: {error}")))?;
            output.structured = Some(if value.is_object() { value } else { json!({ "result": value }) });
        }
        output.content.push(content(index, part)?);
    }
    Ok(output)
}

fn size(part: &guest::Part) -> usize {
    match part {
        guest::Part::Text(text) | guest::Part::Json(text) => text.len(),
        guest::Part::Binary(binary) => binary.data.len(),
        guest::Part::Embedded(resource) => match &resource.contents {
            Contents::Text(text) => resource.uri.len() + text.len(),
            Contents::Bytes(bytes) => resource.uri.len() + bytes.len(),
        },
    }
}

fn content(index: usize, part: guest::Part) -> Result<Part> {
    Ok(match part {
        guest::Part::Text(text) | guest::Part::Json(text) => Part::Text { text },
        guest::Part::Binary(binary) => {
            let (mime_type, data) = (checked_mime_type(binary.mime_type)?, BASE64_STANDARD.encode(binary.data));
            match mime_type.split_once('/') {
                Some(("image", _)) => Part::Image { data, mime_type },
                Some(("audio", _)) => Part::Audio { data, mime_type },
                // MCP has no other way to carry bytes.
                _ => {
                    let uri = format!("toolcell:part/{index}");
                    Part::Resource {
                        resource: Resource { uri, mime_type: Some(mime_type), text: None, blob: Some(data) },
                    }
                }
            }
        }
        guest::Part::Embedded(guest::EmbeddedResource { uri, mime_type, contents }) => {
            let (text, blob) = match contents {
                Contents::Text(text) => (Some(text), None),
                Contents::Bytes(bytes) => (None, Some(BASE64_STANDARD.encode(bytes))),
            };
            let mime_type = mime_type.map(checked_mime_type).transpose()?;
            Part::Resource { resource: Resource { uri, mime_type, text, blob } }
        }
    })
}

fn checked_mime_type(text: String) -> Result<String> {
    if toolcell_core::is_mime_type(&text) { Ok(text) } else { Err(malformed("a bad MIME type")) }
}

pub fn malformed(cause: &str) -> Error {
    Error::new(Code::ToolError, format!("the tool returned {cause}")).hint("tell the tool's author")
}
