//! Deployment bundles: each starts by its own command, away from its project, and holds no secret.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::serve::{Served, TOKEN};
use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has};

const TARGETS: [&str; 4] = ["docker", "kubernetes", "systemd", "databricks-apps"];

/// With a small program in place of toolcell, which is slow to copy.
fn deploy(project: &Project, target: &str, flags: &[&str]) -> Reply {
    project.run(&[&["deploy", "--target", target, "--name", "shop", "--binary", "/bin/true"], flags].concat())
}

fn texts(folder: &Path) -> String {
    let text = |path: PathBuf| match path.is_dir() {
        true => texts(&path),
        false => format!("{}\n{}", path.display(), String::from_utf8_lossy(&fs::read(&path).unwrap())),
    };
    fs::read_dir(folder).unwrap().map(|entry| text(entry.unwrap().path())).collect()
}

#[test]
fn a_bundle_serves_from_another_folder_once_its_project_is_gone_and_keeps_its_state() {
    // One ships the program whole, and one in pieces.
    for target in ["docker", "databricks-apps"] {
        let (server, elsewhere) = (Server::counting(), Project::new(""));
        let project = Project::new(&format!(
            "[tools.probe]\nsource = '{}'\nwrite = ['data']\n{}\
             secrets = [{{ from = 'file:key.txt', to = '{}/**', header = 'X-Key' }}]\n[policy]\napprove = ['*']",
            elsewhere.root.join("probe.wasm").display(),
            server.grant(),
            server.url
        ));
        project.put("key.txt", "on-the-laptop");
        project.put("data/a", "seed");
        let bundle = elsewhere.root.join("a bundle");
        let done = project.run(&["deploy", "--target", target, "--include", "data", "-o", bundle.to_str().unwrap()]);
        assert_eq!(done.ok()["secrets"], json!(["SECRET_KEY_TXT", "TOOLCELL_TOKEN"]));
        drop(project);
        fs::remove_file(elsewhere.root.join("probe.wasm")).unwrap();

        let start = || {
            let mut command = elsewhere.around(Command::new("sh"));
            command.arg(bundle.join("start")).env("PATH", std::env::var("PATH").unwrap()).env("TOOLCELL_TOKEN", TOKEN);
            Served::spawn(command.env("TOOLCELL_LISTEN", "127.0.0.1:0").env("SECRET_KEY_TXT", "on-the-server"))
        };
        let steps =
            json!({"steps": [["read", "data/a"], ["write", "data/a", "changed"], ["http", "GET", server.at("/"), ""]]});
        let call = |served: &Served, key| {
            served.send("POST", "/v1/tools/probe_run", &[("Idempotency-Key", key)], &steps.to_string())
        };
        let served = start();
        assert_eq!(served.anonymous().get("/readyz").status, 200);
        assert_has(call(&served, "a").ok(), "seed");
        assert_eq!(server.seen()[0].headers["x-key"], "on-the-server");
        drop(served);
        let served = start();
        assert_eq!(call(&served, "a").ok()["replayed"], true);
        assert_has(call(&served, "b").ok(), "changed");
    }
}

#[test]
fn no_secret_gets_into_a_bundle() {
    let project = Project::probe(
        "write = ['.']\nsecrets = [{ from = 'file:data/key.txt', to = 'https://a.example/**', header = 'A' }, \
         { from = 'env:FROM_DOTENV', to = 'https://a.example/**', header = 'B' }]\n\
         [store]\nurl = 'postgres://u:hunter2-store@db.example/d'\n[agent]\nmodel = 'anthropic/claude-sonnet-5-6'\n\
         [providers.anthropic]\nheaders = { X-Api-Key = 'hunter2-header', X-Team = 'red' }",
    );
    for (file, text) in
        [(".env", "FROM_DOTENV=hunter2-dotenv"), ("data/key.txt", "hunter2-file"), ("data/.ssh/id_rsa", "hunter2-ssh")]
    {
        project.put(file, text);
    }
    project.put("data/notes.txt", "plain");
    std::os::unix::fs::symlink("../.env", project.root.join("data/link")).unwrap();
    for target in TARGETS {
        let done = deploy(&project, target, &["--include", "."]);
        let all = texts(Path::new(done.field("folder"))) + &done.stdout;
        assert!(!all.contains("hunter2") && all.contains("notes.txt") && !all.contains("seed/deploy"), "{target}");
        let names =
            ["ANTHROPIC_API_KEY", "FROM_DOTENV", "SECRET_DATA_KEY_TXT", "SECRET_PROVIDERS_ANTHROPIC_HEADERS_X_API_KEY"];
        assert_eq!(done.ok()["secrets"], json!([&names[..], &["SECRET_STORE_URL", "TOOLCELL_TOKEN"]].concat()));
    }
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + "\n# it is hunter2-dotenv");
    assert_has(deploy(&project, "docker", &[]).fails("config"), "the value of a secret");
}

