use serde_json::json;

use super::model::{agent, obedient};
use super::{FILES, answer, as_user, each, key, write_note};
use crate::support::serve::{Served, TOKEN};
use crate::support::{Project, Reply, assert_has, until};

#[test]
fn every_route_but_the_probes_and_discovery_needs_a_token() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let document = served.get("/openapi.json").json;
    let documented = document["paths"].as_object().unwrap().keys().map(|path| path.replace(['{', '}'], ""));
    let others =
        ["/", "/mcp", "/metrics", "/openapi.json", "/console/app.js", "/nothing", "/healthz/../v1/me", "//healthz"];
    for path in documented.chain(others.map(Into::into)) {
        let is_open = ["/healthz", "/readyz"].contains(&&*path) || path.starts_with("/.well-known/");
        for method in ["GET", "POST", "DELETE", "OPTIONS"] {
            for client in
                [served.anonymous(), served.with_token("wrong"), served.with_token(&TOKEN[1..]), served.with_token("")]
            {
                let answer = client.send(method, &path, &[], "");
                let is_refused = answer.status == 401 && answer.headers["www-authenticate"].starts_with("Bearer ");
                assert_eq!(is_refused, !(is_open && method == "GET"), "{method} {path}: {answer:?}");
            }
        }
    }
    served.anonymous().get("/healthz").ok();
    served.anonymous().get("/readyz").ok();
    served.anonymous().get(&format!("/v1/me?token={TOKEN}&access_token={TOKEN}")).fails(401, "unauthenticated");
    served.send("GET", "/v1/me", &[("authorization", &format!("bearer  {TOKEN}"))], "").ok();
    assert!(!served.log().contains(TOKEN) && !served.console.contains(TOKEN));
}

#[test]
fn it_makes_a_token_unless_it_has_other_ways_in() {
    let project = Project::kit("");
    let (served, other) = (Served::from(&mut project.command(&[])), Served::from(&mut project.command(&[])));
    let token = served.console.strip_prefix(&format!("{}/#token=", served.url)).unwrap();
    let me = served.with_token(token).get("/v1/me");
    assert_eq!((me.at("/user"), &me.json["roles"]), ("local", &json!(["approver", "auditor"])));
    other.with_token(token).get("/v1/me").fails(401, "unauthenticated");
    assert!(!served.log().contains(token));

    let team = Project::kit(&key("alice", ""));
    let served = Served::from(&mut team.command(&[]));
    assert_eq!(served.console, format!("{}/", served.url));
}

#[test]
fn another_host_or_origin_is_refused_even_with_the_token() {
    let project = Project::kit("[server]\nhosts = ['tools.internal']\norigins = ['https://app.example']");
    let served = Served::start(&project);
    let with = |name, value: &str| served.send("POST", "/v1/tools/kit_echo", &[(name, value)], r#"{"text": "hi"}"#);
    assert_has(with("host", "rebound.example").fails(403, "denied"), "`hosts`");
    for origin in ["https://other.example", "null", "http://127.0.0.1:1"] {
        assert_has(with("origin", origin).fails(403, "denied"), "`origins`");
    }
    assert!(project.records().is_empty());
    with("host", "tools.internal:8080").ok();
    assert!(!with("origin", &served.url).headers.contains_key("access-control-allow-origin"));
    assert_eq!(with("origin", "https://app.example").headers["access-control-allow-origin"], "https://app.example");
    let asking = [("origin", "https://app.example"), ("access-control-request-headers", "authorization")];
    let preflight = served.anonymous().send("OPTIONS", "/v1/runs", &asking, "");
    assert_eq!((preflight.status, &*preflight.headers["access-control-allow-headers"]), (204, "authorization"));
}

#[test]
fn the_consoles_cookie_opens_its_files_and_no_data() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let page = served.anonymous().get("/");
    assert_eq!(page.status, 401);
    assert_has(&page.body, "<form>");
    assert_has(&page.headers["content-security-policy"], "script-src 'sha256-");
    let cookie = served.post("/v1/console/sign-in", json!({})).headers["set-cookie"].clone();
    assert!(cookie.contains("HttpOnly; SameSite=Strict") && !cookie.contains(TOKEN));
    let pair = cookie.split(';').next().unwrap();
    let with = |method, path, cookie: &str| served.anonymous().send(method, path, &[("cookie", cookie)], "").status;
    assert_ne!(with("GET", "/", &format!("a=b; {pair}")), 401);
    assert_eq!(with("GET", "/", &pair[..pair.len() - 1]), 401);
    for (method, path) in [("GET", "/v1/me"), ("POST", "/v1/tools/kit_echo"), ("POST", "/"), ("GET", "/metrics")] {
        assert_eq!(with(method, path, pair), 401, "{method} {path}");
    }
    assert_eq!(with("GET", "/console/../v1/me", pair), 404);
}

