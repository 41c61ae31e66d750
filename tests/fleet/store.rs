//! The PostgreSQL store itself: connecting, its schema, and moving to it.

use std::fs;

use serde_json::json;

use super::replica;
use crate::support::postgres::{Postgres, service};
use crate::support::server::Server;
use crate::support::{CRASHED, Project, Reply, assert_has};

const NOTHING: &[&[&str]] = &[&["sleep", "0"]];

#[test]
fn replicas_that_start_together_migrate_once_and_a_newer_schema_is_refused() {
    let postgres = Postgres::start();
    let replicas: Vec<_> = (0..6).map(|_| replica(&postgres, "", "")).collect();
    let calls: Vec<_> = replicas.iter().map(|replica| replica.start_steps(NOTHING, &[])).collect();
    calls.into_iter().for_each(|call| _ = Reply::of(call).ok());
    assert_eq!(replicas[0].records().len(), 6);
    replicas[1].run(&["audit", "verify"]).ok();

    postgres.psql("postgres", "UPDATE toolcell.audit SET entry = replace(entry, 'probe_run', 'other') WHERE seq = 3");
    assert_has(replicas[1].run(&["audit", "verify"]).fails("tampered"), "record 3");
    postgres.psql("postgres", "UPDATE toolcell.store SET version = 999");
    assert_has(replicas[0].steps(NOTHING, &[]).fails("storage"), "newer toolcell");
}

#[test]
fn a_named_project_keeps_apart_from_the_others_in_its_schema() {
    let postgres = Postgres::start();
    let replayed = |store| replica(&postgres, "", store).steps(NOTHING, &["--key", "k"]).ok()["replayed"] == true;
    assert_eq!(
        ["", "", "project = 'b'", "project = 'b'", "schema = 'c'"].map(replayed),
        [false, true, false, true, false]
    );
}

