//! What the docs promise of default settings, where no other suite holds it.

use serde_json::{Value, json};

use crate::agent::{agent, calls, model, said, says};
use crate::support::mcp::Client;
use crate::support::serve::Served;
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has};

#[test]
fn no_tool_writes_the_certificates_that_a_secret_url_names() {
    let project = Project::probe("write = ['data']\n[connections.db]\npostgres = 'env:DATABASE_URL'")
        .with_env("DATABASE_URL", "postgres://app@db.example/shop?sslrootcert=data%2Fca.pem")
        .with_env("SSL_CERT_FILE", "data/roots.pem");
    let steps = ["data/ca.pem", "data/roots.pem", "data/other.pem"].map(|file| ["write", file, "mine"]);
    assert_eq!(project.steps(&steps.each_ref().map(|step| &step[..]), &["--yes"]).verdicts(), ["err", "err", "ok"]);
}

#[test]
fn a_data_agent_is_told_only_of_tables_that_its_tools_reach() {
    for (policy, own, is_told) in [("", "", true), ("deny = ['sql_*']", "", false), ("", "tools = ['probe_*']", false)]
    {
        let model = model(&[says("done")]);
        let project = Project::probe(&format!(
            "[policy]\n{policy}\n[connections.db]\nsqlite = 'shop.db'\ntables.wages = ['amount(INT)']
             [tools.sql]\nsource = 'builtin:sql'\nsql_read = ['db']\n{}",
            agent(&model.url, &format!("data.connections = ['db']\n{own}"))
        ));
        project.put("shop.db", "");
        project.run(&["ask", "go"]).ok();
        assert_eq!(said(&model).concat().contains("wages"), is_told, "{policy}{own}");
    }
}

#[test]
fn a_reply_that_meets_the_end_of_the_window_is_asked_for_again_with_a_shorter_prompt() {
    let message = |block: Value, stop: &str| {
        let body = json!({"content": [block], "stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 5}});
        Response::Full(200, vec![("content-type", "application/json".into())], body.to_string())
    };
    let read = json!({"type": "tool_use", "id": "a", "name": "probe_run", "input": {"steps": [["read", "data/a"]]}});
    let model = model(&[
        message(read, "tool_use"),
        message(json!({"type": "text", "text": "half"}), "model_context_window_exceeded"),
        message(json!({"type": "text", "text": "whole"}), "end_turn"),
    ]);
    let config = agent(&model.url, "").replace("openai-chat", "anthropic");
    let project = Project::probe(&format!("read = ['data']\n{config}"));
    project.put("data/a", "word ".repeat(4000));
    assert_eq!(project.run(&["ask", "go"]).ok()["output"], "whole");
    let sent = model.seen();
    assert!(sent[2].body.len() < sent[1].body.len() && !sent[2].body.contains("half"));
}

#[test]
fn mcp_serve_and_resume_end_their_remote_sessions() {
    let far = Server::start(|request| {
        let message: Value = request.body.parse().unwrap_or_default();
        let result = match message["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": "2025-06-18"}),
            Some("tools/list") => json!({"tools": [{"name": "look", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => json!({"content": []}),
            Some("server/discover") => return Response::Full(404, vec![], String::new()),
            _ => return Response::Full(202, vec![], String::new()),
        };
        let body = json!({"id": message["id"], "result": result}).to_string();
        Response::Full(200, vec![("mcp-session-id", request.number.to_string())], body)
    });
    let refusal = Response::Full(401, vec![], String::new());
    let model = model(&[refusal, calls(&[("a", "far_look", json!({}))]), says("done")]);
    let project =
        Project::new(&format!("[tools.far]\nsource = '{}'\neffect = 'read'\n{}", far.url, agent(&model.url, "")));
    project.run(&["pin", "--yes"]).ok();
    assert_eq!(far.count("DELETE"), 1);

    let mut client = Client::new(&project);
    client.call("far_look", json!({}));
    drop(client.child.stdin.take());
    client.child.wait().unwrap();
    assert_eq!(far.count("DELETE"), 2);

    let mut served = Served::start(&project);
    served.post("/v1/tools/far_look", json!({})).ok();
    served.terminate();
    served.child.wait().unwrap();
    assert_eq!(far.count("DELETE"), 3);

    project.run(&["ask", "go", "--run-id", "r"]).fails("model");
    project.run(&["resume", "r"]).ok();
    assert_eq!(far.count("DELETE"), 4);
}

#[test]
fn an_address_in_dotenv_that_cannot_be_read_stops_the_load_and_other_lines_do_not() {
    let project = Project::new("");
    project.put(".env", "DATABASE_URL=postgres://${USER}@db/shop\n");
    let passed_over = project.run(&["tools"]);
    passed_over.ok();
    assert_has(passed_over.stderr, ".env:1 is not used");
    for variable in ["OPENAI_BASE_URL", "TOOLCELL_STORE", "https_proxy"] {
        project.put(".env", format!("A=1\nexport {variable}=${{GATEWAY}}/hunter2\n"));
        let said = project.run(&["tools"]).fails("config");
        assert!(said.contains(&format!(".env:2: `{variable}`")) && !said.contains("hunter2"), "{said}");
    }
}