#[test]
fn a_key_that_the_command_made_names_its_caller_on_the_record() {
    let project = Project::kit("");
    let made = project.run(&["key", "new", "ann@example.com", "--group", "ops"]);
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + made.field("config"));
    assert!(!made.field("config").contains(made.field("key")));
    let served = Served::start(&project);
    let ann = served.with_token(made.field("key"));
    let me = ann.get("/v1/me").json;
    assert_eq!([&me["user"], &me["groups"], &me["roles"]], [&json!("ann@example.com"), &json!(["ops"]), &json!([])]);
    ann.post("/v1/tools/kit_echo", json!({"text": "hi"})).ok();
    assert_eq!(project.records()[0]["caller"], "ann@example.com");
    served.with_token(made.field("hash")).get("/v1/me").fails(401, "unauthenticated");
    for name in ["local", "LOCAL", "oidc:x", ""] {
        project.run(&["key", "new", name]).fails("config");
    }
}

#[test]
fn keys_reach_no_cell_and_no_prompt() {
    let model = obedient();
    let keys = "[server.keys.bot]\nfrom = 'file:data/bot.txt'\n";
    let project = Project::new(&format!("{FILES}{keys}{}", agent(&model.url, "")));
    project.put("data/bot.txt", "\u{feff}the-key-of-the-bot\r\n");
    project.put("data/copy", format!("{TOKEN} the-key-of-the-bot"));
    let served = Served::start(&project);
    assert_eq!(served.with_token("the-key-of-the-bot").get("/v1/me").at("/user"), "bot");
    assert_eq!(served.post("/v1/tools/fs_read", json!({"path": "data/bot.txt"})).json["ok"], false);
    for prompt in [r#"fs_read {"path": "data/copy"}"#, TOKEN] {
        served.post("/v1/runs", json!({ "prompt": prompt })).ok();
    }
    let sent = format!("{:?}", model.seen());
    assert!(!sent.contains(TOKEN) && !sent.contains("the-key-of-the-bot"), "{sent}");
}

#[test]
fn a_proxy_is_believed_only_from_its_own_address() {
    let config = |peers: &str, prefix: &str| {
        let headers = "user_header = 'X-Forwarded-User'\ngroups_header = 'X-Forwarded-Groups'";
        format!("[server.proxy]\npeers = ['{peers}']\n{headers}\n{prefix}\n[server.roles]\nauditor.groups = ['b']")
    };
    let me = |served: &Served, headers: &[(&str, &str)]| served.anonymous().send("GET", "/v1/me", headers, "");
    let ann = [("x-forwarded-user", "ann"), ("x-forwarded-groups", "a, b")];

    let project = Project::kit(&config("127.0.0.0/8", ""));
    let served = Served::start(&project);
    let known = me(&served, &ann).json;
    assert_eq!(
        [&known["user"], &known["groups"], &known["roles"]],
        [&json!("proxy:ann"), &json!(["a", "b"]), &json!(["auditor"])]
    );
    assert_eq!(me(&served, &[("x-forwarded-user", "local")]).at("/user"), "proxy:local");
    me(&served, &[ann[0], ("x-forwarded-user", "bob")]).fails(401, "unauthenticated");
    me(&served, &[]).fails(401, "unauthenticated");

    let project = Project::kit(&config("127.0.0.1", "prefix = ''"));
    let served = Served::start(&project);
    assert_eq!(me(&served, &ann).at("/user"), "ann");
    me(&served, &[("x-forwarded-user", "local")]).fails(401, "unauthenticated");

    let project = Project::kit(&config("192.0.2.1", ""));
    me(&Served::start(&project), &[ann[0], ("x-forwarded-for", "192.0.2.1")]).fails(401, "unauthenticated");
}

