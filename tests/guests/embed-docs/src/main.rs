//! `embed-docs WIT_FOLDER COMPONENT` appends the `package-docs` section, which the Rust linker leaves out.

use std::io::Write;

use wasm_encoder::{CustomSection, Section};
use wit_parser::{PackageMetadata, Resolve};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [wit, component] = &arguments[..] else { return Err("usage: embed-docs WIT_FOLDER COMPONENT".into()) };
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_dir(wit)?;
    let data = PackageMetadata::extract(&resolve, package).encode()?;
    let mut section = Vec::new();
    CustomSection { name: PackageMetadata::SECTION_NAME.into(), data: data.into() }.append_to(&mut section);
    Ok(std::fs::File::options().append(true).open(component)?.write_all(&section)?)
}
