//! Remote MCP servers as tool sources: a scripted server for the faults, and the reference server for the protocol.

mod calls;
#[cfg(feature = "counterparts")]
mod everything;
mod pins;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolcell::{Compiler, Gate, Home};

use crate::support::Project;
use crate::support::server::{Request, Response, Server};

/// A server of revision 2026-07-28.
struct Mock {
    server: Server,
    tools: Arc<Mutex<Vec<Value>>>,
}

impl Mock {
    /// `on_call` gets each `tools/call`. It lists `look`, `send` and `wipe.all`, one on each page.
    fn start(on_call: impl Fn(&Request, &Value) -> Response + Send + Sync + 'static) -> Self {
        let labels = [json!({"readOnlyHint": true}), json!({}), json!({"destructiveHint": true})];
        let tools = ["look", "send", "wipe.all"].into_iter().zip(labels).map(|(name, label)| tool(name, label));
        let tools = Arc::new(Mutex::new(tools.collect::<Vec<_>>()));
        let listed = tools.clone();
        let server = Server::start(move |request| {
            let message: Value = request.body.parse().unwrap();
            match message["method"].as_str().unwrap() {
                "server/discover" => answer(&message, json!({"supportedVersions": ["2026-07-28"]})),
                "tools/list" => {
                    let page = message["params"]["cursor"].as_str().map_or(0, |page| page.parse().unwrap());
                    let tools = listed.lock().unwrap();
                    let next = (page + 1 < tools.len()).then(|| (page + 1).to_string());
                    answer(&message, json!({"tools": [tools[page]], "nextCursor": next}))
                }
                _ => on_call(request, &message),
            }
        });
        Self { server, tools }
    }

    fn saying_done() -> Self {
        Self::start(|_, call| answer(call, text("done")))
    }

    /// With the section `far`, followed by `rest`.
    fn project(&self, rest: &str) -> Project {
        Project::new(&format!("[tools.far]\nsource = 'mcp:{}'\n{rest}\n", self.server.at("/mcp")))
    }

    fn pinned(&self, rest: &str) -> Project {
        let project = self.project(rest).with_env("TOKEN", "hunter2-hunter2");
        project.run(&["pin", "--yes"]).ok();
        project
    }

    fn calls(&self) -> Vec<Request> {
        self.server.seen().into_iter().filter(|request| request.body.contains("tools/call")).collect()
    }
}

fn tool(name: &str, annotations: Value) -> Value {
    let schema =
        json!({"type": "object", "properties": {"to": {"type": "string", "default": null, "x-mcp-header": "To"}}});
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": schema, "annotations": annotations})
}

fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

fn answer(request: &Value, result: Value) -> Response {
    Response::ok(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string())
}

fn names(project: &Project) -> Vec<String> {
    let tools = project.run(&["tools"]).ok()["tools"].as_array().unwrap().clone();
    tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

/// A gate that outlasts a call, as a server's does.
fn with_gate(project: &Project, work: impl AsyncFnOnce(Gate)) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (config, home) = (project.root.join("toolcell.toml"), Home::at(project.home.clone()).unwrap());
        let opened = Gate::open(
            toolcell::Project::load(&config).unwrap(),
            home.clone(),
            home.store().unwrap(),
            Compiler::InProcess,
        );
        work(opened.await.unwrap()).await;
    });
}
