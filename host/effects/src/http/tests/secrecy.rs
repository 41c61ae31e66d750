//! Secrets on their way out, and on their way back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;

use super::server::{Server, hang_up, respond, write};
use super::*;

/// A section that may ask the server anything, and sends `TOKEN` to `/in`.
pub fn with_secret(server: &Server, placement: &str) -> Grants {
    let url = &server.url;
    grants(&format!("http = ['* {url}/**']\nsecrets = [{{ from = 'env:TOKEN', to = '{url}/in/**', {placement} }}]"))
}

fn needing(needs: &str) -> Capabilities {
    serde_json::from_str(&format!(r#"{{"http": ["*"], "secrets": [{needs}]}}"#)).unwrap()
}

#[tokio::test]
async fn a_header_secret_replaces_the_guests_and_goes_only_to_its_destination() {
    let server = Server::echo();
    let grants = with_secret(&server, "header = 'X-Key', prefix = 'Bearer '");
    let text = format!("GET {}/in/x\nx-key: own\nX_Key: own", server.url);
    assert!(!format!("{:?}", prepare(&grants, &text)).contains("dummy"));
    let echoed = fetch(&grants, &text).await;
    assert!(echoed.contains("x-key: Bearer [redacted]\r\n") && !echoed.contains("own"), "{echoed}");
    for path in ["/out", "/in/../out", "/in/..%2Fout", "/inside"] {
        fetch(&grants, &format!("GET {}{path}", server.url)).await;
    }
    assert_eq!(
        server.seen().iter().map(|text| text.contains(TOKEN)).collect::<Vec<_>>(),
        [true, false, false, false, false]
    );
}

#[tokio::test]
async fn a_query_secret_replaces_the_guests_and_keeps_the_rest() {
    let server = Server::echo();
    let grants = with_secret(&server, "query = 'api_key'");
    let text = format!("GET {}/in/ghp_0123456789?a=%7e+b&api%5Fkey=own&API.KEY[]=own&c", server.url);
    assert_eq!(prepare(&grants, &text).url.query(), Some("a=%7e+b&c"));
    assert!(fetch(&grants, &text).await.starts_with("GET /in/ghp_0123456789?a=%7e+b&c&api_key=[redacted] "));
    assert!(server.seen()[0].contains("&api_key=dummy-0123456789%2F%2B "));
}

#[test]
fn a_secret_goes_only_where_the_tool_also_asks_for_it() {
    let section =
        "http = ['* https://a.test/**']\nsecrets = [{ from = 'env:TOKEN', to = 'https://a.test/**', header = 'K' }]";
    for (needs, goes) in [("", [false, false]), (r#"{"name": "T", "to": "https://a.test/in"}"#, [true, false])] {
        let grants = grants_with(section, &needing(needs), network(&[]));
        assert_eq!(
            ["in", "out"].map(|path| !prepare(&grants, &format!("GET https://a.test/{path}")).secrets.is_empty()),
            goes
        );
    }
}

#[test]
fn a_missing_secret_is_named_with_the_fix() {
    let (rule, get) = ("http = ['* https://a.test/**']", "GET https://a.test/");
    let need = needing(r#"{"name": "TOKEN", "to": "https://a.test/**", "header": "Key", "prefix": "k "}"#);
    let error = fatal(&grants_with(rule, &need, network(&[])), request(get));
    assert!(error.code == Code::Config && error.message.contains("`TOKEN`"), "{error}");
    let line = error.hint.as_ref().unwrap().split('`').nth(1).unwrap();
    assert_eq!(prepare(&grants_with(&format!("{rule}\n{line}"), &need, network(&[])), get).secrets, [0]);

    let unset = grants(&format!("{rule}\n{}", line.replace("TOKEN", "UNSET")));
    assert_eq!(fatal(&unset, request(get)).message, "the secret `env:UNSET` is not set");
    prepare(&grants_with(rule, &needing(r#"{"name": "T", "to": "*", "optional": true}"#), network(&[])), get);
}

#[tokio::test]
async fn a_rotated_secret_is_used_at_once_and_the_old_one_stays_hidden() {
    let history = Mutex::new(String::new());
    let server = Server::start(move |request, _, socket| {
        history.lock().push_str(request);
        respond(socket, "200 OK", &history.lock());
    });
    let (url, file) = (&server.url, tempfile::NamedTempFile::new().unwrap());
    let binding = format!("from = 'file:{}', to = '{url}/in', header = 'Key'", file.path().display());
    let grants = grants(&format!("http = ['* {url}/**']\nsecrets = [{{ {binding} }}]"));
    for value in ["first-value", "second-value"] {
        std::fs::write(&file, value).unwrap();
        fetch(&grants, &format!("GET {url}/in")).await;
        assert!(server.seen().last().unwrap().contains(value));
    }
    let pending = prepare(&grants, &format!("GET {url}/in"));
    file.close().unwrap();
    assert!(matches!(grants.send(pending, None).await, Err(SendError::Refused(Refusal::Fatal(_)))));
    let fetched_back = fetch(&grants, &format!("GET {url}/out")).await;
    assert!(fetched_back.matches("key: [redacted]").count() == 2 && server.seen().len() == 3, "{fetched_back}");
}

#[tokio::test]
async fn response_headers_are_scrubbed_and_the_length_is_not_wrong() {
    let server = Server::start(|_, _, socket| {
        let (name, encoded) = (hex::encode(TOKEN), BASE64_STANDARD.encode(TOKEN));
        respond(socket, &format!("200 OK\r\nx-{name}: 1\r\nx-a: ({encoded})\r\nx-a: {TOKEN}"), TOKEN);
    });
    let response = send(&with_secret(&server, "header = 'Key'"), &format!("GET {}/out", server.url)).await.unwrap();
    assert_eq!(format!("{:?}", response.headers), r#"{"x-a": "([redacted])", "x-a": "[redacted]"}"#);
    assert_eq!(body(response).await.unwrap(), "[redacted]");
}

#[tokio::test]
async fn compression_ranges_and_broken_streams_give_nothing_away() {
    for (head, cause) in [
        ("200 OK\r\ncontent-encoding: gzip", "compressed"),
        ("200 OK\r\ncontent-encoding: identity\r\ncontent-encoding: br", "compressed"),
        ("200 OK\r\ntransfer-encoding: gzip", "compressed"),
        ("206 Partial Content", "partial"),
        ("200 OK\r\ncontent-length: 99", "broke off"),
    ] {
        let server = Server::start(move |_, _, socket| {
            write(socket, &format!("HTTP/1.1 {head}\r\n\r\n{}", &TOKEN[..12]));
            hang_up(socket);
        });
        let text = format!("GET {}/out\nRange: bytes=0-11\nAccept-Encoding: gzip", server.url);
        let first = send(&with_secret(&server, "header = 'Key'"), &text).await.unwrap().body.try_next().await;
        assert!(matches!(&first, Err(BodyError::Broken(text)) if text.contains(cause)), "{head}: {first:?}");
        let sent = &server.seen()[0];
        assert!(sent.contains("accept-encoding: identity") && !sent.contains("gzip") && !sent.contains("range"));
        assert_eq!(prepare(&grants(&format!("http = ['* {}/**']", server.url)), &text).headers[0].0, "range");
    }
}
