//! Loading files that are hostile or need too much, and what is said when a tool crashes.

use std::process::Child;

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{Project, Reply, assert_has, section};

/// A component that exports the function `$run` of `functions`.
fn component(functions: &str) -> Vec<u8> {
    let text = format!(
        r#"(component (core module $m {functions} (export "run" (func $run))) (core instance $i (instantiate $m))
            (func (export "run") (canon lift (core func $i "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

/// Every local is live across every block, so half a megabyte takes the compiler minutes and gigabytes.
fn bomb() -> Vec<u8> {
    const SIZE: usize = 20_000;
    let blocks = "(loop (br_if 0 (local.get 0)))".repeat(SIZE);
    let sets: String = (1..SIZE).map(|n| format!("(local.set {n} (i32.load (local.get {})))", n - 1)).collect();
    let uses: String = (1..SIZE).map(|n| format!("(i32.store (local.get {n}) (local.get 0))")).collect();
    let locals = "i32 ".repeat(SIZE);
    component(&format!("(memory 1) (func $run (local {locals}) (local.set 0 (memory.size)) {sets} {blocks} {uses})"))
}

fn project(wasm: impl AsRef<[u8]>) -> Project {
    let project = Project::new(&section("bad", ""));
    project.put("bad.wasm", wasm);
    project
}

#[test]
fn cpu_time_and_wall_time_are_capped() {
    for (variable, value, said) in [("CPU", "1s", "1s of CPU time"), ("TIME", "300ms", "300ms of time")] {
        let project = project(bomb()).with_own_cache().with_env(&format!("TOOLCELL_COMPILE_{variable}"), value);
        assert_has(project.run(&["tools"]).fails("limit"), said);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_capped() {
    let project = project(bomb()).with_own_cache().with_env("TOOLCELL_COMPILE_MEMORY", "100MiB");
    assert_has(project.run(&["tools"]).fails("limit"), "100 MiB of memory");
}

#[test]
fn the_size_of_the_file_and_of_its_code_are_capped() {
    // Two bytes of data, far apart, become an image of all the memory between them.
    let sparse = component(r#"(memory 200) (data (i32.const 0) "a") (data (i32.const 12000000) "z") (func $run)"#);
    let project = project(sparse).with_own_cache().with_env("TOOLCELL_COMPILE_CODE", "1MiB");
    assert_has(project.run(&["tools"]).fails("limit"), "1 MiB of machine code");
    std::fs::File::options().write(true).open(project.root.join("bad.wasm")).unwrap().set_len(257 << 20).unwrap();
    assert_has(project.run(&["tools"]).fails("config"), "larger than 256 MiB");
}

#[test]
fn a_long_compile_shows_progress_on_a_terminal() {
    let project = project(bomb()).with_own_cache().with_env("TOOLCELL_COMPILE_TIME", "1500ms");
    let mut terminal = Terminal::start(project.command(&["tools"]));
    terminal.wait_for("compiling bad.wasm");
    assert_eq!(terminal.finish().status, 1);
}

#[cfg(target_os = "linux")]
fn compilers_of(host: &Child) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", host.id())).unwrap().flatten();
    let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(Into::into).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_compile_holds_up_no_other_and_dies_with_the_host() {
    use crate::support::until;

    let project = project(bomb()).with_own_cache();
    project.put("toolcell.toml", section("bad", "") + &section("good", ""));
    project.put("good.wasm", component("(func $run)"));
    let mut host = project.start(&["tools"]);
    let files = || std::fs::read_dir(project.home.join("cache/compiled")).into_iter().flatten().flatten();
    let mut compilers = vec![];
    until(|| {
        let is_good_compiled = files().any(|file| file.path().extension() == Some("cwasm".as_ref()));
        compilers = compilers_of(&host);
        is_good_compiled && !compilers.is_empty()
    });
    host.kill().and_then(|()| host.wait()).unwrap();
    // One that has ended may wait to be reaped, and then has no command line.
    until(|| compilers.iter().all(|id| std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty()));
}

#[test]
fn damaged_files_are_refused() {
    let mut random = fastrand::Rng::with_seed(5);
    let good = [component("(func $run)"), wat::parse_str(include_str!("guests/wat/command.wat")).unwrap()];
    let project = project("").with_own_cache();
    for wasm in good.iter().cycle().take(12) {
        let mut wasm = wasm[..random.usize(9..wasm.len())].to_vec();
        wasm.extend([0, 0xff, 0xff, 0xff, 0xff, 0x0f, 0xff]);
        project.put("bad.wasm", wasm);
        project.run(&["tools"]).fails("config");
    }
}

#[test]
fn an_import_that_is_not_offered_is_refused_by_name() {
    for (text, name) in [
        (
            r#"(component (import "wasi:keyvalue/store@0.2.0" (instance (export "open" (func)))))"#,
            "wasi:keyvalue/store",
        ),
        (r#"(component (import "wasi:cli/exit@0.2.0" (instance (export "reboot" (func)))))"#, "reboot"),
        (r#"(module (import "env" "emscripten_memcpy" (func)) (func (export "_start")))"#, "emscripten_memcpy"),
        (
            r#"(module (import "wasi_snapshot_preview1" "sock_open" (func)) (memory (export "memory") 1)
                (func (export "_start")))"#,
            "sock_open",
        ),
        ("(module)", "`_start`"),
    ] {
        assert_has(project(wat::parse_str(text).unwrap()).run(&["tools"]).fails("config"), name);
    }
}

#[test]
fn a_panic_shows_its_message() {
    let said = Project::probe("").steps(&[&["panic", "row 7 is missing"]], &[]).fails("trap");
    assert!(said.contains("row 7 is missing") && !said.contains("RUST_BACKTRACE"), "{said}");
}

#[test]
fn a_crash_has_a_readable_trace_for_people() {
    let project = project(component(&format!(
        r#"(func $panic (@name "_ZN4core9panicking9panic_fmt17h0123456789abcdefE") unreachable)
        (func $walk (@name "_ZN5notes4walk17h0123456789abcdefE") (param i32)
            (if (local.get 0) (then (call $walk (i32.sub (local.get 0) (i32.const 1)))) (else (call $panic))))
        (func $odd (@name "\1b[2J{}") (call $walk (i32.const 2)))
        (func $run (@name "_RNvCs1234_5notes3run") (call $odd))"#,
        "x".repeat(50_000)
    )));
    let reply = project.call("bad_run", json!({}), &[]);
    assert!(!reply.fails("trap").contains("notes::"));
    let trace = &reply.json["error"]["trace"];
    assert_eq!([&trace[0], &trace[2]], ["notes::walk (3 times)", "notes::run"]);
    let shown = Reply::from(&mut project.command(&["call", "bad_run"])).stderr;
    assert!(shown.contains("in notes::run") && !shown.contains('\x1b') && shown.len() < 1000, "{shown}");
}

#[test]
fn every_flood_ends_as_a_limit() {
    let project = Project::probe("write = ['data']\nmemory = '64MiB'\ndisk = '2MiB'\noutput = '1MiB'\ntimeout = '5m'");
    for step in [
        &["flood-handles"][..],
        &["flood-stdout", "2"],
        &["flood-denials"],
        &["big", "2"],
        &["alloc", "100"],
        &["fill", "data/a", "3"],
        &["random", "100000000"],
        &["recurse"],
    ] {
        project.steps(&[step], &["--yes"]).fails("limit");
    }
    Project::probe("").steps(&[&["big", "100"]], &[]).fails("limit");
}
