//! The same tests against the same tools, written on each SDK: `tests/guests/kit` and `kit-LANGUAGE`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::build_copy;
use crate::support::mcp::{Client, text};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, repository};

macro_rules! suite {
    ($language:ident, $component:expr) => {
        mod $language {
            use super::*;

            static KIT: LazyLock<Kit> = LazyLock::new(|| Kit($component));

            suite! {
                declares_the_same_tools_and_needs,
                arguments_and_results_are_typed,
                returns_every_kind_of_part,
                has_a_context_logs_and_progress,
                each_call_starts_afresh,
                reads_only_what_is_declared_and_granted,
                changes_to_files_are_staged_confirmed_and_undone,
                its_effect_is_enforced,
                requests_go_only_where_they_may,
                a_secret_is_added_and_never_seen,
                a_retry_sends_no_request_twice,
            }
        }
    };
    ($($test:ident,)+) => {$(
        #[test]
        fn $test() {
            KIT.$test();
        }
    )+};
}

suite!(rust, repository().join("tests/guests/prebuilt/kit.wasm"));
suite!(python, build_copy("tests/guests/kit-python"));
suite!(js, build_copy("tests/guests/kit-js"));

const FILES: &str = "write = ['.']";

struct Kit(PathBuf);

impl Kit {
    fn project(&self, grants: &str) -> Project {
        let project = Project::kit(grants);
        fs::copy(&self.0, project.root.join("kit.wasm")).unwrap();
        project
    }

    fn declares_the_same_tools_and_needs(&self) {
        let outline = |component: &Path| {
            let reply = Project::new("").run(&["inspect", component.to_str().unwrap()]);
            let tools = reply.ok()["tools"].as_array().unwrap().iter().map(|tool| {
                let schema = &tool["input_schema"];
                let properties = schema["properties"].as_object().unwrap().iter();
                let arguments: Vec<_> = properties.map(|(name, field)| json!([name, field["description"]])).collect();
                let typed = !tool["output_schema"].is_null();
                json!([tool["name"], tool["description"], tool["effect"], arguments, schema["required"], typed])
            });
            assert!(reply.json["capabilities"].is_object(), "{reply:#?}");
            tools.chain([reply.json["capabilities"].clone()]).collect::<Vec<_>>()
        };
        assert_eq!(outline(&self.0), outline(&repository().join("tests/guests/prebuilt/kit.wasm")));
    }

    fn arguments_and_results_are_typed(&self) {
        let project = self.project("");
        let odd = "a \"quote\", \\, \0, é and 🦀\n";
        assert_eq!(project.call("kit_echo", json!({"text": odd}), &[]).text(), odd);
        let total = project.call("kit_sum", json!({"numbers": [1, 2.5]}), &[]);
        assert_eq!(total.ok()["structured"], json!({"sum": 3.5, "count": 2}));
        for wrong in [json!({}), json!({"numbers": ["1"]}), json!({"numbers": [], "more": 1})] {
            project.call("kit_sum", wrong, &[]).fails("invalid_arguments");
        }
        project.call("kit_flaky", json!({"succeed_on": 1, "post_url": null}), &[]).ok();
    }

    fn returns_every_kind_of_part(&self) {
        let reply = self.project("").call("kit_parts", json!({}), &[]);
        assert_eq!(reply.ok()["structured"], json!({"answer": 42}));
        assert_eq!(reply.json["content"].as_array().unwrap().len(), 7);
        assert_eq!(reply.json["content"], Project::kit("").call("kit_parts", json!({}), &[]).ok()["content"]);
    }

    fn has_a_context_logs_and_progress(&self) {
        let project = self.project("");
        let reply = project.call("kit_context", json!({}), &["--key", "k"]);
        let context = json!({"call_id": reply.field("call_id"), "key": "k", "attempt": 1, "caller": "local"});
        assert_eq!(reply.text().parse::<Value>().unwrap(), context);
        assert_has(project.call("kit_steps", json!({"count": 2}), &[]).stderr, "step 2");
        assert_eq!(project.call("kit_flood_log", json!({"count": 3000}), &[]).text(), "done");

        let mut client = Client::new(&project);
        let call = json!({"name": "kit_steps", "arguments": {"count": 1}, "_meta": {"progressToken": 7}});
        client.request("tools/call", call);
        let report = client.notifications.iter().find(|note| note["method"] == "notifications/progress").unwrap();
        let report = &report["params"];
        assert_eq!((report["progress"].as_f64(), report["total"].as_f64()), (Some(1.0), Some(1.0)));
        assert_eq!(report["message"], "step 1");
    }

    fn each_call_starts_afresh(&self) {
        let project = self.project("env = { REGION = 'eu', OTHER = 'x' }").with_env("HOST_ONLY", "x");
        assert_eq!(project.call("kit_env", json!({}), &[]).ok()["structured"], json!({"REGION": "eu"}));
        assert_eq!(self.project("").call("kit_env", json!({}), &[]).ok()["structured"], json!({}));
        let mut client = Client::new(&project);
        let [first, second] = [(); 2].map(|()| client.call("kit_random", json!({})));
        assert_ne!(text(&first), text(&second));
    }

