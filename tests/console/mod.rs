//! The web console.

use std::fs;

use serde_json::json;

use crate::support::serve::Served;
use crate::support::{Project, assert_has, repository};

#[test]
fn every_file_is_served_under_the_policy_and_only_after_signing_in() {
    let project = Project::new("");
    let served = Served::start(&project);
    let signed_in = served.post("/v1/console/sign-in", json!({}));
    let cookie = [("cookie", signed_in.headers["set-cookie"].split(';').next().unwrap())];
    let folder = repository().join("host/server/console");
    let files = [folder.clone(), folder.join("pages")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    for file in files.map(|entry| entry.unwrap().path()) {
        let (path, kind) = match file.extension().and_then(|end| end.to_str()) {
            Some("html") => ("/".into(), "html"),
            Some(end @ ("js" | "css" | "svg")) => (
                format!("/console/{}", file.strip_prefix(&folder).unwrap().display()),
                if end == "js" { "javascript" } else { end },
            ),
            _ => continue,
        };
        assert_eq!(served.anonymous().get(&path).status, 401, "{path}");
        let answer = served.anonymous().send("GET", &path, &cookie, "");
        assert!(answer.status == 200 && answer.body == fs::read_to_string(&file).unwrap(), "{path}");
        assert_has(&answer.headers["content-type"], kind);
        let policy = &answer.headers["content-security-policy"];
        for rule in ["default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"] {
            assert_has(policy, rule);
        }
        assert!(!policy.contains("unsafe"), "{policy}");
    }
}

/// The scenarios are in `browser.test.js`.
#[cfg(feature = "counterparts")]
#[test]
fn a_person_can_use_every_page_in_chromium() {
    let project = Project::new("");
    let mut node = project.around(std::process::Command::new("node"));
    node.arg(repository().join("tests/console/browser.test.js")).env("TOOLCELL", env!("CARGO_BIN_EXE_toolcell"));
    for name in ["PATH", "TOOLCELL_COUNTERPARTS"] {
        node.env(name, std::env::var(name).expect("set TOOLCELL_COUNTERPARTS, as .ci/run does"));
    }
    let output = node.output().unwrap();
    let [said, complained] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{said}\n{complained}");
}
