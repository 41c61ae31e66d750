//! Against npm's `@modelcontextprotocol/server-everything`, which `.ci/install-mcp` installs.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;
use toolcell::Toolbox;

use super::names;
use crate::support::{Project, assert_has, repository};

struct Everything(Child, String);

impl Everything {
    fn start() -> Self {
        let mut command = Command::new("mcp-server-everything");
        command.arg("streamableHttp").env_clear().envs(std::env::var("PATH").map(|path| ("PATH", path)));
        command.env("NODE_OPTIONS", format!("--require {:?}", repository().join("tests/counterparts/loopback.cjs")));
        let mut child = command.stdout(Stdio::piped()).spawn().expect("run .ci/install-mcp, and put its bin on PATH");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| line.strip_prefix("port ").map(String::from));
        std::thread::spawn(move || lines.count());
        Self(child, format!("http://127.0.0.1:{}/mcp", port.unwrap_or_default()))
    }
}

impl Drop for Everything {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_reference_server_works_behind_the_gate() {
    let server = Everything::start();
    let rest = "read_tools = ['ev_get_*', 'ev_trigger_long_running_operation']\ntimeout = '8s'\n\
        [policy]\ndeny = ['ev_get_env']\n[tools.time]\nsource = 'builtin:time'";
    let project = Project::new(&format!("[tools.ev]\nsource = 'mcp:{}'\n{rest}", server.1));
    assert_eq!(project.run(&["pin", "--yes"]).ok()["remotes"][0]["skipped"], json!({}));
    project.run(&["pin", "--check"]).ok();
    let listed = names(&project);
    assert!(listed.contains(&"ev_echo".into()) && !listed.contains(&"ev_get_env".into()), "{listed:?}");

    let echo = |flags| project.call("ev_echo", json!({"message": "héllo\n世界"}), flags);
    echo(&[]).fails("unconfirmed");
    assert_eq!(echo(&["--yes", "--key", "k"]).text(), "Echo: héllo\n世界");
    assert_eq!(echo(&["--key", "k"]).ok()["replayed"], true);
    assert_has(project.call("ev_get_sum", json!({"a": 2, "b": 3}), &[]).text(), "5");
    project.call("ev_get_sum", json!({"a": "2"}), &[]).fails("invalid_arguments");
    assert_eq!(project.call("ev_get_tiny_image", json!({}), &[]).ok()["content"][1]["mimeType"], "image/png");
    let weather = project.call("ev_get_structured_content", json!({"location": "Chicago"}), &[]);
    assert!(weather.ok()["structured"]["temperature"].is_number());
    assert_eq!(project.call("ev_get_resource_reference", json!({}), &[]).ok()["content"][1]["type"], "resource");
    assert_has(project.call("ev_get_resource_links", json!({}), &[]).ok(), "resource_link");
    project.call("ev_trigger_long_running_operation", json!({"duration": 60, "steps": 1}), &[]).fails("timeout");

    struct Steps(std::sync::Mutex<Vec<toolcell::Notice>>);
    impl toolcell::Observer for Steps {
        fn notice(&self, _: &str, notice: toolcell::Notice) {
            self.0.lock().unwrap().push(notice);
        }
    }
    let steps = std::sync::Arc::new(Steps(vec![].into()));
    super::with_gate(&project, async |gate| {
        let call = toolcell::Call::new("ev_trigger_long_running_operation", json!({"duration": 0.3, "steps": 3}));
        gate.call(toolcell::Call { observer: Some(steps.clone()), ..call }).await.result.unwrap();
    });
    assert_eq!(steps.0.lock().unwrap().len(), 3);

    drop(server);
    assert_eq!(names(&project), listed);
    project.call("time_now", json!({}), &[]).ok();
    assert_has(echo(&["--yes"]).fails("tool_error"), "cannot connect");
    assert_eq!(project.run(&["calls"]).ok()["calls"], json!([]));
}
