//! The ways round a ceiling's `http`, and the caller's own token.

use toolcell_core::ceiling::{Ceiling, Ceilings, Origin};
use toolcell_core::{Code, Identity};

use super::super::address::Reach;
use super::super::network::Route;
use super::*;

fn under(ceiling: &str, section: &str, variables: &[(&str, &str)]) -> Grants {
    let ceilings: Ceilings = [Ceiling::parse(ceiling, "c.toml".as_ref()).unwrap()].into_iter().collect();
    let mut config = Config::parse("[tools.t]\nsource = 't.wasm'", "toolcell.toml").unwrap();
    let bounds =
        ceilings.bound_section("t", config.tools.get_mut("t").unwrap(), &Origin::Builtin("t".into()), "/p".as_ref());
    grants_with(section, &Capabilities::everything(), network(variables)).under(&bounds.unwrap())
}

#[tokio::test]
async fn only_the_ceiling_opens_a_private_address_under_its_wildcard() {
    let section = "http = ['GET https://wiki.test/**']\nprivate_hosts = ['wiki.test']";
    for (ceiling, reach) in [
        ("http = ['GET https://**/**']", Reach::Public),
        ("private_hosts = []", Reach::Public),
        ("http = ['GET https://wiki.test/**']\nprivate_hosts = ['other.test']", Reach::Public),
        ("http = ['GET https://wiki.test/**']", Reach::Any),
        ("private_hosts = ['*.test']\n[tools.t]\nhttp = ['GET https://**/**']", Reach::Any),
        ("timeout = '1s'", Reach::Any),
    ] {
        assert_eq!(
            prepare(&under(ceiling, section, &[]), "GET https://wiki.test/").route,
            Route::Direct(reach),
            "{ceiling}"
        );
    }
    // The stub resolver's answer is refused, so no connection is made.
    let grants = under("http = ['GET http://**/**']", &section.replace("https", "http"), &[]);
    let Err(SendError::Refused(Refusal::Denied(denial))) = send(&grants, "GET http://wiki.test/").await else {
        panic!()
    };
    assert!(denial.reason.contains("the ceiling c.toml:1") && denial.allow.is_none(), "{denial}");
}

#[test]
fn a_proxy_is_a_destination_that_the_ceiling_has_to_name() {
    let (section, proxy) = ("http = ['GET https://a.test/**']", [("HTTPS_PROXY", "http://proxy.test:3128")]);
    let named = "proxies = ['http://proxy.test:3128']";
    for (ceiling, key) in [
        (section.into(), Some("`proxies`")),
        ("proxies = ['http://proxy.test']".into(), Some("`proxies`")),
        (format!("{named}\nhttp = ['GET https://**/**']"), Some("`proxy_with_wildcard_hosts`")),
        (format!("{named}\nhttp = ['GET https://**/**']\nproxy_with_wildcard_hosts = true"), None),
        (format!("{named}\n{section}"), None),
        ("read = []".into(), None),
    ] {
        let grants = under(&ceiling, section, &proxy);
        match key {
            Some(key) => assert!(denial(&grants, "GET https://a.test/").reason.contains(key), "{ceiling}"),
            None => assert!(matches!(prepare(&grants, "GET https://a.test/").route, Route::Proxy(_))),
        }
    }
}

#[test]
fn a_mark_or_another_method_counts_only_within_the_ceiling() {
    let section =
        ["http", "http_reads", "http_idempotent"].map(|key| format!("{key} = ['* https://a.test/**']\n")).concat();
    for (ceiling, is_write, honours_key) in [
        ("", false, true),
        ("approve = []", true, true),
        ("http_reads = ['POST https://a.test/search']\nhttp_idempotent = []", true, false),
        ("effect = 'read'\nhttp_reads = ['POST https://a.test/pay']", false, true),
    ] {
        let outgoing = prepare(&under(ceiling, &section, &[]), "POST https://a.test/pay");
        assert_eq!((outgoing.is_write, outgoing.honours_key), (is_write, honours_key), "{ceiling}");
    }
    let grants = under("http = ['GET,MOVE https://a.test/in/**']", &section, &[]);
    for request in
        ["GET https://a.test/in/a\nx-http-method-override: DELETE", "MOVE https://a.test/in/a\ndestination: /out"]
    {
        assert!(denial(&grants, request).reason.contains("the ceiling"), "{request}");
    }
}

#[tokio::test]
async fn a_callers_token_goes_with_their_requests_alone_and_is_scrubbed() {
    let echo = |request: http::Request<Bytes>| {
        let header = request.headers().get("authorization").map(|value| value.to_str().unwrap().to_owned());
        let sent = format!(
            "{} of {} bytes; token-of-ann-0123",
            header.clone().unwrap_or_default(),
            header.unwrap_or_default().len()
        );
        Some(http::Response::new(sent.into()))
    };
    let section = "http = ['GET https://*.test/**']\n\
        secrets = [{ from = 'caller:token', to = 'https://api.test/**', header = 'Authorization', prefix = 'Bearer ' }]";
    let grants = grants_with(section, &Capabilities::everything(), Network::mocked(Arc::new(echo)));
    let fetch = async |url: &str, token: &str| {
        let caller = Arc::new(Identity { token: Some(token.into()), ..Identity::default() });
        let outgoing = grants.prepare_for(request(&format!("GET {url}")), false, Some(&caller)).unwrap();
        assert!(!format!("{outgoing:?}").contains(token));
        body(grants.send(outgoing, None).await.unwrap()).await.unwrap()
    };
    let ann = fetch("https://api.test/", "token-of-ann-0123").await;
    assert!(ann.contains("of 24 bytes") && !ann.contains("token-of"), "{ann}");
    // Were Ann's still remembered, Bob could test guesses of it.
    let bob = fetch("https://api.test/", "token-of-bob-012345").await;
    assert!(bob.ends_with("of 26 bytes; token-of-ann-0123") && !bob.contains("bob"), "{bob}");
    assert!(fetch("https://other.test/", "token-of-ann-0123").await.starts_with(" of 0 bytes"));
    assert_eq!(fatal(&grants, request("GET https://api.test/")).code, Code::Denied);
}
