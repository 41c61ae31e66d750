//! Says why a cell died, in the user's terms.

use toolcell_core::config::Size;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error};
use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::cell::MAX_HANDLES;
use crate::trace;

/// Advice that does not work in a cell.
const BACKTRACE_NOTE: &str = "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace";

/// `last_words` is what the guest wrote to stderr, where a panic's message goes.
pub fn explain(error: &wasmtime::Error, last_words: &str, output_cap: u64) -> Error {
    if let Some(ours) = error.downcast_ref::<Error>() {
        return ours.clone();
    }
    let limit = |message: &str| Error::new(Code::Limit, message).hint("tell the tool's author");
    // wasmtime gives several of its caps no error type.
    let cause = error.root_cause().to_string();
    if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) || cause.contains("handle limit exceeded") {
        return limit(&format!("the tool holds more than {MAX_HANDLES} handles"));
    }
    if cause.contains("fuel allocated for hostcalls") {
        return too_much_output(output_cap);
    }
    if cause.contains("exceeds limit") || cause.contains("mmap failed") {
        return limit(&format!("the tool asked for too much at once: {}", clip(&cause, 200)));
    }
    let trace = error.downcast_ref::<WasmBacktrace>().map(trace::lines).unwrap_or_default();
    let cause = match (error.downcast_ref::<I32Exit>(), error.downcast_ref::<Trap>()) {
        (Some(exit), _) => format!("the tool exited with status {} before it returned", exit.0),
        (_, Some(Trap::StackOverflow)) => return Error { trace, ..limit("the tool overflowed its stack") },
        (_, Some(Trap::UnreachableCodeReached)) => "the tool crashed".into(),
        _ => format!("the tool crashed: {}", clip(cause.trim_start_matches("wasm trap: "), 500)),
    };
    let said = match last_words.trim().trim_end_matches(BACKTRACE_NOTE).trim_end() {
        "" => String::new(),
        words => format!("; it wrote: {words}"),
    };
    Error { trace, ..Error::new(Code::Trap, cause + &said).hint("this is a fault in the tool; no file was changed") }
}

pub fn too_much_output(cap: u64) -> Error {
    Error::new(Code::Limit, format!("the tool's output is larger than {}", Size(cap)))
        .hint("ask it for less, or raise `output` in its section")
}
