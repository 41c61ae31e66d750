//! Turns wasm into machine code. A hostile file can make that take any amount of time or memory.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};

use crate::engine::{self, Layout};

const MAX_CPU_SECONDS: u64 = 600;
const MAX_MEMORY: u64 = 6 << 30;

/// Where components are compiled.
#[derive(Clone, Debug)]
pub enum Compiler {
    /// In this process, with no cap but the component's size.
    InProcess,
    /// In a capped child process: `program`, given `argument` and one more, calls [`compile_for_parent`].
    Child { program: PathBuf, argument: &'static str },
}

impl Compiler {
    pub(crate) fn compile(&self, wasm: &[u8], layout: Layout) -> Result<Vec<u8>> {
        let Self::Child { program, argument } = self else {
            return compile(wasm, layout).map_err(|cause| invalid(&cause));
        };
        let failed =
            |cause| Error::new(Code::Storage, format!("cannot run the compiler {}: {cause}", program.display()));
        let mut command = Command::new(program);
        command.args([argument, format!("{layout:?}").as_str()]).env_clear();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
        // The child reads all of its input before it writes. If it dies first, its status says so.
        let _ = child.stdin.take().map(|mut input| input.write_all(wasm));
        let output = child.wait_with_output().map_err(failed)?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(1) => Err(invalid(&String::from_utf8_lossy(&output.stderr))),
            _ => {
                let (minutes, gibibytes) = (MAX_CPU_SECONDS / 60, MAX_MEMORY >> 30);
                let hint =
                    format!("compiling may take {minutes} minutes of CPU and {gibibytes} GiB; tell the tool's author");
                Err(Error::new(Code::Limit, format!("the compiler was stopped ({})", output.status)).hint(hint))
            }
        }
    }
}

fn compile(wasm: &[u8], layout: Layout) -> Result<Vec<u8>, String> {
    let engine = wasmtime::Engine::new(&engine::config(layout));
    engine.and_then(|engine| engine.precompile_component(wasm)).map_err(|error| format!("{error:#}"))
}

fn invalid(cause: &str) -> Error {
    Error::config(format!("the component is not valid: {}", clip(cause.trim(), 500))).hint("build or download it again")
}

/// The whole job of a [`Compiler::Child`]: wasm on stdin, code on stdout. Print an error to stderr and exit with 1.
pub fn compile_for_parent(layout: &str) -> Result<(), String> {
    for (resource, cap) in [(Resource::Cpu, MAX_CPU_SECONDS), (Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
        let cap = Some(getrlimit(resource).current.map_or(cap, |current| current.min(cap)));
        setrlimit(resource, Rlimit { current: cap, maximum: cap }).map_err(|error| error.to_string())?;
    }
    // Calls that are already running come first.
    let _ = rustix::process::nice(5);
    let mut wasm = vec![];
    std::io::stdin().read_to_end(&mut wasm).map_err(|error| error.to_string())?;
    let code = compile(&wasm, if layout == "Tight" { Layout::Tight } else { Layout::Roomy })?;
    let mut output = std::io::stdout().lock();
    output.write_all(&code).and_then(|()| output.flush()).map_err(|error| error.to_string())
}
