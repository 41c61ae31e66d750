//! `/metrics`, and `traceparent`. What a collector receives is checked in `clients`.

use serde_json::json;

use super::{KEYS, Team, mcp, model, user};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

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
        "active_runs 0",
    ] {
        assert_has(&metrics, &format!("\ntoolcell_{line}\n"));
    }
    assert!(!metrics.contains("chosen") && !metrics.contains("ann"), "{metrics}");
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
