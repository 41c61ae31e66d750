//! Compiling in a capped child, for programs that embed toolcell.

use std::sync::OnceLock;

use crate::Compiler;

const ARGUMENT: &str = "__toolcell_compile";

static CAPPED: OnceLock<Compiler> = OnceLock::new();

/// Has components compiled in a child process with caps on its time and memory, as the command line does.
///
/// Without it they are compiled in this process, where a hostile file can take any amount of either.
/// Call it first in `main`: the child is this same program, and in the child the call never returns.
/// Each [`Builder`](crate::Builder) that is opened later uses the result, which is also for [`Gate::open`](crate::Gate::open).
pub fn cap_compiles() -> Compiler {
    let words: Vec<_> = std::env::args_os().collect();
    if let [_, first, job] = &words[..]
        && first == ARGUMENT
    {
        let done = toolcell_gate::compile_for_parent(&job.to_string_lossy());
        std::process::exit(done.inspect_err(|cause| eprintln!("{cause}")).is_err().into());
    }
    CAPPED.get_or_init(|| Compiler::this_program(ARGUMENT, |_| {})).clone()
}

pub(crate) fn current() -> Compiler {
    CAPPED.get().cloned().unwrap_or(Compiler::InProcess)
}
