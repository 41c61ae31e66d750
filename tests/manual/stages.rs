//! What each page takes its reader to have, with servers on loopback in place of the hosts that it names.

use std::any::Any;
use std::fs;

use serde_json::{Value, json};

use super::Page;
use crate::agent::{calls, says};
use crate::distribution::mock::Mock;
use crate::distribution::{self, Registry, command};
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Request, Response, Server};
use crate::support::{Project, Reply, section};

const FS: &str = "[tools.fs]\nsource = 'builtin:fs'\nread = ['.']\n";
pub const PROGRAM: &str = r#"(module (memory (export "memory") 1) (func (export "_start")))"#;

pub struct Stage {
    pub project: Project,
    /// What the page writes, and what stands for it here.
    stand_ins: Vec<(&'static str, String)>,
    /// Servers, which stop when they are dropped.
    running: Vec<Box<dyn Any>>,
}

impl Stage {
    /// A folder with a few files, no config, and a model.
    pub fn of(page: &Page) -> Self {
        let model = Server::start(answer);
        let project = distribution::project("").with_env("OPENROUTER_BASE_URL", &model.url);
        let project = project.with_env("OPENROUTER_API_KEY", "key").with_env("COSIGN_PASSWORD", "password");
        // A page's new line must not reach a host that has no stand-in yet.
        let project = project.with_env("ALL_PROXY", &Server::start(|_| Response::Drop).url);
        fs::remove_file(project.root.join("toolcell.toml")).unwrap();
        project.put("notes/plan.txt", "We launch on Monday.");
        let mut stage = Self { project, stand_ins: vec![], running: vec![] };
        stage.prepare(page.name.trim_start_matches("docs/"), page);
        stage
    }

    pub fn adapt(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.into(), |text: String, (written, here)| text.replace(written, here))
    }

