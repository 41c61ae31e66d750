//! Lists the templates and the SDKs for `src/files.rs` to embed.
//!
//! `embedded` holds links into the repository, so that it has each file once and `cargo package` still takes them along.
//! Cargo leaves out a folder that has a `Cargo.toml`, so the Rust SDK is linked piece by piece.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Folders that are left out, like those whose name starts with a dot.
const LEFT_OUT: &[&str] = &["__pycache__", "node_modules", "target"];

fn main() -> io::Result<()> {
    let folder = |name| env::var_os(name).map(PathBuf::from).ok_or_else(|| io::Error::other("run this with cargo"));
    let mut entries = vec![];
    for path in ["embedded", "templates"] {
        println!("cargo::rerun-if-changed={path}");
        list(&folder("CARGO_MANIFEST_DIR")?, path, &mut entries)?;
    }
    entries.sort();
    fs::write(folder("OUT_DIR")?.join("embedded.rs"), format!("&[\n{}]", entries.concat()))
}

fn list(root: &Path, path: &str, entries: &mut Vec<String>) -> io::Result<()> {
    if root.join(path).is_file() {
        // A final `.in` hides a file from the programs that would take it for the real thing.
        let name = path.strip_suffix(".in").unwrap_or(path).trim_start_matches("embedded/");
        entries.push(format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),\n"));
        return Ok(());
    }
    for entry in fs::read_dir(root.join(path))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !(entry.path().is_dir() && (name.starts_with('.') || LEFT_OUT.contains(&name.as_str()))) {
            list(root, &format!("{path}/{name}"), entries)?;
        }
    }
    Ok(())
}
