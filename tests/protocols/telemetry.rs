//! `/metrics`, and `traceparent`. What a collector receives is checked in `clients`.

use serde_json::json;

use super::{KEYS, Team, mcp, model, user};
use crate::agent::agent;
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

#[test]
fn metrics_count_work_under_names_that_no_caller_chooses() {
    let api = Server::counting();
    let team = Team::with_agent(&model(&api), &api, "");
    team.ann.post("/v1/chat/completions", json!({"model": "chosen", "messages": user("chosen")}));
    mcp(&team.ann, "tools/call", json!({"name": "probe_run", "arguments": {"steps": [["read", "chosen"]]}}));
    team.ann.post("/v1/tools/chosen", json!({}));
    team.ann.send("chosen", "/chosen", &[], "");
    assert_eq!([team.served.anonymous().get("/metrics").status, team.ann.get("/metrics").status], [401, 403]);

    let metrics = team.served.get("/metrics").body;
    for line in [
        r#"tool_calls_total{tool="probe_run",outcome="ok"} 1"#,
        r#"tool_calls_total{tool="other",outcome="unknown_tool"} 1"#,
        r#"tool_call_duration_seconds_count{tool="probe_run"} 1"#,
        r#"tool_denials_total{tool="probe_run"} 1"#,
        r#"model_tokens_total{model="mock/m",type="input"} 10"#,
        r#"http_requests_total{route="/v1/tools/{name}",method="POST",status="404"} 1"#,
        r#"http_refusals_total{status="401"} 1"#,
        r#"runs_total{agent="agent",outcome="ok"} 1"#,
        "active_runs 0",
    ] {
        assert_has(&metrics, &format!("\ntoolcell_{line}\n"));
    }
    assert!(!metrics.contains("chosen") && !metrics.contains("ann"), "{metrics}");
}

#[test]
fn traceparent_is_passed_on_even_with_traces_off() {
    let api = Server::counting();
    let model = model(&api);
    let team = Team::new(&format!("{}{}[policy]\napprove = ['*']", api.grant(), agent(&model.url, "")));
    let body = json!({"messages": user("pay 1")}).to_string();
    team.ann.send("POST", "/invocations", &[("traceparent", PARENT), ("tracestate", "a=1")], &body);
    let get = json!({"steps": [["http", "GET", api.at("/"), ""]]});
    mcp(&team.ann, "tools/call", json!({"name": "probe_run", "arguments": get, "_meta": {"traceparent": PARENT}}));
    let parents =
        |server: &Server| server.seen().iter().map(|it| it.headers.get("traceparent").cloned()).collect::<Vec<_>>();
    assert_eq!([parents(&model), parents(&api)], [(); 2].map(|()| vec![Some(PARENT.to_owned()); 2]));
    assert!(model.seen()[0].headers["tracestate"] == "a=1" && !api.seen()[0].headers.contains_key("tracestate"));

    team.ann.send("POST", "/invocations", &[("traceparent", "junk")], &body);
    assert_eq!(parents(&model)[2], None);
}

#[test]
fn a_collector_that_fails_or_a_setting_that_is_not_ours_is_only_a_warning() {
    let collector = Server::start(|_| Response::Full(400, vec![], String::new()));
    let start = |name: &str, value: &str| {
        let project = Project::kit(KEYS).with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        let team = Team::of(project.with_env("OTEL_BSP_SCHEDULE_DELAY", "10").with_env(name, value));
        team.ann.post("/v1/tools/kit_random", json!({})).ok();
        team
    };
    for (name, value) in
        [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]
    {
        let mut team = start(name, value);
        team.served.terminate();
        assert!(team.served.child.wait().unwrap().success() && collector.seen().is_empty());
    }
    let team = start("OTEL_EXPORTER_OTLP_HEADERS", "x-key=abc");
    until(|| team.served.log().contains("takes no spans"));
    assert_eq!([&collector.seen()[0].path, &collector.seen()[0].headers["x-key"]], ["/v1/traces", "abc"]);
}

#[test]
fn a_running_server_stops_exporting_when_its_ceiling_changes() {
    let collector = Server::start(|_| Response::ok(""));
    let project = Project::kit("").with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let project = project.with_env("OTEL_BSP_SCHEDULE_DELAY", "10");
    project.put("ceiling.toml", format!("http = ['POST {}/**']", collector.url));
    let mut command = project.command(&["--ceiling", "ceiling.toml"]);
    let served = Served::from(command.env("TOOLCELL_TOKEN", TOKEN));
    let call = || served.post("/v1/tools/kit_random", json!({}));
    call().ok();
    until(|| !collector.seen().is_empty());
    project.put("ceiling.toml", "http = []");
    until(|| call().status == 200 && served.log().contains("spans are dropped: the OTLP endpoint needs"));
}
