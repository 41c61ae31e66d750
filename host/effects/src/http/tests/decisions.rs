//! What `prepare` allows. Nothing here is sent.

use super::super::address::Reach;
use super::*;

#[test]
fn access_is_what_is_both_declared_and_granted() {
    let declared = Capabilities { http: vec!["* https://a.test/x/**".parse().unwrap()], ..Default::default() };
    let both = grants_with("http = ['GET https://a.test/**']", &declared, network(&[]));
    assert!(!prepare(&both, "GET https://a.test/x/1").is_write);
    let undeclared = denial(&both, "GET https://a.test/y");
    assert_eq!((&*undeclared.reason, undeclared.allow), ("the tool does not declare this request", None));
    let ungranted = denial(&both, "POST https://a.test/x/1?key=mine");
    assert_eq!(ungranted.target, "POST https://a.test/x/1");
    assert_eq!(ungranted.allow.unwrap(), r#"http = ["POST https://a.test/x/1"]"#);
}

#[test]
fn nothing_is_allowed_by_default_or_by_a_mark() {
    let marks = "http_reads = ['* https://a.test/**']\nhttp_idempotent = ['* https://a.test/**']";
    for section in ["", "http = []", marks] {
        assert_eq!(denial(&grants(section), "GET https://a.test/").reason, "no rule in `http` matches");
    }
}

#[test]
fn the_line_in_a_denial_allows_the_request() {
    let grants_before = grants("http = ['GET http://**:*/a/**']");
    for text in [
        "POST http://a.test/a",
        "GET https://a.test/a",
        "GET http://a.test:81/*/b?c",
        "GET http://a.test/a/..%2fb",
        "delete http://a.test/a",
        "GET http://[::1]:8/a",
        "GET http://0x7f.1/a",
    ] {
        prepare(&grants(&denial(&grants_before, text).allow.unwrap()), text);
    }
}

#[test]
fn a_write_request_is_any_but_a_bare_get_head_or_options() {
    let grants = grants("http = ['* https://a.test/**']");
    for text in ["GET https://a.test/?method=x&pay_method=y", "HEAD https://a.test/", "OPTIONS https://a.test/"] {
        assert!(!grants.prepare(request(text), true).unwrap().is_write, "{text}");
    }
    for text in [
        "POST https://a.test/",
        "get https://a.test/",
        "BREW https://a.test/",
        "GET https://a.test/\n\nbody",
        "GET https://a.test/\nX-HTTP-Method-Override: GET",
        "HEAD https://a.test/?_method=put",
    ] {
        assert!(prepare(&grants, text).is_write, "{text}");
        assert!(matches!(grants.prepare(request(text), true), Err(Refusal::Denied(_))), "{text}");
    }
}

#[test]
fn an_override_needs_a_rule_of_its_own_and_escapes_no_approval() {
    let narrow = grants("http = ['POST https://a.test/**']");
    let wide = grants("http = ['POST,DELETE https://a.test/**']\nhttp_reads = ['POST https://a.test/**']");
    for rest in [
        "\nX-HTTP-Method-Override: DELETE",
        "\nx_http_method: delete",
        "\nX-Method-Override: POST\nX-Method-Override: DELETE",
        "?a=1&_method=DELETE",
        "?a=1;%5Fmethod[]=%44elete",
        "?.method=DELETE",
        "?$httpMethod=DELETE",
        "\n\na=1&_method=DELETE",
        "\ncontent-type: application/json\n\n {\"a\": [1], \"\\u005fmethod\": \"DELETE\"}",
        "\ncontent-type: multipart/form-data\n\n--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n",
    ] {
        let text = format!("POST https://a.test/{rest}");
        assert_eq!(denial(&narrow, &text).target, "DELETE https://a.test/");
        let outgoing = prepare(&wide, &text);
        assert!(outgoing.is_write && !outgoing.is_matched_by(&"POST https://a.test/**".parse().unwrap()), "{text}");
    }
    for rest in
        ["text/plain\n\n_method=DELETE", "application/json\n\n{\"a\": {\"_method\": 1}}", "application/json\n\n[1]"]
    {
        assert!(!prepare(&wide, &format!("POST https://a.test/\ncontent-type: {rest}")).is_write);
    }
    let buried = format!("POST https://a.test/?{}_method=DELETE", "_method=POST&".repeat(9));
    assert!(matches!(narrow.prepare(request(&buried), false), Err(Refusal::Malformed(_))));
}

#[test]
fn marks_make_reads_and_idempotent_endpoints() {
    let grants = grants(
        "http = ['POST https://a.test/**']\nhttp_reads = ['POST https://a.test/search']\n\
         http_idempotent = ['POST https://a.test/pay']",
    );
    assert!(!grants.prepare(request("POST https://a.test/search\n\nq"), true).unwrap().is_write);
    assert_eq!(
        ["pay", "other"].map(|path| prepare(&grants, &format!("POST https://a.test/{path}")).honours_key),
        [true, false]
    );
    let allow = grants.explain("POST", "https://a.test/find", true).unwrap_err().allow;
    assert_eq!(allow.unwrap(), r#"http_reads = ["POST https://a.test/find"]"#);
}

#[test]
fn some_requests_pass_no_rule() {
    let grants = grants("http = ['* https://a.test/in/**']");
    for text in [
        "TRACE https://a.test/in",
        "trace https://a.test/in",
        "CONNECT https://a.test/in",
        "POST https://a.test/in\nX-HTTP-Method: TRACE",
        "GET https://user:hunter2@a.test/in",
        "GET https://a.test@b.test/in",
    ] {
        let denial = denial(&grants, text);
        assert!(denial.allow.is_none() && !denial.to_string().contains("hunter2"), "{denial}");
    }
    assert_eq!(denial(&grants, "MOVE https://a.test/in/a\nDestination: /out").target, "MOVE https://a.test/out");
    let (long, twice) = (
        format!("GET https://{}test/", "a.".repeat(200)),
        "MOVE https://a.test/in\nDestination: /in\nDestination: /in",
    );
    for text in [&long, twice, "GET /in", "GET ftp://a.test/in", "OPTIONS *", "GET https://a.test:99999/in"] {
        assert!(matches!(grants.prepare(request(text), false), Err(Refusal::Malformed(_))), "{text}");
    }
}

#[test]
fn sizes_are_capped() {
    let grants = grants("http = ['* https://a.test/**']");
    let with_body = |size| request("PUT https://a.test/\ncontent-type: image/png").map(|_| vec![0; size].into());
    assert!(grants.prepare(with_body(MAX_REQUEST_BODY), false).is_ok());
    for request in [
        with_body(MAX_REQUEST_BODY + 1),
        request(&format!("GET https://a.test/{}", "a".repeat(MAX_URL))),
        request(&format!("GET https://a.test/\na: {}", "a".repeat(MAX_REQUEST_HEADERS))),
    ] {
        assert_eq!(fatal(&grants, request).code, Code::Limit);
    }
}

#[test]
fn only_public_addresses_are_within_a_wildcards_reach() {
    let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.0.1 172.16.0.1 \
        172.31.255.255 192.0.0.1 192.168.0.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 \
        ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2600::5efe:10.0.0.1 \
        fc00::1 fd00::1 fe80::1 fec0::1 ff02::1";
    let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2600::1 \
        2001:200::1 64:ff9b::11.0.0.0";
    for (addresses, is_public) in [(private, false), (public, true)] {
        for address in addresses.split(' ') {
            assert_eq!(Reach::Public.admits(address.parse().unwrap()), is_public, "{address}");
        }
    }
    assert!(!Reach::Loopback.admits([10, 0, 0, 1].into()));
    let wildcard = grants("http = ['GET http://**/**', 'GET http://127.0.0.1/named']");
    for host in ["127.0.0.1", "2130706433", "0177.1", "127.0.0.1.", "[::ffff:7f00:1]", "0"] {
        assert!(denial(&wildcard, &format!("GET http://{host}/")).reason.contains("private"));
    }
    prepare(&wildcard, "GET http://127.0.0.1/named");
}

#[test]
fn an_explanation_names_the_rule_the_kind_and_the_secrets() {
    let grants = grants(
        "http = ['* https://a.test/**']\nsecrets = [{ from = 'env:TOKEN', to = 'https://a.test/**', header = 'Key' }]",
    );
    assert_eq!(
        grants.explain("POST", "https://a.test/x", false).unwrap(),
        "allowed by `* https://a.test/**` in `http`; it is a write request; \
         the secret `env:TOKEN` goes in the header `Key`; the host must have a public address"
    );
    assert_eq!(grants.explain("GET", "https://b.test/", false).unwrap_err(), denial(&grants, "GET https://b.test/"));
    assert!(grants.explain("GET", "a.test", false).unwrap_err().reason.contains("not a URL"));
}