    fn reads_only_what_is_declared_and_granted(&self) {
        let project = self.project(FILES);
        project.put("data/a", "né");
        project.put("undeclared", "x");
        for path in ["data/a", "./data/../data/a", "/data/a"] {
            let reply = project.call("kit_peek", json!({ "path": path }), &[]);
            assert_eq!((reply.text(), &reply.json["denied"]), ("né", &json!([])));
        }
        for (path, kind, denials) in [("data/missing", "not_found", 0), ("undeclared", "denied", 1)] {
            let reply = project.call("kit_peek", json!({ "path": path }), &[]);
            reply.fails("tool_error");
            assert_eq!(reply.json["error"]["kind"], kind, "{reply:#?}");
            assert_eq!(reply.json["denied"].as_array().unwrap().len(), denials, "{reply:#?}");
        }
    }

    fn changes_to_files_are_staged_confirmed_and_undone(&self) {
        let project = self.project(FILES);
        project.put("data/out/a", "old and longer");
        let save = |flags| project.call("kit_save", json!({"path": "data/out/a", "text": "new"}), flags);
        assert_has(&save(&["--dry-run"]).ok()["effects"], "data/out/a");
        save(&[]).fails("unconfirmed");
        assert_eq!(project.get("data/out/a").unwrap(), "old and longer");
        let saved = save(&["--yes"]);
        assert_eq!((saved.text(), project.get("data/out/a").unwrap().as_str()), ("saved", "new"));
        assert_eq!(saved.json["denied"], json!([]));
        project.run(&["undo", saved.field("call_id")]).ok();
        assert_eq!(project.get("data/out/a").unwrap(), "old and longer");
    }

    fn its_effect_is_enforced(&self) {
        let server = Server::counting();
        let project = self.project(&(server.grant() + FILES));
        project.put("data/out/a", "old");
        project.call("kit_sneaky_save", json!({"path": "data/out/a", "text": "new"}), &["--yes"]).fails("tool_error");
        project.call("kit_sneaky_post", json!({"url": server.at("/api/a")}), &["--yes"]).fails("tool_error");
        project.call("kit_post", json!({"url": server.at("/api/a"), "body": "x"}), &[]).fails("unconfirmed");
        assert_eq!((project.get("data/out/a").unwrap().as_str(), server.seen().len()), ("old", 0));
        project.call("kit_wipe", json!({}), &[]).fails("unconfirmed");
        assert_eq!(project.call("kit_wipe", json!({}), &["--yes"]).text(), "wiped");
    }

    fn requests_go_only_where_they_may(&self) {
        let server = Server::start(|request| match request.path.as_str() {
            "/api/near" => Response::Full(302, vec![("location", "end?a=1".into())], "moved".into()),
            "/api/far" => Response::Full(302, vec![("location", "/undeclared".into())], String::new()),
            "/api/missing" => Response::Full(404, vec![], "gone".into()),
            path => Response::ok(format!("{path}{}", request.body)),
        });
        let project = self.project(&server.grant());
        let get = |path| project.call("kit_get", json!({"url": server.at(path)}), &[]);
        assert_eq!(get("/api/near").text(), "200 /api/end?a=1");
        assert_eq!(get("/api/missing").text(), "404 gone");
        for refused in [get("/undeclared"), get("/api/far")] {
            refused.fails("tool_error");
            assert_eq!(refused.json["error"]["kind"], "denied", "{refused:#?}");
            assert_has(&refused.json["denied"], "/undeclared");
        }
        assert!(server.seen().iter().all(|request| request.path.starts_with("/api/")));
        // Longer than one write or read of a stream.
        let body = "é".repeat(50_000);
        let posted = project.call("kit_post", json!({"url": server.at("/api/"), "body": body}), &["--yes"]);
        assert!(posted.text() == format!("200 /api/{body}"), "the body came back changed");
    }

    fn a_secret_is_added_and_never_seen(&self) {
        let server = Server::start(|request| Response::ok(format!("{:?}", request.headers.get("authorization"))));
        let to = server.at("/api/private/**");
        let secret =
            format!("secrets = [{{ from = 'env:T', to = '{to}', header = 'Authorization', prefix = 'Bearer ' }}]");
        let project = self.project(&(server.grant() + &secret)).with_env("T", "a-long-test-token");
        let get = |path| project.call("kit_get", json!({"url": server.at(path)}), &[]);
        assert!(!get("/api/private/me").text().contains("a-long-test-token"));
        assert_eq!(server.seen()[0].headers["authorization"], "Bearer a-long-test-token");
        assert_eq!(get("/api/public").text(), "200 None");
    }

    fn a_retry_sends_no_request_twice(&self) {
        let server = Server::counting();
        let project = self.project(&server.grant());
        let arguments = json!({"succeed_on": 2, "post_url": server.at("/api/once")});
        let call = || project.call("kit_flaky", arguments.clone(), &["--yes", "--key", "k"]);
        let failed = call();
        failed.fails("tool_error");
        let error = &failed.json["error"];
        assert_eq!(
            json!([error["message"], error["kind"], error["retryable"]]),
            json!(["attempt 1 failed", "flaky", true])
        );
        assert_eq!(call().text(), "succeeded on attempt 2");
        assert_eq!((&call().ok()["replayed"], server.count("POST")), (&json!(true), 1));
    }
}
