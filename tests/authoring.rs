//! `new`, `build` and `test`, with prebuilt components and a script in place of the toolchain.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has, until};

fn run(project: &Project, args: &[&str]) -> Reply {
    Reply::from(&mut project.bare(&[&["--json"], args].concat()))
}

/// Has a new tool `demo`, whose toolchain "builds" the component that `demo/pick` names, or fails.
fn with_mock_toolchain() -> Project {
    let project = Project::new("");
    let cargo = r#"read name <pick; echo noise >&2; test -e "../$name" || exit 101
        printf '{"manifest_path": "%s/Cargo.toml", "filenames": ["%s/../%s"]}\n' "$PWD" "$PWD" "$name""#;
    for (name, script) in [("bin/rustc", "echo $PWD/../data"), ("bin/cargo", cargo)] {
        project.put(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(project.root.join(name), Permissions::from_mode(0o755)).unwrap();
    }
    run(&project, &["new", "demo"]).ok();
    project.put("demo/pick", "probe.wasm");
    let path = project.root.join("bin").display().to_string();
    project.with_env("PATH", &path)
}

/// Runs `cases` against a prebuilt guest.
fn test(guest: &str, cases: &str) -> Reply {
    let project = Project::new("");
    project.put("cases.toml", format!("source = '{guest}.wasm'\n{cases}"));
    project.put("fixture.bin", "from a file");
    run(&project, &["test"])
}

#[test]
fn new_refuses_and_loses_nothing() {
    let project = Project::new("");
    project.put("taken/notes", "mine");
    project.put("file", "mine");
    let count = || fs::read_dir(&project.root).unwrap().count();
    let before = count();
    for (name, said) in [
        ("My-Tool", "try `mytool`"),
        ("", "lowercase"),
        ("../up", "`-C`"),
        (&"a".repeat(33), "1 to 32"),
        ("cases", "cases.toml"),
        ("taken", "already exists"),
        ("file", "already exists"),
    ] {
        assert_has(run(&project, &["new", name]).fails("config"), said);
    }
    assert_has(run(&project, &["new", "demo", "--lang", "cobol"]).fails("config"), "`rust`");
    assert_eq!(
        (count(), project.get("taken/notes"), project.get("file")),
        (before, Some("mine".into()), Some("mine".into()))
    );
    run(&project, &["new", "data", "--lang", "Rust"]).ok();
}

#[test]
fn new_trusts_only_what_it_wrote() {
    let project = with_mock_toolchain();
    run(&project, &["build", "demo"]).ok();
    run(&project, &["-C", "demo", "tools"]).ok();
    assert_has(run(&project, &["tools"]).fails("config"), "toolcell trust");
    project.put("demo/toolcell.toml", project.get("demo/toolcell.toml").unwrap() + "read = ['..']");
    assert_has(run(&project, &["-C", "demo", "tools"]).fails("config"), "toolcell trust");
}

#[test]
fn only_a_build_that_loads_replaces_the_component() {
    let project = with_mock_toolchain();
    fs::rename(project.root.join("demo"), project.root.join("renamed")).unwrap();
    let built = run(&project, &["-C", "renamed/src", "build"]);
    assert_eq!(built.ok()["tools"], json!(["echo", "run"]));
    assert_has(&built.stderr, "noise");
    project.put("junk.wasm", "junk");
    for (pick, said) in [("missing", "`cargo` failed"), ("missing", "noise"), ("junk.wasm", "WebAssembly")] {
        project.put("renamed/pick", pick);
        assert_has(run(&project, &["build", "renamed"]).fails("build"), said);
        let [kept, first] = ["renamed/demo.wasm", "probe.wasm"].map(|file| fs::read(project.root.join(file)).unwrap());
        assert!(kept == first);
    }
}

#[test]
fn a_renamed_folder_builds_its_own_file_and_no_other() {
    let project = with_mock_toolchain();
    fs::rename(project.root.join("demo"), project.root.join("clone")).unwrap();
    for (own, built) in [("./demo.wasm", "/demo.wasm"), ("../demo.wasm", "/clone.wasm")] {
        project.put("clone/toolcell.toml", format!("[tools.a]\nsource = 'a.wasm'\n[tools.b]\nsource = '{own}'"));
        assert_has(&run(&project, &["build", "clone"]).ok()["file"], built);
    }
}

#[test]
fn builds_of_one_folder_take_turns() {
    let project = with_mock_toolchain();
    let turn = File::open(project.root.join("demo")).unwrap();
    turn.lock().unwrap();
    let said = File::create(project.root.join("said")).unwrap();
    let mut child = project.bare(&["build", "demo"]).stderr(said).spawn().unwrap();
    until(|| project.get("said").unwrap().contains("waiting"));
    assert!(!project.root.join("demo/demo.wasm").exists());
    turn.unlock().unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn rustup_finds_its_toolchains_under_another_home() {
    let project = with_mock_toolchain();
    project.put("owner/.rustup/toolchains/stable", "");
    project.put("owner/.cargo/env", "");
    project.put("bin/rustc", "#!/bin/sh\necho $RUSTUP_HOME/toolchains");
    let programs = project.root.join("owner/.cargo/bin");
    fs::rename(project.root.join("bin"), &programs).unwrap();
    run(&project.with_env("PATH", programs.to_str().unwrap()), &["build", "demo"]).ok();
}

#[test]
fn what_is_missing_comes_with_the_command_that_installs_it() {
    let project = with_mock_toolchain();
    fs::remove_dir(project.root.join("data")).unwrap();
    assert_has(run(&project, &["build", "demo"]).fails("config"), "rustup target add wasm32-wasip2");
    fs::remove_dir_all(project.root.join("bin")).unwrap();
    assert_has(run(&project, &["build", "demo"]).fails("config"), "sh.rustup.rs");
    assert_has(run(&project, &["build"]).fails("config"), "toolcell new");
}

#[test]
fn watching_survives_a_failed_build() {
    for command in ["build", "test"] {
        let project = with_mock_toolchain();
        project.put("demo/cases.toml", "[[case]]\ntool = 'echo'\narguments.text = 'a'");
        let mut watching = project.bare(&["--json", command, "demo", "--watch"]);
        let mut child = watching.stdout(File::create(project.root.join("demo/said")).unwrap()).spawn().unwrap();
        let mut said = vec![];
        for (round, next) in ["missing", "kit.wasm", "kit.wasm"].into_iter().enumerate() {
            until(|| {
                said = project.get("demo/said").unwrap().lines().flat_map(str::parse::<Value>).collect();
                said.len() > round
            });
            project.put("demo/pick", next);
        }
        let _ = (child.kill(), child.wait());
        assert_eq!(said.iter().map(|it| &it["ok"]).collect::<Vec<_>>(), [true, false, true]);
    }
}

#[test]
fn cases_run_under_what_the_component_declares() {
    let cases = r#"
        [[case]]
        tool = "kit_sum"
        arguments = '{"numbers": [1, 2]}'
        expect.json = { sum = 3, count = 2 }
        [[case]]
        tool = "peek"
        arguments.path = "data/a"
        files."data/a" = { from = "fixture.bin" }
        expect.text = "from a file"
        [[case]]
        tool = "peek"
        arguments.path = "undeclared"
        files.undeclared = "text"
        expect = { error = "tool_error", denied = "read undeclared" }
        [[case]]
        tool = "save"
        arguments = { path = "data/out/b", text = "new" }
        expect.files = { "data/out/b" = "new", "data/a" = false }
        [[case]]
        tool = "env"
        env = { REGION = "eu", UNDECLARED = "x" }
        expect.json = { REGION = "eu" }
        [[case]]
        tool = "flaky"
        arguments.succeed_on = 2
        expect = { error = "tool_error", kind = "flaky", contains = ["attempt 1", "failed"] }
        [[case]]
        tool = "post"
        arguments = { url = "http://127.0.0.1:8/api/private/a?b=1", body = '{"n": 1}' }
        http = [{ request = "POST http://127.0.0.1:8/api/private/a", status = 201, body = "made" }]
        expect.text = "201 made"
        [[case.expect.requests]]
        request = "POST http://127.0.0.1:8/api/private/a?b=1"
        headers.Authorization = "Bearer dummy-KIT_TOKEN"
        json.n = 1
        [[case]]
        name = "a mock grants nothing that is not declared"
        tool = "get"
        arguments.url = "https://api.example/"
        http = [{ request = "GET https://api.example/" }]
        expect = { error = "tool_error", requests = [] }
    "#;
    assert_eq!(test("kit", cases).ok()["passed"], 8);
}

#[test]
fn a_plain_component_gets_what_its_case_needs() {
    let cases = r#"
        [[case]]
        tool = "run"
        files.a = "text"
        arguments.steps = [["rename", "a", "b"], ["http", "GET", "https://a.example/", ""],
            ["http", "GET", "https://a.example/", ""], ["http", "GET", "https://a.example/", ""]]
        http = [{ request = "GET https://a.example/", status = 503 }, { request = "GET https://a.example/", json = [1] }]
        expect = { contains = ["503", "[1]\nok 200 [1]"], files = { a = false, b = "text" } }
        [[case]]
        tool = "run"
        arguments.steps = [["spin"]]
        timeout = "50ms"
        expect.error = "timeout"
    "#;
    assert_eq!(test("probe", cases).ok()["passed"], 2);
}

#[test]
fn cases_saved_with_crlf_mean_the_same() {
    let cases = "[[case]]\ntool = 'echo'\narguments.text = '''\na\nb'''\nexpect.text = \"a\\nb\"\n";
    test("probe", &cases.replace('\n', "\r\n")).ok();
}

#[test]
fn no_request_of_a_case_reaches_a_server() {
    let server = Server::counting();
    let url = server.at("/api/a");
    let reply = test("kit", &format!("[[case]]\ntool = 'get'\narguments.url = '{url}'\nexpect.error = 'tool_error'"));
    reply.fails("test");
    assert_eq!(reply.json["cases"][0]["problems"][0]["actual"], format!("GET {url}"));
    assert_eq!(server.count("GET"), 0);
}

#[test]
fn every_expectation_can_fail_and_shows_both_sides() {
    let post = "tool = 'post'\narguments = { url = 'http://127.0.0.1:8/api/a', body = 'sent' }\n\
        http = [{ request = 'POST http://127.0.0.1:8/api/a', body = 'got' }]";
    let request = "requests = [{ request = 'POST http://127.0.0.1:8/api/a'";
    let expectations = [
        ("text = 'wanted'".into(), "200 got"),
        ("contains = 'wanted'".into(), "200 got"),
        ("json = ['wanted']".into(), "not JSON"),
        ("files.a = 'wanted'".into(), "none"),
        ("denied = 'wanted'".into(), "[]"),
        ("requests = [{ request = 'GET https://wanted.example' }]".into(), "POST"),
        (format!("{request}, body = 'wanted' }}]"), "sent"),
        (format!("{request}, json = ['wanted'] }}]"), "sent"),
        (format!("{request}, headers.user-agent = 'wanted' }}]"), "toolcell"),
    ];
    let cases: String = expectations.iter().map(|(line, _)| format!("[[case]]\n{post}\nexpect.{line}\n")).collect();
    let reply = test("kit", &format!("{cases}[[case]]\n{post}\nexpect.error = 'trap'\n[[case]]\ntool = 'echo'"));
    assert_has(reply.fails("test"), "11 of 11");
    for (index, (_, actual)) in expectations.iter().enumerate() {
        let case = &reply.json["cases"][index];
        assert_eq!(case["line"], 2 + 5 * index);
        assert_has(&case["problems"][0]["expected"], "wanted");
        assert_has(&case["problems"][0]["actual"], actual);
    }
}

#[test]
fn a_mistake_in_the_cases_is_refused_with_its_line() {
    for (line, said) in [
        ("expect.contain = 'a'", "cases.toml:4: unknown key `contain`\ndid you mean `contains`?"),
        ("expect.error = 'time_out'", "did you mean `timeout`?"),
        ("files.'../a' = ''", "cases.toml:4: `../a` is not a path inside"),
        ("files.a.txt = ''", "in quotes"),
        ("files.a.from = 'missing'", "cases.toml:2: cannot read `missing`"),
        ("arguments = '{'", "cases.toml:4: the string is not JSON"),
        ("http = [{ request = 'https://a.example' }]", "cases.toml:4: `https://a.example` is not a method and a URL"),
        ("[[case]]\ntool = 'ecko'", "cases.toml:4: the component has no tool `ecko`\ndid you mean `echo`?"),
    ] {
        assert_has(test("probe", &format!("[[case]]\ntool = 'echo'\n{line}")).fails("config"), said);
    }
    assert_has(test("probe", "").fails("config"), "no `[[case]]`");
}
