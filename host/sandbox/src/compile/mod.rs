//! Turns wasm into machine code. A hostile file can make that take any amount of time or memory.

mod adapter;
mod caps;
mod child;
mod rewrite;

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use toolcell_core::text::clip;
use toolcell_core::{Error, Result};

pub use self::child::compile_for_parent;
use crate::engine::{self, Layout};

/// Where components are compiled.
#[derive(Clone, Debug)]
pub enum Compiler {
    /// In this process, with no cap but the component's size.
    InProcess,
    /// In a capped child process: `program`, given `argument` and one more, calls [`compile_for_parent`].
    Child { program: PathBuf, argument: &'static str, progress: fn(Progress<'_>) },
}

/// News of a compile that takes long enough to notice. It comes once a second, and at the end.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The file's name, which may hold anything.
    pub name: &'a str,
    pub bytes: u64,
    pub elapsed: Duration,
    pub is_first: bool,
    pub is_last: bool,
}

/// A compile uses every core, and gigabytes at worst, so few run at once. Small files queue apart
/// from large ones, and no single file can hold up either queue.
static SMALL: Lane = Lane::new(3);
static LARGE: Lane = Lane::new(2);
const MAX_SMALL: usize = 2 << 20;

impl Compiler {
    /// The running program as the child. If the system cannot say where that is, every compile fails.
    pub fn this_program(argument: &'static str, progress: fn(Progress<'_>)) -> Self {
        // On Linux this name still works after an upgrade has replaced the file.
        let program = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
        Self::Child { program: program.unwrap_or_default(), argument, progress }
    }

    pub(crate) fn compile(&self, name: &str, wasm: &[u8], layout: Layout) -> Result<Vec<u8>> {
        let _turn = if wasm.len() <= MAX_SMALL { SMALL.enter() } else { LARGE.enter() };
        match self {
            Self::InProcess => compile(wasm, layout),
            Self::Child { program, argument, progress } => {
                let bytes = wasm.len() as u64;
                let report =
                    |elapsed, is_first, is_last| progress(Progress { name, bytes, elapsed, is_first, is_last });
                child::run(program, argument, wasm, layout, report)
            }
        }
    }
}

fn compile(wasm: &[u8], layout: Layout) -> Result<Vec<u8>> {
    let component = adapter::to_component(wasm)?;
    let engine = wasmtime::Engine::new(&engine::config(layout));
    engine.and_then(|engine| engine.precompile_component(&component)).map_err(invalid)
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("the component is not valid: {}", clip(format!("{cause:#}").trim(), 500)))
        .hint("build or download it again")
}

struct Lane {
    free: Mutex<usize>,
    freed: Condvar,
}

struct Turn(&'static Lane);

impl Lane {
    const fn new(width: usize) -> Self {
        Self { free: Mutex::new(width), freed: Condvar::new() }
    }

    fn enter(&'static self) -> Turn {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Turn(self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
