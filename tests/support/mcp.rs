//! An MCP client on stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::Project;

pub struct Client {
    pub child: Child,
    output: BufReader<ChildStdout>,
    /// Goes into every request's `_meta`, as revision 2026-07-28 wants.
    meta: Value,
    last_id: u64,
    pub notifications: Vec<Value>,
}

impl Client {
    /// At revision 2025-06-18, with no capabilities.
    pub fn new(project: &Project) -> Self {
        Self::with_handshake(project.command(&["mcp"]), "2025-06-18", json!({})).0
    }

    /// At revision 2025-06-18, able to ask its user.
    pub fn eliciting(project: &Project) -> Self {
        Self::with_handshake(project.command(&["mcp"]), "2025-06-18", json!({"elicitation": {}})).0
    }

    pub fn with_handshake(command: Command, revision: &str, capabilities: Value) -> (Self, Value) {
        let mut client = Self::spawn(command, json!({}));
        let info = json!({"name": "test", "version": "1"});
        let hello = client.request(
            "initialize",
            json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info}),
        );
        client.send(json!({"method": "notifications/initialized"}));
        (client, hello["result"].clone())
    }

    /// At revision 2026-07-28, which has no handshake.
    pub fn stateless(project: &Project, capabilities: Value) -> Self {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        });
        Self::spawn(project.command(&["mcp"]), meta)
    }

    fn spawn(mut command: Command, meta: Value) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, meta, last_id: 0, notifications: vec![] }
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(&message.to_string());
    }

    pub fn send_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a request without waiting, and returns its id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        for (name, value) in self.meta.as_object().unwrap() {
            params["_meta"][name] = value.clone();
        }
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn begin_steps(&mut self, steps: &[&[&str]]) -> u64 {
        self.begin("tools/call", json!({"name": "probe_run", "arguments": {"steps": steps}}))
    }

    /// The next response or request. Notifications are put aside.
    pub fn receive(&mut self) -> Value {
        loop {
            let mut line = String::new();
            assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "the server closed its output");
            let message: Value = line.parse().unwrap();
            if message.get("id").is_some() {
                return message;
            }
            self.notifications.push(message);
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.begin(method, params);
        self.receive()
    }

    /// The result of a call.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    pub fn steps(&mut self, steps: &[&[&str]]) -> Value {
        self.call("probe_run", json!({ "steps": steps }))
    }

    /// Waits for a question, answers it, and returns its message.
    #[track_caller]
    pub fn answer(&mut self, result: Value) -> String {
        let question = self.receive();
        assert_eq!(question["method"], "elicitation/create", "{question}");
        self.send(json!({"id": question["id"], "result": result}));
        question["params"]["message"].as_str().unwrap().into()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The first text of a result.
#[track_caller]
pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

/// The code of a call that failed.
pub fn code(result: &Value) -> &str {
    result["_meta"]["toolcell/error"]["code"].as_str().filter(|_| result["isError"] == true).unwrap_or("ok")
}
