//! Reaching Redis: outages, TLS, logins, trust, ceilings and bundles.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::Redis;
use crate::support::postgres::{free_port, service};
use crate::support::serve::Served;
use crate::support::{Project, Reply, assert_has, until};

#[test]
fn limits_fail_closed_and_a_server_recovers_by_itself() {
    let mut redis = Redis::start();
    let project = Project::kit(&format!("rate_limit = '1000/s'\n{}", redis.store().replace("50s", "1s")));
    let served = Served::start(&project);
    let call = || served.post("/v1/tools/kit_random", json!({}));
    let recovers = || until(|| served.get("/readyz").status == 200 && call().status == 200);
    recovers();

    redis.kill();
    assert_has(call().fails(503, "storage"), "Redis");
    served.get("/readyz").fails(503, "storage");
    served.get("/healthz").ok();
    assert_has(project.run(&["doctor"]).fails("storage"), "check that Redis is up");
    redis.boot(&[]);
    recovers();

    redis.signal(Signal::STOP);
    assert_has(call().fails(503, "storage"), "no answer came in 1s");
    redis.signal(Signal::CONT);
    recovers();

    redis.ask(&["CONFIG", "SET", "maxmemory", "1"]);
    until(|| call().fails(503, "storage").contains("OOM"));
    served.get("/readyz").fails(503, "storage");
}

#[test]
fn a_connection_that_was_closed_while_idle_costs_no_call() {
    let redis = Redis::start();
    let project = Project::kit(&format!("rate_limit = '1000/s'\n{}", redis.store()));
    let served = Served::start(&project);
    for _ in 0..3 {
        served.post("/v1/tools/kit_random", json!({})).ok();
        assert_eq!(redis.ask(&["CLIENT", "KILL", "TYPE", "normal"]), "1");
    }
}

#[test]
fn tls_and_the_login_are_checked_and_no_message_holds_the_password() {
    let (mut redis, port) = (Redis::start(), free_port().to_string());
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 -CA ca.crt -CAkey ca.key";
    for (name, rest) in [("ca", ""), ("other", ""), ("server", leaf)] {
        let words = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {rest}");
        let output = service("openssl").args(words.split_whitespace()).current_dir(&redis.folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    redis.kill();
    let tls = format!("--tls-port {port} --tls-cert-file server.crt --tls-key-file server.key --tls-auth-clients no");
    redis.boot(&Vec::from_iter(tls.split(' ')));
    assert_eq!(redis.ask(&["ACL", "SETUSER", "app", "on", ">hunter2", "~toolcell:*", "+@all", "-@dangerous"]), "OK");

    let call = |password: &str, host: &str, issuer: &str| {
        let project = Project::kit("rate_limit = '9/s'\n[store]\nredis = 'env:REDIS_URL'\nredis_timeout = '50s'");
        project.put("ca.crt", fs::read(redis.folder.path().join(issuer)).unwrap());
        let url = format!("rediss://app:{password}@{host}:{port}/2?sslrootcert=ca.crt");
        let reply = project.with_env("REDIS_URL", &url).call("kit_random", json!({}), &[]);
        assert!(!format!("{reply:?}").contains(password));
        reply
    };
    call("hunter2", "127.0.0.1", "ca.crt").ok();
    assert_has(call("hunter2", "localhost", "ca.crt").fails("storage"), "certificate");
    assert_has(call("hunter2", "127.0.0.1", "other.crt").fails("storage"), "sslrootcert");
    assert_has(call("wrong-one", "127.0.0.1", "ca.crt").fails("storage"), "password");
}

#[test]
fn redis_needs_trust_and_is_bounded_by_the_ceiling() {
    let redis = Redis::start();
    let project = Project::kit("rate_limit = '9/h'");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    let store = redis.store().replace("//", "//:hunter2@");
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &store);
    let message = Reply::from(&mut project.bare(&["--json", "call", "kit_random"])).fails("config");
    assert!(message.contains("toolcell trust") && !message.contains("hunter2"), "{message}");

    let project = Project::kit(&format!("rate_limit = '9/h'\n{}", redis.store()));
    let under = |ceiling| {
        project.put("ceiling.toml", ceiling);
        project.call("kit_random", json!({}), &["--ceiling", "ceiling.toml"])
    };
    assert_has(under("databases = ['postgres://*']").fails("denied"), "redis://127.0.0.1");
    assert_eq!(redis.ask(&["DBSIZE"]), "0");
    under("databases = ['redis://127.0.0.1:*']").ok();
}

#[test]
fn doctor_names_the_prefix_that_a_bundle_keeps_and_warns_of_eviction() {
    let redis = Redis::start();
    redis.ask(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    let project = Project::new(&redis.store());
    let checks = project.run(&["doctor"]).ok()["checks"].to_string();
    assert_has(&checks, "noeviction");
    let prefix = &checks.split_once("with the prefix ").unwrap().1[..12];

    project.put("toolcell.toml", redis.store().replace("//", "//:hunter2@"));
    project.run(&["deploy", "--target", "systemd", "--out", "bundle"]).ok();
    let config = project.get("bundle/project/toolcell.toml").unwrap();
    assert!(config.contains(prefix) && !config.contains("hunter2"), "{config}");
}
