//! Registries that lie, flood, redirect and break off. Those that stall are tested beside the transport.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use futures::{StreamExt, stream};
use serde_json::json;
use toolcell_core::Digest;

use super::mock::{Mock, reply};
use super::reports::{LOGIN, log_in};
use super::{Author, Registry, add, command, project, refused};
use crate::support::{assert_has, until};

fn endless() -> Body {
    Body::from_stream(stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 16])))
}

#[test]
fn whatever_is_too_large_or_too_deep_is_refused() {
    let (registry, project) = (Mock::start(), project(""));
    let fails =
        |name: &str, code, part| assert_has(refused(&project, &["add", &registry.at(name), "--yes"], code), part);
    let mut layer = registry.blob("application/wasm", b"\0asm");
    layer["size"] = json!(1u64 << 40);
    registry.tag("huge:1", json!({ "layers": [layer] }));
    fails("huge:1", "limit", "larger than 256");
    layer["digest"] = "sha256:../../x".into();
    registry.tag("path:1", json!({ "layers": [layer] }));
    fails("path:1", "registry", "a digest is");
    registry.artifact("text:1", b"text");
    fails("text:1", "registry", "not WebAssembly");
    registry.put("page:1", b"<html>");
    fails("page:1", "registry", "not valid");
    (0..5).fold(registry.artifact("tool:1", &command("", "")), |inner, _| {
        registry.tag("deep:1", json!({ "manifests": [inner] }))
    });
    fails("deep:1", "registry", "levels");
    for (place, code) in [("/manifests/", "limit"), ("/blobs/", "tampered")] {
        registry.intercept(move |request| request.uri.path().contains(place).then(|| reply(200, &[], endless())));
        fails("tool:1", code, "");
    }
    let challenge = format!("Bearer realm=\"http://{}\"", registry.at("token"));
    registry.intercept(move |request| {
        Some(reply(
            if request.uri.path() == "/token" { 200 } else { 401 },
            &[("www-authenticate", &challenge)],
            endless(),
        ))
    });
    fails("tool:1", "limit", "the token is larger");
    registry.intercept(|request| request.uri.path().contains("tool").then(|| reply(307, &[("location", "1")], "")));
    fails("tool:1", "registry", "redirects more than");
    assert!(!project.home.join("cache/artifacts").exists());
}

#[test]
fn a_manifest_asked_for_by_digest_must_have_it() {
    let (registry, digest) = (Mock::start(), Digest::of("promised"));
    registry.tamper(
        digest,
        json!({"layers": [registry.blob("application/wasm", &command("", ""))]}).to_string().as_bytes(),
    );
    refused(&project(""), &["add", &registry.at(&format!("tool@sha256:{digest}")), "--yes"], "tampered");
}

#[test]
fn a_login_goes_to_the_registry_alone() {
    let (registry, store, mut project) = (Mock::start(), Mock::start(), project(""));
    [&registry, &store].iter().for_each(|it| drop(it.artifact("tool:1", &command("", ""))));
    let elsewhere = format!("http://{}", store.host());
    registry.intercept(move |request| match request.authorization {
        None => Some(reply(401, &[("www-authenticate", "Basic realm=\"r\"")], "")),
        Some(_) if request.uri.path().ends_with("uploads/") => Some(reply(202, &[("location", &elsewhere)], "")),
        Some(_) => request
            .uri
            .path()
            .contains("/blobs/")
            .then(|| reply(307, &[("location", &format!("{elsewhere}{}", request.uri))], "")),
    });
    log_in(&mut project, json!({"auths": {registry.host(): {"auth": LOGIN}}}));
    project.run(&["publish", "probe.wasm", &registry.at("probe:1")]).ok();
    let challenge = format!("Bearer realm=\"http://{}\"", store.at("token"));
    store.intercept(move |_| Some(reply(401, &[("www-authenticate", &challenge)], "")));
    refused(&project, &["add", &registry.at("tool:1"), "--yes"], "registry");
    store.intercept(|_| None);
    add(&project, &registry.at("tool:1"));
    assert!(store.seen().iter().any(|request| request.method == "PUT"));
    assert!(store.seen().iter().all(|request| request.authorization.is_none() && request.uri.path() != "/token"));
}

#[test]
fn an_interrupted_download_leaves_nothing_behind() {
    let (registry, project) = (Mock::start(), project(""));
    registry.artifact("tool:1", &command("", ""));
    let start = || stream::iter([Ok(b"\0asm".to_vec())]);
    let args = ["add", &registry.at("tool:1"), "--yes"];
    registry.intercept(move |request| {
        request
            .uri
            .path()
            .contains("/blobs/")
            .then(|| reply(200, &[], Body::from_stream(start().chain(stream::pending()))))
    });
    let mut child = project.start(&args);
    until(|| registry.seen().iter().any(|request| request.uri.path().contains("/blobs/")));
    child.kill().and_then(|()| child.wait()).unwrap();
    registry.intercept(move |request| {
        let cut = start().chain(stream::iter([Err(std::io::Error::other("cut"))]));
        request.uri.path().contains("/blobs/").then(|| reply(200, &[], Body::from_stream(cut)))
    });
    refused(&project, &args, "registry");
    assert!(!project.home.join("cache/artifacts").exists() && project.get("toolcell.lock").is_none());
}

#[test]
fn a_busy_registry_is_asked_again_and_its_words_stay_text() {
    let (registry, project, asked) = (Mock::start(), project(""), AtomicUsize::new(0));
    registry.artifact("tool:1", &command("", ""));
    registry.intercept(move |_| {
        (asked.fetch_add(1, Ordering::Relaxed) % 2 == 0).then(|| reply(429, &[("retry-after", "0")], ""))
    });
    add(&project, &registry.at("tool:1"));
    registry.intercept(|_| Some(reply(500, &[], json!({"errors": [{"message": "full\x1b[2J"}]}).to_string())));
    assert_has(crate::support::Reply::from(&mut project.command(&["update"])).stderr, "it says: full\\u{1b}[2J");
}

#[test]
fn a_signature_is_found_behind_pages_of_other_referrers() {
    let (registry, author) = (Mock::start(), Author::new());
    author.sign(&command("", ""), &registry.at("tool:1"));
    registry.intercept(|request| {
        let page = json!({"manifests": [{"digest": format!("sha256:{}", Digest::of("gone")), "size": 1}, {"digest": "x", "size": 1}]});
        let link = format!("<{}?page=2>; rel=\"next\"", request.uri.path());
        (request.uri.path().contains("/referrers/") && request.uri.query().is_none()).then(|| reply(200, &[("link", &link)], page.to_string()))
    });
    assert_eq!(add(&project(&author.table("acme", registry.host())), &registry.at("tool:1"))["verified"], true);
}
