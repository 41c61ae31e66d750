//! The client's own logic. The host's tests cover its transport.

#![cfg(feature = "http")]

use std::io::{Cursor, empty, repeat};

use toolcell_sdk::http::{self, Response};
use toolcell_sdk::testing::serve;

/// Redirects `/start`, and answers anything else with what it received.
fn redirect(status: u16, location: &'static str) {
    serve(move |request| {
        if request.url.path() == "/start" {
            return Response::new(request, status, empty()).with_header("Location", location);
        }
        let names: Vec<_> = request.headers.iter().map(|(name, _)| name.as_str()).collect();
        let body = String::from_utf8_lossy(&request.body);
        Response::new(
            request,
            200,
            Cursor::new(format!("{} {} [{}] {body}", request.method, request.url, names.join(" "))),
        )
    });
}

fn start(method: &str) -> http::Builder {
    http::request(method, "https://a.example/start")
}

#[test]
fn each_redirect_status_keeps_or_drops_the_method_and_body() {
    let cases = [
        (301, "POST", false),
        (302, "POST", false),
        (302, "PUT", true),
        (303, "PUT", false),
        (307, "POST", true),
        (308, "POST", true),
    ];
    for (status, method, kept) in cases {
        redirect(status, "end");
        let expected = if kept {
            format!("{method} https://a.example/end [content-type] 1")
        } else {
            "GET https://a.example/end [] ".into()
        };
        assert_eq!(start(method).json(&1).send().unwrap().text().unwrap(), expected, "{status}");
    }
}

#[test]
fn credentials_stay_with_their_origin() {
    let others = ["//b.example/end", "http://a.example/end", "https://a.example:8443/end"];
    for (location, expected) in
        others.map(|other| (other, "[accept]")).into_iter().chain([("/end", "[authorization x-key accept]")])
    {
        redirect(307, location);
        let request = start("GET").header("Authorization", "a").header("X-Key", "b").header("Accept", "c");
        assert!(request.send().unwrap().text().unwrap().contains(expected), "{location}");
    }
}

#[test]
fn redirects_are_bounded_and_stay_on_the_web() {
    redirect(302, "/start");
    assert_eq!(start("GET").send().unwrap_err().kind.unwrap(), "too_many_redirects");
    assert_eq!(start("GET").redirects(0).send().unwrap().status(), 302);
    redirect(302, "file:///notes");
    assert!(start("GET").send().unwrap_err().message.contains("redirects, but `file:///notes` must start with"));
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    assert!(http::get("a.example/x").send().unwrap_err().message.contains("must start with `https://`"));
    let message = http::get("https://me:hunter2@a.example").send().unwrap_err().message;
    assert!(message.contains("password") && !message.contains("hunter2"));
}

#[test]
fn bodies_are_capped_and_error_statuses_quote_theirs() {
    serve(|request| Response::new(request, 429, repeat(b'x')));
    assert_eq!(start("GET").send().unwrap().bytes().unwrap_err().kind.unwrap(), "too_large");
    let failure = start("GET").query("q", "a&b").send().unwrap().success().unwrap_err();
    assert!(failure.retryable && failure.message.contains("?q=a%26b` answered with status 429: xxx"), "{failure}");
}
