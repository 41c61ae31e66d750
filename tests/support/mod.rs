//! A throwaway project, the real binary, and the servers and clients that tests put around it.

pub mod mcp;
#[allow(dead_code)]
pub mod postgres;
pub mod serve;
pub mod server;
pub mod store;
pub mod terminal;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The status of a process that `TOOLCELL_CRASH_AT` ended.
pub const CRASHED: i32 = 137;

/// A folder with `probe.wasm`, `kit.wasm`, `values.wasm`, an empty `data`, and a state folder of its own.
pub struct Project {
    temp: TempDir,
    schema: Option<store::Schema>,
    pub root: PathBuf,
    pub home: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Project {
    pub fn new(config: &str) -> Self {
        let (temp, schema) = (TempDir::new().unwrap(), store::Schema::new());
        let base = temp.path().canonicalize().unwrap();
        let project = Self { root: base.join("project"), home: base.join("state"), env: vec![], temp, schema };
        let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        for folder in [&project.root.join("data"), &project.home, &compiled] {
            fs::create_dir_all(folder).unwrap();
        }
        // Tests share compiled code, and nothing else.
        std::os::unix::fs::symlink(compiled, project.home.join("cache")).unwrap();
        for guest in ["probe.wasm", "kit.wasm", "values.wasm"] {
            fs::copy(repository().join("tests/guests/prebuilt").join(guest), project.root.join(guest)).unwrap();
        }
        project.put("toolcell.toml", config);
        project
    }

    /// With the section `probe`, followed by `rest`: its grants, then any other tables.
    pub fn probe(rest: &str) -> Self {
        Self::new(&section("probe", rest))
    }

    /// With the section `kit`, followed by `rest`.
    pub fn kit(rest: &str) -> Self {
        Self::new(&section("kit", rest))
    }

    /// Gives the project an empty compile cache of its own.
    pub fn with_own_cache(self) -> Self {
        fs::remove_file(self.home.join("cache")).unwrap();
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn get(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    /// The SQLite file. [`Self::sql`] works on either store.
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("toolcell.db")).unwrap()
    }

    /// The binary in the project's folder, with nobody to ask and no variables but the project's.
    pub fn bare(&self, args: &[&str]) -> Command {
        let mut command = self.around(Command::new(env!("CARGO_BIN_EXE_toolcell")));
        command.args(args);
        command
    }

    /// Any command, set up as the binary is.
    pub fn around(&self, mut command: Command) -> Command {
        let store = self.schema.iter().map(|schema| ("TOOLCELL_STORE", schema.url()));
        command.current_dir(&self.root).env_clear().envs(store).envs(self.env.iter().cloned());
        command.env("HOME", self.temp.path().join("user")).env("TOOLCELL_HOME", &self.home);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The binary with `--config`, so that no trust is needed.
    pub fn command(&self, args: &[&str]) -> Command {
        self.bare(&[&["--config", "toolcell.toml"], args].concat())
    }

    /// Starts a command with `--json`.
    pub fn start(&self, args: &[&str]) -> Child {
        self.command(&[&["--json"], args].concat()).spawn().unwrap()
    }

    /// Runs a command with `--json`.
    pub fn run(&self, args: &[&str]) -> Reply {
        Reply::of(self.start(args))
    }

    pub fn call(&self, tool: &str, arguments: Value, flags: &[&str]) -> Reply {
        self.run(&[&["call", tool, &arguments.to_string()], flags].concat())
    }

    pub fn start_steps(&self, steps: &[&[&str]], flags: &[&str]) -> Child {
        self.start(&[&["call", "probe_run", &json!({ "steps": steps }).to_string()], flags].concat())
    }

    /// Has the probe take these steps.
    pub fn steps(&self, steps: &[&[&str]], flags: &[&str]) -> Reply {
        Reply::of(self.start_steps(steps, flags))
    }

    /// The project's audit records.
    pub fn records(&self) -> Vec<Value> {
        self.run(&["audit", "list"]).ok()["records"].as_array().unwrap().clone()
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The config section of a test guest.
pub fn section(guest: &str, rest: &str) -> String {
    format!("[tools.{guest}]\nsource = '{guest}.wasm'\n{rest}\n")
}

#[derive(Debug)]
pub struct Reply {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// Stdout, if it is JSON.
    pub json: Value,
}

impl Reply {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), json: stdout.parse().unwrap_or_default(), stdout, stderr }
    }

    pub fn from(command: &mut Command) -> Self {
        Self::of(command.spawn().unwrap())
    }

    pub fn with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        Self::of(child)
    }

    #[track_caller]
    pub fn ok(&self) -> &Value {
        assert!(self.status == 0 && self.json["ok"] == true, "{self:#?}");
        &self.json
    }

    /// Checks the code and the exit status that goes with it, and gives the message and the hint.
    #[track_caller]
    pub fn fails(&self, code: &str) -> String {
        let (error, status) = (&self.json["error"], if code == "config" { 2 } else { 1 });
        assert!(self.json["ok"] == false && error["code"] == code && self.status == status, "not {code}: {self:#?}");
        format!("{}\n{}", error["message"].as_str().unwrap(), error["hint"].as_str().unwrap_or_default())
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        self.ok()["content"][0]["text"].as_str().unwrap()
    }

    /// One for each of the probe's steps.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        self.text().lines().map(str::trim).collect()
    }

    /// `ok` or `err`, for each of the probe's steps.
    #[track_caller]
    pub fn verdicts(&self) -> Vec<&str> {
        self.lines().into_iter().map(|line| line.split(' ').next().unwrap()).collect()
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> &str {
        self.json[name].as_str().unwrap_or_else(|| panic!("no {name}: {self:#?}"))
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// Waits for something that another process does. The limit is only there to end a test that is stuck.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "waited two minutes");
        std::thread::sleep(Duration::from_millis(5));
    }
}
