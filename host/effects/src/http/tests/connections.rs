//! What is on the wire, and which connections carry it.

use std::io::Write;
use std::sync::mpsc;

use parking_lot::Mutex;

use super::server::{Server, hang_up, respond, write};
use super::*;

fn allowing(server: &Server) -> Grants {
    grants(&format!("http = ['* {}/**']", server.url))
}

#[tokio::test]
async fn what_was_checked_is_what_is_sent() {
    let server = Server::echo();
    let steering = "Host X-Forwarded-Host x_forwarded_for Forwarded X-Original-URL X-Rewrite-URL Connection Upgrade TE \
        Transfer-Encoding Content-Length Expect Proxy-Authorization Idempotency-Key";
    let headers: String = steering.split(' ').map(|name| format!("\n{name}: 1")).collect();
    let text = format!("POST {}/a/../b?c=%7e#d{headers}\nX-Own: é\nX-Own: 2\n\nbody", server.url);
    let outgoing = prepare(&allowing(&server), &text);
    assert_eq!(outgoing.url.as_str(), format!("{}/b?c=%7e", server.url));
    let sent = fetch(&allowing(&server), &text).await;
    let mut expected: Vec<_> = outgoing.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    assert_eq!(expected, ["x-own: é", "x-own: 2", "user-agent: toolcell", "accept: */*"]);
    expected.extend(
        ["POST /b?c=%7e HTTP/1.1", "idempotency-key: host-key", "content-length: 4", "", "body"].map(String::from),
    );
    expected.push(format!("host: 127.0.0.1:{}", server.port));
    let mut lines: Vec<_> = sent.lines().collect();
    lines.sort_unstable();
    expected.sort();
    assert_eq!(lines, expected);
    assert!(fetch(&allowing(&server), &format!("POST {}/", server.url)).await.contains("content-length: 0"));
}

#[tokio::test]
async fn redirects_cookies_and_compression_are_left_to_the_guest() {
    let head = "302 Found\r\nlocation: /next\r\nset-cookie: a=1\r\ncontent-encoding: gzip";
    let server = Server::start(move |_, _, socket| respond(socket, head, "raw"));
    let grants = allowing(&server);
    for _ in 0..2 {
        let response = send(&grants, &format!("GET {}/", server.url)).await.unwrap();
        assert_eq!((response.status, response.headers.len()), (302, 4));
        assert_eq!(body(response).await.unwrap(), "raw");
    }
    assert!(server.seen().len() == 2 && !server.seen()[1].contains("cookie"));
}

#[tokio::test]
async fn a_name_reaches_loopback_only_by_opting_in_even_with_a_pooled_connection() {
    let (server, network) = (Server::echo(), network(&[]));
    let section = |text: &str| grants_with(text, &Capabilities::everything(), network.clone());
    let get = |host| format!("GET http://{host}:{}/", server.port);
    let opted_in =
        section("http = ['GET http://**:*/**', 'GET http://localhost:*/**']\nprivate_hosts = ['Wiki.test.']");
    for host in ["wiki.test", "localhost"] {
        fetch(&opted_in, &get(host)).await;
    }
    for (rule, host) in [("**", "wiki.test"), ("wiki.test", "wiki.test"), ("**", "localhost")] {
        match send(&section(&format!("http = ['GET http://{rule}:*/**']")), &get(host)).await.err() {
            Some(SendError::Refused(Refusal::Denied(denial))) => {
                assert_eq!(denial.allow.unwrap(), format!("private_hosts = [\"{host}\"]"));
            }
            other => panic!("{rule} {host}: {other:?}"),
        }
    }
    assert_eq!((server.seen().len(), server.connections()), (2, 2));
}

