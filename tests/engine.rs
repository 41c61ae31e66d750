//! `[engine]` where no Temporal server is needed. `fleet::temporal` has the rest.

use crate::support::{Project, Reply, assert_has};

const ENGINE: &str = "[engine]\ntemporal = '127.0.0.1:1'\n";

#[cfg(not(feature = "temporal"))]
#[test]
fn a_build_without_temporal_names_the_command_that_installs_one_with() {
    let project = Project::new(ENGINE);
    let deploy = ["deploy", "--target", "docker"];
    for command in [&["ask", "hello"][..], &["worker"], &["serve", "--listen", "127.0.0.1:0"], &["doctor"], &deploy] {
        let refused = project.run(command);
        assert_ne!(refused.status, 0);
        assert_has(refused.stdout, "--features temporal");
    }
    assert_eq!(project.run(&["runs", "list"]).ok()["runs"], serde_json::json!([]));
}

#[test]
fn an_engine_needs_trust_and_stays_under_the_ceiling() {
    let project = Project::new("");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    project.put("toolcell.toml", ENGINE);
    let untrusted = Reply::from(&mut project.bare(&["--json", "ask", "hello"]));
    assert_has(untrusted.fails("config"), "through Temporal at http://127.0.0.1:1");

    project.put("ceiling.toml", "http = ['GET https://a.example/**']");
    assert_has(project.run(&["--ceiling", "ceiling.toml", "doctor"]).stdout, "the engine needs");
}

#[test]
fn a_bundle_takes_the_key_of_its_engine_from_a_variable() {
    let project = Project::new(&format!("{ENGINE}api_key = 'file:key.txt'\ndrain = '100s'"));
    project.put("key.txt", "the-key-of-temporal");
    let done = project.run(&["deploy", "--target", "kubernetes", "--binary", "/bin/true"]);
    assert_has(&done.ok()["secrets"], "SECRET_KEY_TXT");
    assert_has(project.get("deploy/kubernetes/kubernetes.yaml").unwrap(), "terminationGracePeriodSeconds: 115");
    assert_has(project.get("deploy/kubernetes/start").unwrap(), "TOOLCELL_ROLE:-both");
}
