//! JavaScript and TypeScript: the templates, the examples, and the runtime beside Node's.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{anonymous_component, from_nothing_to_a_call, refusal, run_in, with_toolchains, without_toolchains};
use crate::support::mcp::Client;
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, repository};

/// Runs `program` in `folder`, and gives what it printed.
fn natively(project: &Project, folder: &str, program: &str, args: &[&str]) -> String {
    let mut command = with_toolchains(project.around(Command::new(program)));
    let reply = Reply::from(command.args(args).current_dir(project.root.join(folder)));
    assert_eq!(reply.status, 0, "{reply:#?}");
    reply.stdout
}

/// Builds a copy of an example's `files`, with `edit` applied to each, and runs its unit tests.
fn example(name: &str, files: &[&str], edit: impl Fn(String) -> String) -> Project {
    let project = Project::new("");
    for file in ["package.json", "toolcell.toml"].iter().chain(files) {
        project.put(file, edit(fs::read_to_string(repository().join("examples").join(name).join(file)).unwrap()));
    }
    run_in(&project, ".", &["--config", "toolcell.toml", "build"]).ok();
    assert_has(natively(&project, ".", "npm", &["test"]), "fail 0");
    project
}

#[test]
fn the_typescript_template_works_and_mistakes_in_it_are_explained() {
    let project = from_nothing_to_a_call("ts");
    assert_has(natively(&project, "demo", "npm", &["test"]), "pass 1");

    anonymous_component(&project);

    let refusal = |from, to| refusal(&project, "demo/src/index.ts", from, to);
    assert_has(refusal("name.trim()", "name.toFixed()"), "'toFixed' does not exist on type 'string'");
    assert_has(refusal("// List", "import 'node:net'; //"), "a cell has no `node:net`");
    let early = refusal("{ greet } })", "{ greet }, env: ['A'] }); export const a = process.env.B ?? process.env.A");
    assert_has(&early, "`process.env.A` is used by top-level code");
    assert_has(&early, "at src/index.ts:15");
}