#[tokio::test]
async fn reads_share_a_connection() {
    let server = Server::echo();
    let grants = allowing(&server);
    for _ in 0..5 {
        fetch(&grants, &format!("GET {}/", server.url)).await;
        tokio::task::yield_now().await;
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_stale_connection_loses_no_request() {
    let server =
        Server::start(|_, number, socket| if number == 0 { respond(socket, "200 OK", "ok") } else { hang_up(socket) });
    let grants = allowing(&server);
    for method in ["GET", "POST", "POST", "GET", "GET"] {
        assert_eq!(fetch(&grants, &format!("{method} {}/", server.url)).await, "ok");
    }
    assert_eq!(server.seen().iter().filter(|text| text.starts_with("POST")).count(), 2);
}

#[tokio::test]
async fn an_unanswered_request_is_lost_and_not_repeated() {
    let server = Server::start(|_, _, socket| hang_up(socket));
    for method in ["POST", "PUT", "GET"] {
        assert!(matches!(
            send(&allowing(&server), &format!("{method} {}/", server.url)).await,
            Err(SendError::Lost(_))
        ));
    }
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn a_failure_to_connect_is_certain_and_shows_no_secret() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for (host, cause) in
        [(not_listening.local_addr().unwrap().to_string(), ""), ("unknown.test".into(), "no such name")]
    {
        let to = format!("http://{host}/**");
        let grants =
            grants(&format!("http = ['* {to}']\nsecrets = [{{ from = 'env:TOKEN', to = '{to}', query = 'k' }}]"));
        match send(&grants, &format!("POST http://{host}/")).await.err() {
            Some(SendError::NotSent(text)) => {
                assert!(text.contains(&host) && text.contains(cause) && !text.contains("k="))
            }
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_response_streams_also_while_it_is_scrubbed() {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let server = Server::start(move |_, _, socket| {
        write(socket, &format!("HTTP/1.1 200 OK\r\n\r\ndata: 1\n\n{}", &TOKEN[..9]));
        released.lock().recv().unwrap();
        write(socket, &TOKEN[9..]);
        hang_up(socket);
    });
    let mut response =
        send(&secrecy::with_secret(&server, "header = 'Key'"), &format!("GET {}/", server.url)).await.unwrap();
    assert_eq!(response.body.try_next().await.unwrap().unwrap(), "data: 1\n\n");
    release.send(()).unwrap();
    assert_eq!(body(response).await.unwrap(), "[redacted]");
}

#[tokio::test]
async fn a_response_past_the_cap_ends_the_call() {
    let server = Server::start(|request, _, mut socket| {
        let length = if request.contains("/declared") { "content-length: 999999999999\r\n" } else { "" };
        write(socket, &format!("HTTP/1.1 200 OK\r\n{length}\r\n"));
        let block = vec![0; 1 << 20];
        while socket.write_all(&block).is_ok() {}
    });
    for path in ["declared", "endless"] {
        let response = send(&allowing(&server), &format!("GET {}/{path}", server.url)).await.unwrap();
        let end = response.body.try_for_each(|_| async { Ok(()) }).await;
        assert!(matches!(end, Err(BodyError::Fatal(error)) if error.code == Code::Limit));
    }
}

#[tokio::test]
async fn the_proxy_variables_are_followed() {
    let (proxy, direct) = (Server::echo(), Server::echo());
    let address = proxy.url.replace("//", "//user:pass@");
    let network = network(&[("HTTP_PROXY", &address), ("no_proxy", "other.test, .corp.test")]);
    let section = |text: &str| grants_with(text, &Capabilities::everything(), network.clone());
    let named = section(
        "http = ['* http://a.test/**', '* http://wiki.corp.test:*/**', '* http://127.0.0.1:*/**']\n\
         private_hosts = ['wiki.corp.test']",
    );
    let seen = fetch(&named, "GET http://a.test/x").await;
    assert!(
        seen.starts_with("GET http://a.test/x ") && seen.contains("proxy-authorization: Basic dXNlcjpwYXNz"),
        "{seen}"
    );
    assert!(!format!("{:?}", prepare(&named, "GET http://a.test/x")).contains("dXNlcjpwYXNz"));
    for host in ["wiki.corp.test", "127.0.0.1"] {
        assert!(!fetch(&named, &format!("GET http://{host}:{}/", direct.port)).await.contains("proxy"));
    }
    let wildcard = "http = ['GET http://**/**']";
    let line = denial(&section(wildcard), "GET http://b.test/").allow.unwrap();
    let opted_in = section(&format!("{wildcard}\n{line}"));
    fetch(&opted_in, "GET http://b.test/").await;
    assert!(denial(&opted_in, "GET http://10.0.0.1/").reason.contains("private"));
    assert_eq!((proxy.seen().len(), direct.seen().len()), (2, 2));
}

#[test]
fn an_unusable_proxy_is_not_bypassed() {
    for value in ["socks5://user:hunter2@proxy.test", "not a url hunter2"] {
        let network = network(&[("ALL_PROXY", value)]);
        let grants = grants_with("http = ['GET https://a.test/**']", &Capabilities::everything(), network);
        let error = fatal(&grants, request("GET https://a.test/"));
        assert!(error.message.contains("`ALL_PROXY`") && !error.to_string().contains("hunter2"), "{error}");
    }
}
