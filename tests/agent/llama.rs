//! `ask` against a real llama-server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::agent;
use crate::support::{Project, assert_has, repository, until};

struct Llama(Child);

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn is_ready(port: u16) -> std::io::Result<bool> {
    let (mut stream, mut status) = (TcpStream::connect(("127.0.0.1", port))?, [0; 12]);
    stream.write_all(b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n")?;
    stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
}

#[test]
fn ask_completes_a_tool_round_trip() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut serve = Command::new(repository().join("tests/counterparts/llama/serve"));
    let mut llama = Llama(serve.args([port.to_string(), "2048".into()]).stdout(Stdio::null()).spawn().unwrap());
    until(|| {
        assert!(llama.0.try_wait().unwrap().is_none(), "llama-server ended while it started");
        is_ready(port).unwrap_or(false)
    });
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let agent = agent(&format!("http://127.0.0.1:{port}"), "max_output_tokens = 200\nbudget.model_calls = 3");
        let grants = "env = { REGION = 'Normandy' }\n[policy]\nallow = ['kit_env']";
        let project = Project::kit(&format!("{grants}\n{}", agent.replace("openai-chat", api)));
        // A model this small calls a tool only when told exactly how.
        let reply = project.run(&["ask", "Call kit_env. Reply only with <tool_call>."]);
        assert_eq!(reply.ok()["calls"][0]["ok"], true, "{api}: {reply:#?}");
        assert_has(reply.field("output"), "Normandy");
    }
}
