//! C: clang builds a preview 1 command, or with a `wit` folder a module for that world.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use toolcell_core::{Error, Result};

use crate::command::Manifest;
use crate::{Files, Job, Language, Program, file_error};

const CLANG: Program = Program {
    name: "clang",
    install: "install it with `apt install clang lld wasi-libc libclang-rt-dev-wasm32`, or unpack \
        https://github.com/WebAssembly/wasi-sdk and set `WASI_SDK_PATH` to its folder",
};
const BINDGEN: Program = Program { name: "wit-bindgen", install: "install it with `cargo install wit-bindgen-cli`" };

/// Names stay, for traces. The stack comes first, so that overflowing it traps and corrupts nothing.
const FLAGS: &[&str] = &["-O2", "-Wall", "-Wl,--strip-debug,--stack-first,-z,stack-size=1048576"];
/// More flags, one a line. clangd reads the same file.
const OWN_FLAGS: &str = "compile_flags.txt";

pub struct C;

impl Language for C {
    fn names(&self) -> &'static [&'static str] {
        &["c"]
    }

    fn detect(&self, folder: &Path) -> bool {
        !sources(folder).is_empty()
    }

    fn vendor(&self, _: &mut Files, _: &str) -> Result<()> {
        Ok(())
    }

    fn build(&self, job: &Job) -> Result<PathBuf> {
        let has_world = job.folder.join("wit").is_dir();
        let manifest = (!has_world).then(|| Manifest::read(job)).transpose()?;
        let (scratch, mut clang) = (job.scratch()?, clang(job)?);
        clang.args(FLAGS).args(sources(job.folder));
        if has_world {
            let bindings = scratch.join("bindings");
            // Those of a world that has been renamed must not be linked too.
            let _ = fs::remove_dir_all(&bindings);
            job.run(BINDGEN, job.command(BINDGEN.name).args(["c", "wit", "--out-dir"]).arg(&bindings))?;
            clang.args(["-mexec-model=reactor", "-I"]).arg(&bindings).args(files_in(&bindings, &[".c", ".o"]));
        }
        let own_flags = match toolcell_core::file::read_text(&job.folder.join(OWN_FLAGS)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(file_error("read", OWN_FLAGS.as_ref(), cause));
            }
            text => text.unwrap_or_default(),
        };
        clang.args(own_flags.lines().map(str::trim).filter(|flag| !flag.is_empty()));
        let module = scratch.join("module.wasm");
        job.step("building with clang");
        job.run(CLANG, clang.arg("-o").arg(&module))?;
        manifest.map_or(Ok(module.clone()), |manifest| manifest.embed_in(job, &module))
    }
}

/// A clang that can link for WASI, by whichever name its C library has for the target.
fn clang(job: &Job) -> Result<Command> {
    let sdk = std::env::var_os("WASI_SDK_PATH").filter(|folder| !folder.is_empty());
    let program = sdk.map_or_else(|| CLANG.name.into(), |folder| Path::new(&folder).join("bin/clang"));
    let for_target = |target: &str| {
        let mut command = job.command(&program);
        command.arg(format!("--target={target}"));
        command
    };
    let output = job.scratch()?.join("empty.wasm");
    let links = |target: &&str| {
        let mut trial = for_target(target);
        trial.args(["-mexec-model=reactor", "-x", "c", "-", "-o"]).arg(&output).stderr(Stdio::null());
        trial.status().is_ok_and(|status| status.success())
    };
    let target = ["wasm32-wasip1", "wasm32-wasi"].into_iter().find(links);
    let missing = || Error::config("`clang` is not installed, or lacks the linker or the C library for WASI");
    target.map(for_target).ok_or_else(|| missing().hint(CLANG.install))
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let all = [folder, &folder.join("src")].map(|folder| files_in(folder, &[".c"])).concat();
    all.into_iter().filter(|path| !path.to_string_lossy().ends_with("_test.c")).collect()
}

/// Sorted, so that the same sources give the same bytes.
fn files_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let is_wanted = |name: &str| !name.starts_with('.') && endings.iter().any(|ending| name.ends_with(ending));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
