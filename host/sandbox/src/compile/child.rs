//! The compiler as a child process, from both ends. It reads wasm on stdin and writes code to stdout,
//! or an error as JSON to stderr.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};

use super::caps::Caps;
use crate::engine::Layout;

const MAX_STDERR: u64 = 16 << 10;
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// The child's argument, as JSON.
#[derive(Serialize, Deserialize)]
struct Job {
    tight: bool,
    length: usize,
    cpu_seconds: u64,
    memory: u64,
}

/// `report` hears the time so far, and whether this is its first and its last report.
pub fn run(
    program: &Path,
    argument: &str,
    wasm: &[u8],
    layout: Layout,
    report: impl Fn(Duration, bool, bool),
) -> Result<Vec<u8>> {
    let caps = Caps::from_env()?;
    let (cpu_seconds, memory) = (caps.cpu.value.0.as_secs().max(1), caps.memory.value.0);
    let job = serde_json::json!(Job { tight: layout == Layout::Tight, length: wasm.len(), cpu_seconds, memory });
    let failed = |cause| Error::new(Code::Storage, format!("cannot run the compiler {}: {cause}", program.display()));
    let mut command = Command::new(program);
    command.args([argument, &job.to_string()]).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    // Stdin stays open to the end: the child takes its closing for our death.
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (began, max_code) = (Instant::now(), caps.code.value.0);

    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        let complaint = scope.spawn(|| read_up_to(stderr, MAX_STDERR));
        let mut input = stdin.as_ref();
        scope.spawn(move || {
            // The child reads all of its input before it writes. If it dies first, its status says so.
            let _ = input.as_mut().map(|input| input.write_all(wasm));
            sender.send(read_up_to(stdout, max_code.saturating_add(1)))
        });
        let mut has_reported = false;
        let code = loop {
            match finished.recv_timeout(caps.time.value.0.saturating_sub(began.elapsed()).min(REPORT_EVERY)) {
                Ok(code) if code.len() as u64 > max_code => break Err(caps.code.passed()),
                Ok(code) => break Ok(code),
                Err(RecvTimeoutError::Timeout) if began.elapsed() < caps.time.value.0 => {
                    report(began.elapsed(), !std::mem::replace(&mut has_reported, true), false);
                }
                Err(_) => break Err(caps.time.passed()),
            }
        };
        if code.is_err() {
            let _ = child.kill();
        }
        if has_reported {
            report(began.elapsed(), false, true);
        }
        let status = child.wait().map_err(failed)?;
        let (code, complaint) = (code?, complaint.join().unwrap_or_default());
        if status.success() { Ok(code) } else { Err(explain(status, &String::from_utf8_lossy(&complaint), &caps)) }
    })
}

/// What cannot be read is missing from the result, and then the child's own write fails.
fn read_up_to(pipe: Option<impl Read>, cap: u64) -> Vec<u8> {
    let mut bytes = vec![];
    let _ = pipe.map(|pipe| pipe.take(cap).read_to_end(&mut bytes));
    bytes
}

fn explain(status: ExitStatus, complaint: &str, caps: &Caps) -> Error {
    // A failed allocation surfaces in many ways, and a thread that cannot get a stack is one of them.
    let is_memory = ["memory allocation", "out of memory", "Cannot allocate memory", "ThreadPoolBuildError"];
    match (status.signal().and_then(Signal::from_named_raw), serde_json::from_str(complaint)) {
        (Some(Signal::XCPU), _) => caps.cpu.passed(),
        _ if is_memory.iter().any(|words| complaint.contains(words)) => caps.memory.passed(),
        (None, Ok(error)) => error,
        (Some(Signal::KILL), _) => Error::new(Code::Limit, "the compiler was killed, perhaps for lack of memory")
            .hint("free some memory, and try again"),
        _ => Error::config(format!("the component crashed the compiler ({status}): {}", clip(complaint.trim(), 300)))
            .hint("tell the tool's author"),
    }
}

/// The whole job of a [`Compiler::Child`](super::Compiler::Child). Print an error to stderr and exit with 1.
pub fn compile_for_parent(job: &str) -> Result<(), String> {
    let failed = |cause: io::Error| Error::new(Code::Storage, format!("the compiler cannot do its work: {cause}"));
    let work = || {
        let job: Job = serde_json::from_str(job).map_err(|cause| failed(cause.into()))?;
        confine(&job).map_err(failed)?;
        let mut wasm = vec![0; job.length];
        io::stdin().read_exact(&mut wasm).map_err(failed)?;
        thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1)
        });
        let code = super::compile(&wasm, if job.tight { Layout::Tight } else { Layout::Roomy })?;
        let mut output = io::stdout().lock();
        output.write_all(&code).and_then(|()| output.flush()).map_err(failed)
    };
    work().map_err(|error: Error| serde_json::json!(error).to_string())
}

fn confine(job: &Job) -> io::Result<()> {
    let lower = |resource, soft: u64, hard: u64| {
        let within = |cap: u64, old: Option<u64>| Some(old.map_or(cap, |old| old.min(cap)));
        let old = getrlimit(resource);
        setrlimit(resource, Rlimit { current: within(soft, old.current), maximum: within(hard, old.maximum) })
    };
    // The soft limit comes first, with a signal that says why.
    lower(Resource::Cpu, job.cpu_seconds, job.cpu_seconds + 5)?;
    lower(Resource::Core, 0, 0)?;
    // Only Linux counts mapped memory as data.
    if cfg!(target_os = "linux") {
        lower(Resource::Data, job.memory, job.memory)?;
        // On a machine with less memory than the cap, the kernel should end this process and not the host.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }
    // Calls that are already running come first.
    let _ = rustix::process::nice(5);
    Ok(())
}