#[test]
fn tls_is_checked_as_the_url_says_and_no_message_holds_the_password() {
    let mut postgres = Postgres::init();
    let openssl = |words: &str| {
        let output = service("openssl").args(words.split(' ')).current_dir(postgres.data()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
    openssl(&format!("{new} -subj /CN=issuer -keyout ca.key -out ca.crt"));
    openssl(&format!("{new} -subj /CN=stranger -keyout other.key -out other.crt"));
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    openssl(&format!("{new} -subj /CN=db -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key {leaf}"));
    postgres.hand_over(&postgres.data().join("server.key"));
    fs::write(postgres.data().join("postgresql.auto.conf"), "ssl = on").unwrap();
    let rules = "host all postgres 127.0.0.1/32 trust\nhostssl all app 127.0.0.1/32 scram-sha-256";
    fs::write(postgres.data().join("pg_hba.conf"), rules).unwrap();
    postgres.boot();
    postgres.psql("postgres", "CREATE USER app PASSWORD 'hunter2'; CREATE SCHEMA toolcell AUTHORIZATION app");

    let call = |host: &str, query: &str, password: &str| {
        let url = format!("postgres://app@{host}:{}/postgres?{query}", postgres.port);
        let project = Project::probe("[store]\nurl = 'env:DATABASE_URL'\npassword = 'env:DATABASE_PASSWORD'");
        ["ca.crt", "other.crt"]
            .iter()
            .for_each(|name| project.put(name, fs::read(postgres.data().join(name)).unwrap()));
        let reply = project.with_env("DATABASE_URL", &url).with_env("DATABASE_PASSWORD", password).steps(NOTHING, &[]);
        assert!(!format!("{reply:?}").contains(password));
        reply
    };
    call("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt", "hunter2").ok();
    call("localhost", "sslmode=verify-ca&sslrootcert=ca.crt", "hunter2").ok();
    call("127.0.0.1", "sslmode=require", "hunter2").ok();
    assert_has(call("localhost", "sslrootcert=ca.crt", "hunter2").fails("storage"), "certificate");
    assert_has(call("127.0.0.1", "sslrootcert=other.crt", "hunter2").fails("storage"), "sslrootcert");
    assert_has(call("127.0.0.1", "sslmode=disable", "hunter2").fails("storage"), "no encryption");
    assert_has(call("127.0.0.1", "sslmode=require", "wrong-one").fails("storage"), "store.password");
}

#[test]
fn a_store_that_is_not_trusted_is_never_contacted() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let project = Project::probe("");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    let url = format!("postgres://u:hunter2@{}/d", listener.local_addr().unwrap());
    let config = project.get("toolcell.toml").unwrap();
    for (file, text) in
        [("toolcell.toml", format!("{config}[store]\nurl = '{url}'")), (".env", format!("TOOLCELL_STORE={url}"))]
    {
        project.put(file, text);
        for command in [&["tools"][..], &["audit", "list"], &["runs"], &["sessions"], &["memory", "list"]] {
            let message = Reply::from(&mut project.bare(&[&["--json"], command].concat())).fails("config");
            assert!(message.contains("toolcell trust") && !message.contains("hunter2"), "{message}");
        }
        project.put("toolcell.toml", &config);
    }
    assert!(listener.accept().is_err());
}

#[test]
fn migrating_moves_keys_doubt_questions_undo_and_the_chain() {
    let (postgres, server) = (Postgres::start(), Server::counting());
    let project = Project::probe(&format!("write = ['data']\n{}", server.grant()));
    let pay = |project: &Project, key, flags: &[&str]| {
        project.steps(&[&["http", "POST", &server.at("/pay"), key]], &[&["--key", key], flags].concat())
    };
    pay(&project, "paid", &["--yes"]).ok();
    let waiting = pay(&project, "waits", &[]);
    let saved = project.steps(&[&["write", "data/a", "\u{0}\u{ffff}"]], &[]);
    project.run(&["memory", "remember", "the launch is on Tuesday"]).ok();
    let before = project.run(&["audit", "verify"]).ok().clone();

    let url = postgres.url("postgres");
    assert_eq!(project.run(&["store", "migrate", "--to", &url]).ok()["head"], before["head"]);
    assert_has(project.run(&["store", "migrate", "--to", &url]).fails("conflict"), "in use already");

    let other = replica(&postgres, &format!("write = ['data']\n{}", server.grant()), "");
    assert_eq!(other.run(&["audit", "verify"]).ok(), &before);
    assert_eq!(pay(&other, "paid", &[]).ok()["replayed"], true);
    other.run(&["approvals", "approve", waiting.field("approval_id")]).ok();
    pay(&other, "waits", &[]).ok();
    assert_eq!(server.count("POST"), 2);
    assert_has(other.run(&["memory", "recall", "launch"]).ok(), "Tuesday");
    other.run(&["memory", "remember", "a new one gets a number of its own"]).ok();
    other.steps(&[&["write", "data/b", ""]], &[]).ok();

    assert_has(other.run(&["undo", saved.field("call_id")]).fails("not_found"), "another machine");
    let project = project.with_env("TOOLCELL_STORE", &url);
    project.run(&["undo", saved.field("call_id")]).ok();
    assert_eq!(project.get("data/a"), None);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_commit_that_another_machine_left_open_is_doubt_here_and_is_ended_there() {
    let postgres = Postgres::start();
    let mut doubts = 0;
    for step in 1.. {
        let [here, mut there] = [(); 2].map(|()| replica(&postgres, "write = ['data']", ""));
        let save = |project: &Project| project.steps(&[&["write", "data/a", "x"]], &["--key", &step.to_string()]);
        there.env.push(("TOOLCELL_CRASH_AT".into(), step.to_string()));
        if save(&there).status != CRASHED {
            break;
        }
        there.env.clear();
        let reply = save(&here);
        if reply.json["ok"] != json!(true) {
            assert_has(reply.fails("in_doubt"), "another machine");
            doubts += 1;
            there.run(&["tools"]).ok();
            save(&here).ok();
        }
        assert_eq!([&here, &there].iter().filter(|project| project.get("data/a").is_some()).count(), 1, "step {step}");
    }
    assert!(doubts > 0);
}

#[test]
fn a_dump_restores_to_a_store_that_verifies_and_knows_its_keys() {
    let (postgres, server) = (Postgres::unsynced(), Server::counting());
    let project = replica(&postgres, &server.grant(), "");
    let pay =
        |project: &Project, key| project.steps(&[&["http", "POST", &server.at("/"), ""]], &["--key", key, "--yes"]);
    project.run(&["memory", "remember", "the launch is on Tuesday"]).ok();
    let head = project.run(&["audit", "head"]);
    // Its records are still in the inbox.
    pay(&project, "before").ok();
    let run = |program: &str, args: &[&str]| {
        let output = service(program).args(args).current_dir(&project.root).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    run("pg_dump", &["-Fc", "--schema", "toolcell", "-f", "toolcell.dump", &postgres.url("postgres")]);
    pay(&project, "after").ok();
    postgres.psql("postgres", "CREATE DATABASE restored");
    run("pg_restore", &["--single-transaction", "--no-owner", "-d", &postgres.url("restored"), "toolcell.dump"]);

    let restored = Project::probe(&server.grant()).with_env("TOOLCELL_STORE", &postgres.url("restored"));
    assert_eq!(restored.run(&["audit", "verify", "--head", head.field("head")]).ok()["records"], 3);
    assert_eq!(["before", "after"].map(|key| pay(&restored, key).ok()["replayed"] == true), [true, false]);
    assert_has(restored.run(&["memory", "recall", "launch"]).ok(), "Tuesday");
    restored.run(&["audit", "verify"]).ok();
}

#[test]
fn a_collection_leaves_the_undo_data_of_another_store_on_the_machine() {
    let postgres = Postgres::unsynced();
    let local = Project::probe("write = ['data']");
    let shared = ["a", "b"].map(|schema| {
        let url = format!("{}?schema={schema}", postgres.url("postgres"));
        let mut project = Project::probe("write = ['data']").with_env("TOOLCELL_STORE", &url);
        project.home.clone_from(&local.home);
        project
    });
    let all = [&local, &shared[0], &shared[1]];
    let saved = all.map(|project| project.steps(&[&["write", "data/a", "x"]], &[]));
    all.iter().for_each(|project| _ = project.run(&["gc"]).ok());
    for (project, saved) in all.iter().zip(&saved) {
        project.run(&["undo", saved.field("call_id")]).ok();
        assert_eq!(project.get("data/a"), None);
    }
}