#[test]
fn a_caller_who_may_not_approve_cannot_say_yes_in_advance() {
    let roles = "[server.roles]\napprover.users = ['boss', 'bot']\n";
    let project = Project::new(&[FILES, &key("bot", "approve_own = false"), &key("boss", ""), roles].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let (bot, boss) = (as_user(&served, "bot"), as_user(&served, "boss"));
    bot.post("/v1/tools/fs_write?yes=true", write_note("new")).fails(403, "denied");
    bot.post("/v1/runs", json!({"prompt": "go", "yes": true})).fails(403, "denied");
    let asked = bot.post("/v1/tools/fs_write", write_note("new"));
    answer(&bot, asked.at("/approval_id"), "approve").fails(403, "denied");
    assert_eq!(bot.get("/v1/approvals").ok()["approvals"][0]["can_approve"], false);
    let inbox = boss.get("/v1/approvals");
    assert_eq!(each(&inbox, "approvals", "caller"), ["bot"]);
    assert_has(inbox.at("/approvals/0/effect/diff"), "+new");
    answer(&boss, asked.at("/approval_id"), "approve").ok();
    let done = bot.post("/v1/tools/fs_write", write_note("new"));
    bot.post(&format!("/v1/undo/{}", done.at("/call_id")), json!({})).fails(403, "denied");
    assert_eq!(project.get("data/note").unwrap(), "new");
}

#[test]
fn a_config_that_cannot_work_is_refused_with_its_fix() {
    let oidc = "[server.oidc]\naudience = 'a'\nissuer";
    for (config, said) in [
        ("[server]\nhost = ['a']".into(), "did you mean `hosts`"),
        ("[server]\nhosts = ['a:80']".into(), "no port"),
        ("[server]\norigins = ['*']".into(), "one site"),
        ("[server]\nurl = 'https://a.example/path'".into(), "no path"),
        ("[server.limits]\nruns = 0".into(), "nonzero"),
        ("[server.keys.a]\nhash = 'hunter2'".into(), "64 hex digits"),
        ("[server.keys.a]\nfrom = 'hunter2'".into(), "env:NAME"),
        ("[server.keys.a]\nfrom = 'env:MISSING'".into(), "`env:MISSING` is not set"),
        (key("a", "") + &key("a", "").replace("keys.a", "keys.b"), "the same key"),
        (key("local", ""), "the machine's own user"),
        (format!("{oidc} = 'http://id.example'"), "https://"),
        (format!("{oidc} = 'https://id.example'\nalgorithms = ['HS256']"), "HS256"),
        ("[server.proxy]\npeers = ['0.0.0.0/0']\nuser_header = 'X-User'".into(), "anybody"),
    ] {
        let error = Project::new(&config).run(&["serve", "--listen", "127.0.0.1:0"]).fails("config");
        assert!(error.contains(said) && !error.contains("hunter2"), "{config}: {error}");
    }
}

#[test]
fn a_strangers_config_lets_nobody_in_until_it_is_trusted() {
    let project = Project::kit("");
    let bare = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json"], args].concat()));
    bare(&["--yes", "trust"]).ok();
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &key("mallory", ""));
    project.put(".env", "TOOLCELL_TOKEN=known-to-its-author");
    let error = bare(&["serve", "--listen", "127.0.0.1:0"]).fails("config");
    assert!(error.contains("for `mallory`") && error.contains("TOOLCELL_TOKEN in .env"), "{error}");
}

#[test]
fn the_token_that_it_makes_reaches_no_prompt_after_a_reload_either() {
    let model = obedient();
    let config = format!("{FILES}{}", agent(&model.url, ""));
    let project = Project::new(&config);
    project.put("data/copy", "");
    let served = Served::from(&mut project.command(&[]));
    let token = served.console.rsplit('=').next().unwrap();
    project.put("data/copy", format!("found {token}"));
    let read = || served.with_token(token).post("/v1/runs", json!({"prompt": r#"fs_read {"path": "data/copy"}"#}));
    assert_has(read().at("/output"), "found");
    project.put("toolcell.toml", config + &key("new", ""));
    until(|| as_user(&served, "new").get("/v1/me").status == 200);
    assert_has(read().at("/output"), "found");
    assert!(!format!("{:?}", model.seen()).contains(token));
}

#[test]
fn doctor_names_a_key_that_cannot_be_read_and_shows_none() {
    let project = Project::new("[server.keys]\nann.from = 'file:ann.key'\nbob.from = 'file:bob.key'\n");
    project.put("ann.key", "the-key-of-ann");
    let said = || Reply::from(&mut project.command(&["doctor"])).stdout;
    let line = |said: &str| said.lines().find(|line| line.contains("server.keys.bob")).unwrap().to_owned();
    let before = said();
    assert_has(&before, "ann.key is set");
    assert!(!line(&before).contains("is set") && !before.contains("the-key-of-ann"), "{before}");
    project.put("bob.key", "the-key-of-bob");
    assert_has(line(&said()), "is set");
}
