use std::io::{Cursor, Read};

use toolcell_sdk::http::Response;
use toolcell_sdk::testing::serve;

use super::*;

const URL: &str = "https://example.com/docs/page";

fn page(status: u16, content_type: &'static str, body: impl Into<Vec<u8>>) {
    let body = body.into();
    serve(move |request| {
        Response::new(request, status, Cursor::new(body.clone())).with_header("Content-Type", content_type)
    });
}

#[test]
fn a_page_becomes_markdown_with_absolute_links() {
    let html = r#"<title>The  Guide</title><style>p{}</style><script>evil()</script><h1>Start</h1>
        <p>See <a href="../a (1)">this</a>, <a href="javascript:x()">that</a> and <img src="/i.png" alt="a cat">.
        <img src="data:image/png;base64,AAAA"></p><ul><li>one &amp; two</ul>"#;
    page(200, "text/html", html);
    let text = get(URL, 0, false).unwrap();
    assert!(
        text.starts_with("Title: The Guide\n\n# Start\n\nSee [this](https://example.com/a%20%281%29), that and"),
        "{text}"
    );
    assert!(text.contains("![a cat](https://example.com/i.png)") && text.ends_with("- one & two"), "{text}");
    assert!(!text.contains("evil") && !text.contains("AAAA"), "{text}");
    assert_eq!(get(URL, 0, true).unwrap(), html);
}

#[test]
fn text_and_code_keep_their_punctuation() {
    page(200, "text/html", r"<p>a_b &lt;c&gt; [1] C:\_x <code>\_\\</code></p><pre><code>\*\&amp;</code></pre>");
    assert_eq!(get(URL, 0, false).unwrap(), "a_b <c> [1] C:\\_x `\\_\\\\`\n\n```\n\\*\\&\n```");
}

#[test]
fn links_start_at_the_base_tag() {
    page(200, "text/html", r#"<base href="/v2/"><a href="x">x</a>"#);
    assert_eq!(get(URL, 0, false).unwrap(), "[x](https://example.com/v2/x)");
}

#[test]
fn declared_charsets_are_honoured() {
    let cases: [(_, &[u8]); 5] = [
        ("text/plain; charset=\"ISO-8859-1\"", b"caf\xe9"),
        ("text/html", b"<META CHARSET=windows-1252><p>caf\xe9"),
        ("text/html", b"<meta http-equiv='Content-Type' content='text/html; charset=latin1'>caf\xe9"),
        ("text/plain", b"\xff\xfec\0a\0f\0\xe9\0"),
        ("text/html; charset=utf-8", b"<meta charset=latin1>caf\xc3\xa9"),
    ];
    for (content_type, body) in cases {
        page(200, content_type, body);
        assert_eq!(get(URL, 0, false).unwrap(), "café", "{content_type}");
    }
}

#[test]
fn pages_add_up_to_the_text() {
    let text = "één regel\n".repeat(9000);
    page(200, "text/plain", text.clone());
    let (mut offset, mut whole) = (0, String::new());
    loop {
        let page = get(URL, offset, false).unwrap();
        let Some((shown, note)) = page.split_once("[characters") else { break assert!(whole + &page == text) };
        whole += shown;
        offset = note.rsplit('=').next().unwrap().trim_end_matches(']').parse().unwrap();
    }
    assert!(offset > PAGE);
    assert!(get(URL, 90_000, false).unwrap_err().message.contains("90000 characters"));
}

#[test]
fn an_endless_body_is_cut_and_says_so() {
    serve(|request| Response::new(request, 200, std::io::repeat(b'x')));
    assert!(get(URL, (5 << 20) - 10, false).unwrap().ends_with("[only the first 5 MiB of the response were read]"));
}

#[test]
fn what_cannot_be_shown_says_why() {
    page(503, "text/html", "<h1>Try later</h1>");
    let failure = get(URL, 0, false).unwrap_err();
    assert!(failure.retryable && failure.message.ends_with("status 503: # Try later"), "{failure}");
    page(200, "image/png", *b"\x89PNG\0\0");
    assert!(get(URL, 0, false).unwrap_err().message.contains("not text (image/png)"));
    for depth in [300, 500_000] {
        page(200, "text/html", "<div>".repeat(depth));
        assert!(get(URL, 0, false).unwrap_err().message.contains("raw=true"));
    }
}

#[test]
fn a_request_shows_any_status_and_the_main_headers() {
    serve(|request| {
        let sent = format!("{} {:?}", request.method, request.headers.last().unwrap());
        let body = Cursor::new(sent).chain(Cursor::new(request.body.clone()));
        Response::new(request, 422, body).with_header("Retry-After", "5").with_header("Set-Cookie", "id=1")
    });
    let text = request("put", URL, None, Some("{}")).unwrap();
    assert_eq!(text, "HTTP 422\nretry-after: 5\n\nPUT (\"content-type\", \"application/json\"){}");
    let own = Some([("Content-Type".into(), "text/csv".into())].into());
    assert!(request("POST", URL, own, Some("{}")).unwrap().contains("text/csv"));
}
