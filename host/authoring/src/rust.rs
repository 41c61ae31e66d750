//! Rust: cargo builds a component by itself. A program with a `tool.toml` is a WASI command.

use std::env;
use std::path::{Path, PathBuf};

use toml::{Table, Value};
use toolcell_core::{Code, Error, Result};

use crate::command::{self, Manifest};
use crate::{Files, Job, Language, Program};

const TARGET: &str = "wasm32-wasip2";
const INSTALL: &str = "install Rust with `curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -t wasm32-wasip2`";
const CARGO: Program = Program { name: "cargo", install: INSTALL };
const RUSTC: Program = Program { name: "rustc", install: INSTALL };

pub struct Rust;

impl Language for Rust {
    fn names(&self) -> &'static [&'static str] {
        &["rust", "rs"]
    }

    fn detect(&self, folder: &Path) -> bool {
        folder.join("Cargo.toml").is_file()
    }

    fn vendor(&self, files: &mut Files, name: &str) -> Result<()> {
        files.copy("guest-sdk/rust", "vendor/toolcell/sdk");
        files.copy("wit", "vendor/toolcell/sdk/wit");
        let workspace = parse(Files::embedded("tools/Cargo.toml")?)?;
        for path in ["vendor/toolcell/sdk/Cargo.toml", "vendor/toolcell/sdk/macros/Cargo.toml"] {
            let mut manifest = parse(&files.take(path).unwrap_or_default())?;
            detach(&mut manifest, &workspace["workspace"]);
            files.add(path, manifest.to_string());
        }
        // These are the versions that the SDK is tested with. Cargo drops those that it does not need.
        files.add("Cargo.lock", Files::embedded("tools/Cargo.lock")?);
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            let manifest = files.take("Cargo.toml").unwrap_or_default();
            files.add("Cargo.toml", manifest.replacen("name = \"", "name = \"_", 2));
        }
        Ok(())
    }

    fn build(&self, job: &Job) -> Result<PathBuf> {
        let manifest = job.folder.join(command::FILE).exists().then(|| Manifest::read(job)).transpose()?;
        let home = rustup_home().map(|home| ("RUSTUP_HOME", home));
        let mut rustc = job.command(env::var_os("RUSTC").unwrap_or_else(|| RUSTC.name.into()));
        rustc.envs(home.clone()).args(["--print", "target-libdir", "--target", TARGET]);
        let library = job.capture(RUSTC, &mut rustc)?;
        if !Path::new(library.trim_end()).is_dir() {
            let error = Error::config(format!("Rust's `{TARGET}` target is not installed"));
            return Err(error.hint(format!("install it with `rustup target add {TARGET}`")));
        }
        // Cargo says where its output is, whichever setting has moved it.
        let arguments = ["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"];
        let messages = job.capture(CARGO, job.command(CARGO.name).envs(home).args(arguments))?;
        let built = component(&messages, &job.folder.join("Cargo.toml")).ok_or_else(|| {
            Error::new(Code::Build, "cargo built no component for this folder's own package")
                .hint("build in the tool's folder, with `crate-type = [\"cdylib\"]` under `[lib]` in its Cargo.toml")
        })?;
        manifest.map_or(Ok(built.clone()), |manifest| manifest.embed_in(job, &built))
    }
}

/// Under another `HOME`, as in many containers, rustup's `cargo` is on the PATH but finds no toolchain. Those that
/// were installed with it lie beside its folder.
fn rustup_home() -> Option<PathBuf> {
    let installed = |home: &Path| Some(home.join(".rustup")).filter(|rustup| rustup.join("toolchains").is_dir());
    if env::var_os("RUSTUP_HOME").is_some() || env::home_dir().is_some_and(|home| installed(&home).is_some()) {
        return None;
    }
    let programs = env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join(CARGO.name).is_file())?;
    installed(programs.ancestors().nth(2).filter(|_| programs.ends_with(".cargo/bin"))?)
}

/// The .wasm file of the package at `manifest`. Its library is built before any program of its own.
fn component(messages: &str, manifest: &Path) -> Option<PathBuf> {
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    messages.filter(|message| message["manifest_path"].as_str().map(Path::new) == Some(manifest)).find_map(|message| {
        let mut files = message["filenames"].as_array()?.iter().filter_map(serde_json::Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    })
}

fn parse(text: &str) -> Result<Table> {
    text.parse().map_err(|cause| Error::config(format!("the embedded SDK is damaged: {cause}")))
}

/// Writes out all that a manifest inherits from `workspace`, so that it stands alone.
fn detach(table: &mut Table, workspace: &Value) {
    table.remove("workspace");
    for (key, value) in table.iter_mut() {
        let Value::Table(own) = value else { continue };
        let inherits = own.get("workspace") == Some(&Value::Boolean(true));
        detach(own, workspace);
        match ["package", "dependencies"].iter().find_map(|kind| workspace.get(kind)?.get(key)).filter(|_| inherits) {
            Some(Value::Table(shared)) => own.extend(shared.clone()),
            Some(shared) if own.is_empty() => *value = shared.clone(),
            Some(version) => drop(own.insert("version".into(), version.clone())),
            None => {}
        }
    }
}
