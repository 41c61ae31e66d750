//! `toolcell embed`

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use toolcell_core::command::{CommandManifest, section};
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::{Home, Kind, Source};

use super::read_input;
use crate::Exit;
use crate::context::{Context, compiler};

#[derive(clap::Args)]
pub struct Args {
    /// The command's .wasm file
    file: PathBuf,
    /// Its manifest [default: the .toml file beside it]
    manifest: Option<String>,
    /// Write the result here [default: over the command]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(context: &Context, Args { file, manifest, output }: Args) -> Result<Exit> {
    let manifest = manifest.unwrap_or_else(|| file.with_extension("toml").to_string_lossy().into());
    let text = read_input(&manifest)?;
    CommandManifest::parse(&text, &manifest)?;
    let wasm = section::embed(&Source::File(file.clone()).read()?, &text)?;

    let output = output.unwrap_or_else(|| file.clone());
    if output.extension().is_none_or(|extension| extension != "wasm") && output != file {
        return Err(Error::config(format!("{} is not a .wasm file", output.display())).hint("check `--output`"));
    }
    let failed = |cause| Error::storage(format_args!("write {}", output.display()), cause).hint("check the path");
    fs::create_dir_all(output.parent().unwrap_or(&output)).map_err(failed)?;
    let folder = tempfile::tempdir_in(output.parent().unwrap_or(&output)).map_err(failed)?;
    let draft = folder.path().join(output.file_name().unwrap_or_default());
    fs::write(&draft, wasm).map_err(failed)?;
    // Nothing is replaced by a file that does not load, and the first call finds it compiled.
    let command = Home::find()?.sandbox(compiler())?.load(Source::File(draft.clone())).await?;
    if command.kind() != Kind::Command {
        let error = Error::config(format!("{} is not a WASI command", file.display()));
        return Err(error.hint("it describes itself, and needs no manifest"));
    }
    fs::rename(draft, &output).map_err(failed)?;
    let name = output.to_string_lossy();
    context.output.success(json!({"file": name, "digest": format!("sha256:{}", command.digest())}), || {
        format!("{} now holds its manifest", one_line(&name))
    })
}