    fn prepare(&mut self, name: &str, page: &Page) {
        let toml = page.blocks_in("toml");
        match name {
            "README.md" => self.publish("registry.example.com", &["acme/weather:1"]),
            "agent.md" => {
                self.project.put("invoice.pdf", "%PDF-1.7");
                self.project.put("totals.json", r#"{"type": "object", "required": ["total"]}"#);
                self.stand_in("git diff", "echo +a");
            }
            "audit.md" => {
                self.run(&["call", "time_now"]);
                self.stand_in("/mnt/worm", ".");
            }
            "ceiling.md" => {
                self.project.put("greedy.toml", FS.replace("'.'", "'/'"));
                self.project.put("ceiling.toml", toml[0]);
                self.project.put("cases.toml", toml[1]);
            }
            "commands.md" => {
                self.project.put("grep.wasm", wat::parse_str(PROGRAM).unwrap());
                ["grep.toml", "other.toml"].iter().for_each(|file| self.project.put(file, toml[0]));
                self.project.put("toolcell.toml", toml[1]);
            }
            "confirmation.md" => {
                self.configure(&format!("{FS}[policy]\nconfirm = ['fs_list']"));
                let asked = self.project.call("fs_list", json!({}), &[]);
                self.stand_in("ID", asked.field("approval_id"));
            }
            "data.md" => {
                self.run(&["init", "--template", "data", "--yes"]);
                self.configure(toml[0]);
            }
            "distribution.md" => {
                self.publish("ghcr.io", &[]);
                // The config names a key that the lines before it make.
                let config = format!("printf %s '{}' > toolcell.toml; toolcell trust", self.adapt(toml[0]));
                self.stand_in("toolcell trust", &config);
            }
            "evals.md" => {
                self.configure(FS);
                self.project.put("cases.jsonl", page.blocks_in("jsonl")[0]);
                let served = Served::start(&self.project);
                self.stand_in("https://agents.example.com", &served.url);
                self.stand_in("TOOLCELL_TOKEN=…", &format!("export TOOLCELL_TOKEN={TOKEN};"));
                self.running.push(Box::new(served));
            }
            "go.md" | "rust.md" => self.configure(&section("kit", "")),
            "keys.md" => self.leave_calls_in_doubt(),
            "marketplaces.md" => {
                self.publish("ghcr.io", &["acme/weather:1", "acme/notes-tool:2"]);
                self.project.put("tools.txt", self.adapt(page.blocks_in("text")[0]));
                self.run(&["keygen", "theirs"]);
                self.run(&["index", "build", "tools.txt", "--sign-key", "theirs.key", "--out", "theirs"]);
                let config = toml[0].replace("https://tools.acme.example/", "theirs").replace("acme-market", "theirs");
                self.project.put("toolcell.toml", config);
                self.stand_in("9f86…", &"9".repeat(64));
            }
            "memory-upkeep.md" => self.run(&["memory", "remember", "Ada likes to drink green tea"]),
            "remote.md" => {
                self.stand_in("https://wiki.example.com", &Server::start(wiki).url);
                self.project.env.push(("WIKI_TOKEN".into(), "a-token-for-the-wiki".into()));
                self.configure(&self.adapt(toml[0]));
            }
            "wassette.md" => {
                fs::rename(self.project.root.join("values.wasm"), self.project.root.join("weather.wasm")).unwrap();
                let policy = "version: '1.0'\npermissions: { network: { allow: [{ host: api.example.com }] } }";
                self.project.put("weather.policy.yaml", policy);
            }
            _ => {}
        }
    }

    fn stand_in(&mut self, written: &'static str, here: &str) {
        self.stand_ins.push((written, here.into()));
    }

    fn run(&self, args: &[&str]) {
        Reply::from(self.project.bare(args).arg("--json")).ok();
    }

    fn configure(&self, config: &str) {
        self.project.put("toolcell.toml", config);
        self.run(&["trust"]);
    }

    /// Starts a registry that stands for `host`, and has `weather.wasm` under each of these names.
    fn publish(&mut self, host: &'static str, names: &[&str]) {
        let registry = Mock::start();
        self.project.put("weather.wasm", command("description = 'The weather.'", ""));
        names.iter().for_each(|name| self.run(&["publish", "weather.wasm", &registry.at(name)]));
        self.stand_in(host, registry.host());
        self.running.push(Box::new(registry));
    }

    fn leave_calls_in_doubt(&mut self) {
        let silent = Server::start(|_| Response::Drop);
        self.project.put("bank.wasm", wat::parse_str(PROGRAM).unwrap());
        self.project.put("bank.toml", "[[tools]]\nname = 'pay'");
        self.configure(&(section("bank", "") + &section("probe", &silent.grant())));
        for (written, path) in [("CALL --not-happened", "/a"), ("CALL --happened", "/b")] {
            let lost = self.project.steps(&[&["http", "POST", &silent.at(path), "body"]], &["--yes"]);
            lost.fails("in_doubt");
            self.stand_in(written, &written.replace("CALL", lost.field("call_id")));
        }
    }
}

/// Passes whatever it judges, reads the plan when it is asked about it, and otherwise says 42.
fn answer(request: &Request) -> Response {
    let body: Value = request.body.parse().unwrap();
    let last = body["messages"].as_array().unwrap().last().unwrap();
    if request.body.contains("PASS") {
        says("PASS")
    } else if last["role"] == "user" && last.to_string().contains("plan") {
        calls(&[("a", "fs_read", json!({"path": "notes/plan.txt"}))])
    } else {
        says(r#"{"total": 42}"#)
    }
}

fn wiki(request: &Request) -> Response {
    let message: Value = request.body.parse().unwrap();
    let tools = ["search", "get_page", "edit"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let result = match message["method"].as_str() {
        Some("server/discover") => json!({"supportedVersions": ["2026-07-28"]}),
        Some("tools/list") => json!({ "tools": tools }),
        _ => json!({"content": [{"type": "text", "text": "done"}]}),
    };
    Response::ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string())
}
