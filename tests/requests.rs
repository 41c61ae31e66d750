//! HTTP and secrets through real guests. The HTTP layer has finer tests of its own.

use serde_json::json;

use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has};

const TOKEN: &str = "ghp_0123456789abcdefghij";

/// Sends back the credentials that it was sent.
fn mirror() -> Server {
    Server::start(|request| {
        Response::ok(format!("{} {}", request.path, request.headers.get("authorization").map_or("none", |value| value)))
    })
}

fn bearer(from: &str, to: &str) -> String {
    format!("secrets = [{{ from = '{from}', to = '{to}', header = 'Authorization', prefix = 'Bearer ' }}]\n")
}

#[test]
fn the_first_call_under_a_grant_succeeds_and_method_scheme_port_and_path_all_count() {
    let (server, other) = (Server::counting(), Server::counting());
    let project = Project::probe(&format!("http = ['GET {}/a/**']", server.url));
    let tries = [
        ("GET", server.at("/a/x")),
        ("POST", server.at("/a/x")),
        ("GET", server.at("/b/x")),
        ("GET", server.at("/a/..%2Fb")),
        ("GET", server.at("/a/x").replace("http:", "https:")),
        ("GET", other.at("/a/x")),
    ];
    let steps: Vec<_> = tries.iter().map(|(method, url)| ["http", method, url, ""]).collect();
    let reply = project.call("probe_run", json!({ "steps": steps }), &["--yes"]);
    assert_eq!(reply.verdicts(), ["ok", "err", "err", "err", "err", "err"]);
    assert_eq!((server.seen().len(), other.seen().len(), reply.json["denied"].as_array().unwrap().len()), (1, 0, 5));
}

#[test]
fn an_empty_list_and_a_wildcard_host_do_not_reach_this_machine() {
    let server = Server::counting();
    for grant in ["http = []", "http = ['GET http://**:*/**']"] {
        let by_name = format!("http://localhost:{}/", server.port);
        let reply =
            Project::probe(grant).steps(&[&["http", "GET", &server.at("/"), ""], &["http", "GET", &by_name, ""]], &[]);
        assert_eq!((reply.verdicts(), reply.json["denied"].as_array().unwrap().len()), (vec!["err"; 2], 2));
    }
    assert!(server.seen().is_empty());
}