#[test]
fn the_javascript_template_works_and_its_runtime_agrees_with_node() {
    let project = Project::new("");
    project.run(&["new", "demo", "--lang", "js"]).ok();
    // One build serves for both, since each takes long to compile.
    let source = project.get("demo/src/index.js").unwrap().replace(
        "component({ tools: { greet } })",
        "component({ tools: { greet, ...probe }, write: ['out'], http: ['*'], env: ['REGION'] })",
    );
    project.put("demo/src/index.js", source + "import * as probe from './probe.js';");
    project.put("demo/src/probe.js", fs::read(repository().join("tests/guests/probe-js/src/probe.js")).unwrap());
    run_in(&project, "demo", &["build"]).ok();
    assert_has(natively(&project, "demo", "npm", &["test"]), "pass 1");

    let server = Server::start(|request| match request.path.trim_start_matches('/') {
        "silent" => Response::Hang,
        "loop" => Response::Full(302, vec![("location", "/loop".into())], String::new()),
        path => match path.parse() {
            Ok(status) => Response::Full(status, vec![("location", "/echo".into())], String::new()),
            Err(_) if request.method == "HEAD" => Response::ok(""),
            Err(_) => {
                let cookies = vec![("set-cookie", "a=1".into()), ("set-cookie", "b=2".into())];
                Response::Full(200, cookies, format!("{} {path} {}", request.method, request.body))
            }
        },
    });
    let section = "[tools.demo]\nsource = 'demo/demo.wasm'\nwrite = ['out']\nenv = { REGION = 'eu' }\n";
    project.put("toolcell.toml", format!("{section}{}", server.grant()));
    assert_has(project.call("demo_greet", json!({"name": "Ada"}), &[]).text(), "Ada");

    let arguments = json!({"base": server.url});
    for (tool, arguments, step, expected) in
        [("files", json!({}), "many", 1100), ("web", arguments, "large", 3_000_010)]
    {
        let script = format!("import('./src/probe.js').then((m) => m.{tool}.run({arguments})).then(JSON.stringify)");
        let printed = natively(&project, "demo", "node", &["-e", &format!("{script}.then(console.log)")]);
        let in_node: Value = printed.parse().unwrap();
        assert_eq!(in_node[step], expected);
        assert_eq!(project.call(&format!("demo_{tool}"), arguments, &["--yes"]).ok()["structured"], in_node);
    }

    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let mut client = Client::new(&project);
    let [first, second] = [(); 2].map(|()| client.call("demo_fresh", json!({}))["structuredContent"].clone());
    assert!(first["id"] != second["id"] && first["random"] != second["random"], "{first} {second}");
    assert!(["now", "date"].iter().all(|clock| u128::from(first[clock].as_u64().unwrap()) >= before), "{first}");
    assert_eq!(first["env"], json!({"REGION": "eu"}));

    assert_eq!(project.call("demo_letters", json!({}), &[]).text(), r#"["Ünï","語"]"#);
    let line = project.get("demo/src/probe.js").unwrap().lines().position(|line| line.contains("too far")).unwrap() + 1;
    for in_timer in [false, true] {
        let trace = project.call("demo_crash", json!({ "in_timer": in_timer }), &[]).fails("tool_error");
        assert_has(trace, &format!("RangeError: too far: the root of it\n    at explode (src/probe.js:{line})"));
    }
}

#[test]
fn a_missing_node_is_named_with_its_fix() {
    assert_has(without_toolchains("js"), "install Node.js");
}

#[test]
fn the_api_client_never_sees_its_token() {
    let server = Server::start(|request| {
        let issue = json!({"number": 7, "title": request.headers["authorization"], "state": "open", "html_url": "u"});
        Response::ok(if request.method == "GET" { json!([issue]) } else { issue }.to_string())
    });
    let files = ["tsconfig.json", "src/index.ts", "src/index.test.ts"];
    let project = example("github-issues", &files, |text| text.replace("https://api.github.com", &server.url));
    let project = project.with_env("GITHUB_TOKEN", "a-long-and-private-token");

    let listed = project.call("github_list", json!({"repo": "acme/pipes"}), &[]);
    assert_has(&listed.ok()["structured"]["issues"][0]["title"], "[redacted]");
    let create = |flags| project.call("github_create", json!({"repo": "acme/pipes", "title": "It leaks"}), flags);
    create(&[]).fails("unconfirmed");
    assert_eq!(create(&["--yes"]).ok()["structured"]["number"], 7);
    let [get, post] = &server.seen()[..] else { panic!("{:?}", server.seen()) };
    assert_eq!(get.path, "/repos/acme/pipes/issues?state=open&page=1");
    assert_eq!(get.headers["authorization"], "Bearer a-long-and-private-token");
    assert_eq!(post.body, r#"{"title":"It leaks"}"#);
}

#[test]
fn the_csv_example_summarises_a_file() {
    let project = example("csv-summary", &["src/index.js", "src/index.test.js", "data/sales.csv"], |text| text);
    project
        .put("data/saved.csv", format!("\u{feff}{}\r\n", project.get("data/sales.csv").unwrap().replace('\n', "\r\n")));
    for path in ["data/sales.csv", "data/saved.csv"] {
        let reply = project.call("csv_summary", json!({ "path": path }), &[]);
        let columns = &reply.ok()["structured"]["columns"];
        assert_eq!((&columns[0]["name"], &columns[0]["distinct"]), (&json!("city"), &json!(3)));
        assert_eq!(columns[2], json!({"name": "units", "empty": 1, "min": 40, "max": 120, "sum": 240, "mean": 80}));
    }
    project.put("data/broken.csv", "a,b\n1");
    assert_has(project.call("csv_summary", json!({"path": "data/broken.csv"}), &[]).fails("tool_error"), "line 2");
}