#[test]
fn secrets_with_like_names_get_a_variable_each() {
    let secret =
        |file| format!("{{ from = 'file:{file}', to = 'https://a.example/**', header = 'X-{}' }}", fastrand::u64(..));
    let project = Project::probe(&format!("secrets = [{}]", ["a.key", "a-key", "a.key"].map(secret).join(", ")));
    let names = json!(["SECRET_A_KEY", "SECRET_A_KEY_2", "TOOLCELL_TOKEN"]);
    assert_eq!(deploy(&project, "docker", &[]).ok()["secrets"], names);
}

#[test]
fn a_file_that_a_later_bundle_leaves_out_is_gone_from_the_server() {
    let (project, server) = (Project::probe("read = ['data']\nwrite = ['out']"), Project::new(""));
    let start = || {
        let bundle = PathBuf::from(deploy(&project, "systemd", &["--include", "data"]).field("folder"));
        let mut command = server.around(Command::new(bundle.join("start")));
        command.env("PATH", std::env::var("PATH").unwrap()).env("TOOLCELL_DATA", &server.root);
        assert_eq!(Reply::from(&mut command).status, 0);
    };
    ["data/kept", "data/with drawn"].iter().for_each(|path| project.put(path, "x"));
    start();
    server.put("project/out/made", "x");
    fs::remove_file(project.root.join("data/with drawn")).unwrap();
    start();
    let exists = |path| server.get(&format!("project/{path}")).is_some();
    assert_eq!(["data/kept", "data/with drawn", "out/made"].map(exists), [true, false, true]);
}

#[test]
fn a_bundle_replaces_only_an_unchanged_bundle() {
    let project = Project::probe("read = ['data']");
    assert_has(&deploy(&project, "systemd", &[]).ok()["notes"], "--include ./data");
    assert_has(deploy(&project, "systemd", &[]).field("command"), "systemctl enable");
    project.put("deploy/systemd/shop.service", "edited");
    assert_has(deploy(&project, "systemd", &[]).fails("config"), "shop.service");
    assert_has(deploy(&project, "docker", &["-o", "."]).fails("config"), "not written by");
    assert_eq!(project.get("deploy/systemd/shop.service").unwrap(), "edited");
    assert_has(deploy(&project, "kubernetes", &["--replicas", "2"]).fails("config"), "SQLite");
    assert_has(deploy(&project, "docker", &["--include", "../state"]).fails("config"), "not in the project");
    deploy(&project, "docker", &["--image", "a; rm"]).fails("config");
    assert!(!project.root.join("deploy/docker").exists());
}

#[cfg(feature = "counterparts")]
#[test]
fn the_manifests_are_valid() {
    let tools = PathBuf::from(std::env::var("TOOLCELL_COUNTERPARTS").unwrap()).join("manifests");
    let passes = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let key = format!("[server.keys.ann]\nhash = 'sha256:{}'", "0".repeat(64));
    for project in [Project::probe("[store]\nurl = 'env:DATABASE_URL'"), Project::probe(&key)] {
        let [_, kubernetes, systemd, databricks] =
            TARGETS.map(|target| PathBuf::from(deploy(&project, target, &[]).field("folder")));
        let manifest = kubernetes.join("kubernetes.yaml");
        assert_has(
            passes(Command::new(tools.join("bin/kubernetes-validate")).arg("--strict").arg(manifest)),
            "statefulset/shop",
        );
        passes(Command::new(tools.join("bin/shellcheck")).arg(systemd.join("start")));
        passes(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(&systemd));

        let unit = fs::read_to_string(systemd.join("shop.service")).unwrap();
        project.put("shop.service", unit.replace("/opt/toolcell/shop", systemd.to_str().unwrap()));
        assert_eq!(passes(Command::new("systemd-analyze").arg("verify").arg(project.root.join("shop.service"))), "");

        let check = "import yaml; app, bundle = (yaml.safe_load(open(f)) for f in ('app.yaml', 'databricks.yml'))\n\
            assert [e['valueFrom'] for e in app['env']] == [r['name'] for r in bundle['resources']['apps']['app']['resources']]";
        passes(Command::new(tools.join("venv/bin/python")).args(["-c", check]).current_dir(databricks));
    }
}
