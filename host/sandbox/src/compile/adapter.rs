//! Wraps a preview 1 module in a component, so that it meets the same WASI as every other tool.

use std::borrow::Cow;

use toolcell_core::text::clip;
use toolcell_core::{Error, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as COMMAND,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR,
};
use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{ImportSection, Module, RawSection};
use wasmtime::wasmparser::{self, Parser, Payload};
use wit_component::ComponentEncoder;

use super::invalid;

#[derive(Default)]
struct Survey<'a> {
    has_start: bool,
    /// It was built against a WIT world, which then says what its imports and exports are.
    has_world: bool,
    /// The first import from anywhere but preview 1.
    foreign: Option<(&'a str, &'a str)>,
}

pub fn to_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !Parser::is_core_wasm(wasm) {
        return Ok(wasm.into());
    }
    let adapter = match survey(wasm).map_err(invalid)? {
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
    let wasm = keep_exit_status(wasm).map_err(invalid)?;
    let encoder = ComponentEncoder::default().module(&wasm).and_then(|encoder| encoder.adapter(PREVIEW1, adapter));
    encoder.and_then(|mut encoder| encoder.encode()).map(Into::into).map_err(invalid)
}

/// The adapter turns every status but 0 into 1, so `proc_exit` goes around it, to a function of the same type.
fn keep_exit_status(wasm: &[u8]) -> Result<Vec<u8>, reencode::Error> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        if let Payload::ImportSection(imports) = payload {
            let mut section = ImportSection::new();
            for import in imports.into_imports() {
                let import = import?;
                let (from, name) = match (import.module, import.name) {
                    (PREVIEW1, "proc_exit") => ("wasi:cli/exit@0.2.12", "exit-with-code"),
                    other => other,
                };
                section.import(from, name, RoundtripReencoder.entity_type(import.ty)?);
            }
            module.section(&section);
        } else if let Some((id, range)) = payload.as_section() {
            // The size of the code section is as the file claims it, and not yet checked.
            module.section(&RawSection { id, data: wasm.get(range).unwrap_or_default() });
        }
    }
    Ok(module.finish())
}

fn survey(wasm: &[u8]) -> wasmparser::Result<Survey<'_>> {
    let mut survey = Survey::default();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::ImportSection(imports) => {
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
