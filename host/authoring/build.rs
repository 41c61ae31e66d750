//! Lists the templates and the SDKs for `src/files.rs` to embed, so that the repository holds each of them once.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EMBEDDED: &[&str] = &["guest-sdk", "host/authoring/templates", "tools/Cargo.lock", "tools/Cargo.toml", "wit"];
/// Folders that are left out, like those whose name starts with a dot.
const LEFT_OUT: &[&str] = &["__pycache__", "node_modules", "target"];

fn main() -> io::Result<()> {
    let folder = |name| env::var_os(name).map(PathBuf::from).ok_or_else(|| io::Error::other("run this with cargo"));
    let root = folder("CARGO_MANIFEST_DIR")?.join("../..");
    let mut entries = vec![];
    for path in EMBEDDED {
        println!("cargo::rerun-if-changed=../../{path}");
        list(&root, path, &mut entries)?;
    }
    entries.sort();
    fs::write(folder("OUT_DIR")?.join("embedded.rs"), format!("&[\n{}]", entries.concat()))
}

fn list(root: &Path, path: &str, entries: &mut Vec<String>) -> io::Result<()> {
    if root.join(path).is_file() {
        let full = format!("/../../{path}");
        entries.push(format!("({path:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {full:?}))),\n"));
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
