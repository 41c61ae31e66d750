//! The functions that a cell was in when it died, for the person who has to mend the tool.

use std::io::{Cursor, Write};

use wasmtime::{FrameInfo, WasmBacktrace};

/// How deep into the stack the engine looks.
pub const MAX_FRAMES: usize = 64;
const MAX_LINES: usize = 24;
const MAX_NAME: usize = 200;

/// What lies between a panic or a failed assertion and the trap, which tells nobody anything.
const DYING: &[&str] = &[
    "abort",
    "__assert_fail",
    "__rust",
    "rust_panic",
    "rust_begin_unwind",
    "core::panicking::",
    "std::panicking::",
    "panic_abort::",
    "std::process::abort",
    "std::sys::",
];

/// Innermost first. Empty when the build has stripped every name.
pub fn lines(trace: &WasmBacktrace) -> Box<[String]> {
    // The glue that tools put around a module has names even when the module has none.
    let is_glue = |frame: &&FrameInfo| frame.module().name().is_some_and(|name| name.starts_with("wit-component:"));
    let frames: Vec<_> = trace.frames().iter().filter(|frame| !is_glue(frame)).collect();
    if frames.iter().all(|frame| frame.func_name().is_none()) {
        return Box::default();
    }
    let names: Vec<_> = frames.into_iter().map(name).collect();
    let first = names.iter().position(|name| !DYING.iter().any(|dying| name.starts_with(dying))).unwrap_or(0);
    let mut lines: Vec<_> = (names[first..].chunk_by(|a, b| a == b))
        .map(|run| if run.len() == 1 { run[0].clone() } else { format!("{} ({} times)", run[0], run.len()) })
        .collect();
    if lines.len() > MAX_LINES || trace.frames().len() >= MAX_FRAMES {
        lines.truncate(MAX_LINES);
        lines.push("…".into());
    }
    lines.into()
}

/// A short symbol can stand for a huge name, so demangling stops when the buffer is full.
fn name(frame: &FrameInfo) -> String {
    let Some(symbol) = frame.func_name() else { return format!("function {}", frame.func_index()) };
    let symbol = &symbol[..symbol.floor_char_boundary(16 * MAX_NAME)];
    let mut buffer = Cursor::new([0; MAX_NAME]);
    let end = if write!(buffer, "{:#}", rustc_demangle::demangle(symbol)).is_ok() { "" } else { "…" };
    String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]).into_owned() + end
}
