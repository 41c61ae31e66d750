//! Wraps a preview 1 module in a component, so that it meets the same WASI as every other tool.

use std::borrow::Cow;

use toolcell_core::text::clip;
use toolcell_core::{Error, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as COMMAND,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR,
};
use wasmtime::wasmparser::{self, Parser, Payload};
use wit_component::ComponentEncoder;

use super::invalid;
use super::rewrite::rewrite;

#[derive(Default)]
struct Survey<'a> {
    has_start: bool,
    /// It was built against a WIT world, which then says what its imports and exports are.
    has_world: bool,
    /// They are all functions, or the module is refused.
    imports: u32,
    /// The first import from anywhere but preview 1.
    foreign: Option<(&'a str, &'a str)>,
}

pub fn to_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !Parser::is_core_wasm(wasm) {
        return Ok(wasm.into());
    }
    let survey = survey(wasm).map_err(invalid)?;
    let adapter = match survey {
        Survey { has_world: false, foreign: Some((module, name)), .. } => {
            let import = format!("`{}` from `{}`", clip(name, 200), clip(module, 200));
            return Err(Error::config(format!("the module needs what toolcell does not offer: {import}"))
                .hint(format!("a core module may import only `{PREVIEW1}`; build it for `wasm32-wasip1`")));
        }
        Survey { has_start: true, .. } => COMMAND,
        Survey { has_world: true, .. } => REACTOR,
        _ => {
            return Err(Error::config("the module is not a WASI command: it does not export `_start`")
                .hint("build a program with a `main` for `wasm32-wasip1`, or a component; see docs/commands.md"));
        }
    };
    let wasm: Cow<[u8]> = match survey.imports {
        0 => wasm.into(),
        imports => rewrite(wasm, imports).map_err(invalid)?.into(),
    };
    let encoder = ComponentEncoder::default().module(&wasm).and_then(|encoder| encoder.adapter(PREVIEW1, adapter));
    encoder.and_then(|mut encoder| encoder.encode()).map(Into::into).map_err(invalid)
}

fn survey(wasm: &[u8]) -> wasmparser::Result<Survey<'_>> {
    let mut survey = Survey::default();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::ImportSection(imports) => {
                survey.imports = imports.clone().into_imports().map_while(Result::ok).count() as u32;
                let mut imports = imports.into_imports().flatten();
                survey.foreign =
                    imports.find(|import| import.module != PREVIEW1).map(|found| (found.module, found.name));
            }
            Payload::ExportSection(exports) => {
                survey.has_start = exports.into_iter().flatten().any(|export| export.name == "_start");
            }
            Payload::CustomSection(section) => survey.has_world |= section.name().starts_with("component-type"),
            _ => {}
        }
    }
    Ok(survey)
}
