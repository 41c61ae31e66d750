//! WASI commands: arguments in, and the result on stdout.

use std::sync::Arc;

use bytes::Bytes;
use toolcell_core::command::{CommandManifest, Launch, MINIMAL, Recipe};
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Output, Result};
use wasmtime::Store;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};
use wasmtime::error::Context;
use wasmtime_wasi::I32Exit;

use crate::cell::Cell;
use crate::sdk::{self, guest};
use crate::{Source, wasi};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;
/// Of stdout, in the message of a failure that wrote nothing to stderr.
const MAX_QUOTED: usize = 2000;

/// What a command reads.
#[derive(Clone)]
pub struct Input {
    pub argv: Arc<[String]>,
    pub stdin: Bytes,
}

impl From<Launch> for Input {
    fn from(Launch { argv, stdin }: Launch) -> Self {
        Self { argv: argv.into(), stdin: stdin.into() }
    }
}

pub struct Ended {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

/// Where a component has the `run` of `wasi:cli/run`, in any 0.2 release.
pub fn entry(component: &Component) -> Option<ComponentExportIndex> {
    let interface = component.get_export_index(None, "wasi:cli/run@0.2.0")?;
    component.get_export_index(Some(&interface), "run")
}

/// The manifest that counts, with the digest of the command and that manifest. A file beside the
/// command comes before the one `embedded` in it, which `file_digest` covers already.
pub fn manifest(
    source: &Source,
    file_digest: Digest,
    embedded: Option<&str>,
) -> Result<Option<(CommandManifest, Digest)>> {
    Ok(match (source.manifest_beside()?, embedded) {
        (Some((name, text)), _) => {
            Some((CommandManifest::parse(&text, &name)?, Digest::of_parts(&[&file_digest.0, text.as_bytes()])))
        }
        (None, Some(text)) => Some((CommandManifest::parse(text, "the embedded manifest")?, file_digest)),
        (None, None) => None,
    })
}

pub fn no_manifest(source: &Source) -> Error {
    let name = source.name();
    let beside = std::path::Path::new(&name).with_extension("toml");
    Error::config(format!("`{name}` is a WASI command with no manifest")).hint(format!(
        "save this beside it as `{}`; docs/commands.md shows how to pass arguments and ask for files\n{MINIMAL}",
        beside.display()
    ))
}

pub async fn run(
    store: &mut Store<Cell>,
    command: &InstancePre<Cell>,
    entry: ComponentExportIndex,
    input: &Input,
) -> wasmtime::Result<Ended> {
    let cell = store.data_mut();
    cell.voice.keep_stdout();
    cell.wasi = wasi::command_context(&cell.env, &cell.voice, input);
    let instance = command.instantiate_async(&mut *store).await?;
    let main = instance.get_func(&mut *store, entry).context("`run` is not a function")?;
    let status = match main.typed::<(), (Result<(), ()>,)>(&*store)?.call_async(&mut *store, ()).await {
        Ok((result,)) => i32::from(result.is_err()),
        Err(error) => error.downcast_ref::<I32Exit>().map(|exit| exit.0).ok_or(error)?,
    };
    let voice = &store.data().voice;
    Ok(Ended { status, stdout: voice.take_stdout(), stderr: voice.stderr_excerpt() })
}

pub fn output(Ended { status, stdout, stderr }: Ended, recipe: &Recipe, is_json: bool, cap: u64) -> Result<Output> {
    if !recipe.success.iter().any(|success| i32::from(*success) == status) {
        let stdout = String::from_utf8_lossy(&stdout);
        let said = if stderr.trim().is_empty() { clip(stdout.trim(), MAX_QUOTED) } else { stderr.trim().into() };
        let message =
            format!("the command exited with status {status}{}{said}", if said.is_empty() { "" } else { ": " });
        let kind = Some(format!("exit_{status}").into());
        return Err(Error { kind, retryable: status == TRY_AGAIN, ..Error::new(Code::ToolError, message) });
    }
    let binary = |mime_type: &str, data| guest::Part::Binary(guest::Binary { mime_type: mime_type.into(), data });
    let part = match &recipe.mime_type {
        Some(mime_type) => binary(mime_type, stdout),
        None => match String::from_utf8(stdout) {
            Ok(text) if is_json => guest::Part::Json(text.trim().into()),
            Ok(text) => guest::Part::Text(text),
            Err(not_text) => binary("application/octet-stream", not_text.into_bytes()),
        },
    };
    sdk::output(Ok(vec![part]), cap)
}
