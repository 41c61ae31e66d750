//! A manifest inside the wasm file, so that a command is one file.

use wasm_encoder::{CustomSection, Section};
use wasmparser::{BinaryReader, BinaryReaderError, Parser};

use crate::{Error, Result};

/// The custom section that holds the manifest's TOML.
const NAME: &str = "toolcell:command/v1";
const HEADER: usize = 8;

/// The manifest that `wasm` carries, if any.
pub fn embedded(wasm: &[u8]) -> Result<Option<&str>> {
    let mut found = None;
    each_section(wasm, |_, manifest| found = manifest.or(found))?;
    found.map(str::from_utf8).transpose().map_err(|_| damaged("its manifest is not UTF-8"))
}

/// `wasm` with `manifest` in place of any that it had.
pub fn embed(wasm: &[u8], manifest: &str) -> Result<Vec<u8>> {
    let mut result = wasm.get(..HEADER).unwrap_or_default().to_vec();
    each_section(wasm, |whole, manifest| result.extend(if manifest.is_none() { whole } else { &[] }))?;
    CustomSection { name: NAME.into(), data: manifest.as_bytes().into() }.append_to(&mut result);
    Ok(result)
}

/// Gives each outermost section, and its contents if it is a manifest. Nothing else in the file is
/// decoded, so a hostile one costs a single pass and no memory.
fn each_section<'a>(wasm: &'a [u8], mut visit: impl FnMut(&'a [u8], Option<&'a [u8]>)) -> Result<()> {
    if !Parser::is_core_wasm(wasm) && !Parser::is_component(wasm) {
        return Err(damaged("it is not WebAssembly"));
    }
    let mut reader = BinaryReader::new(wasm, 0);
    let mut walk = || {
        reader.read_bytes(HEADER)?;
        while !reader.eof() {
            let (start, id, mut body) = (reader.current_position(), reader.read_u8()?, reader.read_reader()?);
            let is_manifest = id == 0 && body.read_unlimited_string()? == NAME;
            let manifest = is_manifest.then(|| body.read_bytes(body.bytes_remaining())).transpose()?;
            visit(&wasm[start..reader.current_position()], manifest);
        }
        Ok::<_, BinaryReaderError>(())
    };
    walk().map_err(|error| damaged(error.message()))
}

fn damaged(cause: &str) -> Error {
    Error::config(format!("the file is not a valid module or component: {cause}")).hint("build or download it again")
}
