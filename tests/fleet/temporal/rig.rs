//! A real Temporal development server on a free loopback port, and workers for it.

use std::process::{Child, Stdio};

use base64::prelude::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::postgres::{free_port, service};
use crate::support::{Project, until};

/// Dropping it kills the process, as `kill -9` does.
pub struct Process(pub Child);

impl Process {
    /// Returns once it has connected.
    pub fn worker(project: &Project) -> Self {
        let mut worker = Self(project.command(&["--json", "worker"]).stderr(Stdio::inherit()).spawn().unwrap());
        let said = serde_json::Deserializer::from_reader(worker.0.stdout.as_mut().unwrap()).into_iter::<Value>().next();
        let said = said.unwrap().unwrap();
        assert_eq!(said["ok"], true, "{said}");
        worker
    }

    /// Sends SIGTERM, and says whether it then ended well.
    pub fn terminate(mut self) -> bool {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// It keeps its workflows in memory.
pub struct Temporal {
    port: u16,
    pub server: Option<Process>,
}

impl Temporal {
    pub fn start() -> Self {
        let mut temporal = Self { port: free_port(), server: None };
        temporal.boot();
        temporal
    }

    pub fn boot(&mut self) {
        let mut server = service("temporal");
        server.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &self.port.to_string()]);
        server.args(["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]);
        server.env("TEMPORAL_VERSION_CHECK_DISABLED", "1").stdout(Stdio::null()).stderr(Stdio::null());
        self.server = Some(Process(server.spawn().unwrap()));
        until(|| self.ask(&["workflow", "list"]).is_some());
    }

    /// `[engine]`, with `more` of it.
    pub fn engine(&self, more: &str) -> String {
        format!("[engine]\ntemporal = '127.0.0.1:{}'\nlease = '2s'\n{more}\n", self.port)
    }

    fn ask(&self, args: &[&str]) -> Option<Value> {
        let address = format!("127.0.0.1:{}", self.port);
        let output = service("temporal").args(args).args(["--address", &address, "-o", "json"]).output().unwrap();
        output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap_or_default())
    }

    /// Returns once a worker of the project polls.
    pub fn worker(&self, project: &Project) -> Process {
        let worker = Process::worker(project);
        until(|| project.run(&["doctor"]).stdout.contains("is polled by"));
        worker
    }

    pub fn workflows(&self) -> Vec<Value> {
        self.ask(&["workflow", "list"]).unwrap().as_array().cloned().unwrap_or_default()
    }

    pub fn running(&self) -> usize {
        self.workflows().iter().filter(|it| it["status"] == "WORKFLOW_EXECUTION_STATUS_RUNNING").count()
    }

    /// All that it has of each workflow, with the payloads decoded.
    pub fn dump(&self) -> String {
        fn decode(value: &mut Value) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(decode),
                Value::Object(fields) => {
                    let data = fields.get("data").and_then(Value::as_str).map(|it| BASE64_STANDARD.decode(it).unwrap());
                    fields.values_mut().for_each(decode);
                    fields.extend(data.map(|data| ("data".into(), String::from_utf8_lossy(&data).into())));
                }
                _ => {}
            }
        }
        let with_history = |workflow: Value| {
            let [id, run] = ["workflowId", "runId"].map(|field| workflow["execution"][field].as_str().unwrap());
            [self.ask(&["workflow", "show", "-w", id, "-r", run]).unwrap(), workflow]
        };
        let mut all = self.workflows().into_iter().flat_map(with_history).collect();
        decode(&mut all);
        all.to_string()
    }
}