#[test]
fn each_hop_of_a_redirect_is_checked() {
    let elsewhere = Server::counting();
    let away = elsewhere.at("/api/x");
    let server = Server::start(move |request| match request.path.as_str() {
        "/api/near" => Response::Full(302, vec![("location", "/api/end".into())], String::new()),
        "/api/far" => Response::Full(302, vec![("location", away.clone())], String::new()),
        _ => Response::ok("end"),
    });
    let project = Project::kit(&server.grant());
    assert_eq!(project.call("kit_get", json!({"url": server.at("/api/near")}), &[]).text(), "200 end");
    let far = project.call("kit_get", json!({"url": server.at("/api/far")}), &[]);
    far.fails("tool_error");
    assert_has(&far.json["denied"], &elsewhere.url);
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn a_write_request_is_confirmed_however_it_is_dressed_unless_marked_as_a_read() {
    let server = Server::counting();
    let project = Project::probe(&format!("{}http_reads = ['POST {}/search']", server.grant(), server.url));
    let url = server.at("/a");
    let overridden: &[&[&str]] = &[&["header", "X-HTTP-Method-Override", "DELETE"], &["http", "GET", &url, ""]];
    for steps in [&[&["http", "POST", &url, ""][..]][..], &[&["http", "GET", &url, "a body"]], overridden] {
        project.steps(steps, &[]).fails("unconfirmed");
    }
    assert!(server.seen().is_empty());
    assert_eq!(project.steps(&[&["http", "POST", &server.at("/search"), "q"]], &[]).ok()["effects"], json!([]));
    let large = "x".repeat(100_000);
    project.steps(&[&["http", "POST", &url, &large]], &["--yes"]).ok();
    assert_eq!(server.seen()[1].body, large);
}

#[test]
fn a_secret_reaches_its_destination_and_nothing_else() {
    let server = mirror();
    let in_query = format!("{{ from = 'env:TOKEN', to = '{}/query', query = 'key' }}]", server.url);
    let secrets = bearer("env:TOKEN", &server.at("/in/**")).replace("}]", &format!("}}, {in_query}"));
    let project =
        Project::probe(&(server.grant() + &secrets)).with_env("TOKEN", TOKEN).with_env("TOOLCELL_LOG", "debug");
    let [inside, outside, query] = ["/in/x", "/out/ghp_sample00000000000000", "/query"].map(|path| server.at(path));
    let steps: &[&[&str]] =
        &[&["http-reversed", "GET", &inside], &["http", "GET", &outside, ""], &["http", "POST", &query, ""], &["env"]];
    let reply = project.steps(steps, &["--yes", "--key", "k"]);
    assert_eq!(reply.verdicts(), ["ok"; 4]);
    let seen = server.seen();
    assert_eq!(
        (&seen[0].headers["authorization"], seen[1].headers.get("authorization")),
        (&format!("Bearer {TOKEN}"), None)
    );
    assert_eq!(seen[2].path, format!("/query?key={TOKEN}"));
    let stored = project.stored();
    assert_has(&stored, "/query");
    for text in [&reply.stdout, &reply.stderr, &stored] {
        assert!(!text.contains("0123456789") && !text.contains("9876543210"));
    }
}

#[test]
fn a_secret_comes_from_a_file_a_dotenv_or_the_store_with_no_desktop() {
    for from in ["file:token", "env:IN_DOTENV", "secret:STORED"] {
        let server = mirror();
        let project = Project::probe(&(server.grant() + &bearer(from, &server.at("/**"))));
        let get = || project.steps(&[&["http", "GET", &server.at("/"), ""]], &[]);
        assert_has(get().fails("config"), from);
        assert!(server.seen().is_empty());
        project.put("token", format!("\u{feff}{TOKEN}\r\n"));
        project.put(".env", format!("\u{feff}# keys\r\n\r\nOTHER not for us\r\nexport IN_DOTENV=\"{TOKEN}\"\r\n"));
        Reply::with_input(&mut project.command(&["--json", "secret", "set", "STORED"]), format!("{TOKEN}\n")).ok();
        assert_eq!(project.run(&["secret", "list"]).ok()["secrets"], json!(["STORED"]));
        assert_has(get().stderr, ".env:3 is not used");
        assert_eq!(server.seen()[0].headers["authorization"], format!("Bearer {TOKEN}"));
    }
}

#[test]
fn an_sdk_tool_gets_only_the_secrets_that_it_declares_and_names_a_missing_one() {
    let server = mirror();
    let get = |project: &Project, path: &str| project.call("kit_get", json!({"url": server.at(path)}), &[]);
    assert_has(get(&Project::kit(&server.grant()), "/api/private/a").fails("config"), "KIT_TOKEN");
    let project = Project::kit(&(server.grant() + &bearer("env:TOKEN", &server.at("/**")))).with_env("TOKEN", TOKEN);
    assert_eq!(get(&project, "/api/public").text(), "200 /api/public none");
    assert_has(get(&project, "/api/private/a").text(), "Bearer ");
    assert_eq!(server.seen().len(), 2);
}

#[test]
fn the_audit_chain_holds_no_query() {
    let server = Server::counting();
    let project = Project::probe(&format!("write = ['data']\nhttp = ['POST {}/pay']", server.url));
    let [allowed, denied] = ["/pay?card=private", "/other?card=private"].map(|path| server.at(path));
    let steps: &[&[&str]] = &[&["http", "GET", &denied, ""], &["write", "data/a", ""], &["http", "POST", &allowed, ""]];
    for flag in ["--dry-run", "--yes"] {
        assert_eq!(project.steps(steps, &[flag]).ok()["effects"][0]["url"], allowed);
    }
    let chain = project.sql("SELECT entry FROM audit");
    assert!(chain.contains("/pay") && chain.contains("/other") && !chain.contains("private"), "{chain}");
}
