use fastrand::Rng;

use super::*;

fn rule(text: &str) -> HttpRule {
    text.parse().unwrap()
}

fn allows(text: &str, url: &str) -> bool {
    rule(&format!("GET {text}")).matches("GET", &url.parse().unwrap())
}

#[test]
fn origins_match_by_scheme_host_and_port() {
    for (pattern, yes, no) in [
        (
            "https://a.com",
            "https://A.com:443 https://a.com.",
            "http://a.com https://a.com:8 https://b.a.com https://a.com.b",
        ),
        ("HTTP://A.com.:8", "http://a.com:8", "http://a.com http://a.com:80 https://a.com:8 http://a.com..:8"),
        ("http://a.com:*", "http://a.com http://a.com:9", "https://a.com"),
        ("https://*.a.com", "https://b.a.com", "https://a.com https://c.b.a.com https://ba.com https://.a.com"),
        ("https://**.a.com", "https://b.a.com https://c.b.a.com", "https://a.com https://ba.com"),
        ("https://**", "https://a https://a.com https://192.0.2.1 https://[::1]", "http://a.com https://a.com:8"),
        ("http://*", "http://wiki", "http://192.0.2.1 http://[::1] http://a.com"),
        ("http://127.0.0.1", "http://0x7f.1 http://2130706433", "http://localhost http://127.0.0.2"),
        ("http://[0:0::1]:8", "http://[::1]:8", "http://[::1] http://[::2]:8"),
        ("https://bücher.de", "https://xn--bcher-kva.de https://BÜCHER.de", "https://bucher.de"),
    ] {
        let pattern = format!("{pattern}/**");
        yes.split(' ').for_each(|url| assert!(allows(&pattern, url), "{pattern} {url}"));
        no.split(' ').for_each(|url| assert!(!allows(&pattern, url), "{pattern} {url}"));
    }
}

#[test]
fn paths_match_under_every_reading() {
    for (pattern, yes, no) in [
        ("/", "/ /?a", "/a //"),
        ("/a", "/a /%61 /a?b/c /b/../a", "/A /a/ /ab /a/b /a;b //a"),
        (
            "/a/**",
            "/a /a/ /a/b/c /a/b%2Fc /a/b/..%2Fc /a/100%25",
            "/ab /b /a/../b /a/%2e%2E/b /a/..%2Fb /a/..%5Cb /a%2Fb",
        ),
        ("/a/**", "/a/..b /a/b...c", r"/a/..;/b /a/%252e%252e/b /a//..%2Fb /a/..\b /a/..%00/b /a/%25252525252e./b"),
        // Inside when decoded twice, but outside when decoded once.
        ("/a/**", "/a/x%252Fy", "/a/x%252Fy%252Fz/..%2F..%2Fb /a/x%5Cy%5Cz/..%2F..%2Fb"),
        ("/*/b", "/a/b /a%20c/b", "/b //b /a/c/b /a%2Fc/b /a%3F/b /a%23/b /;x/b /%252e/b"),
        ("/wiki/*", "/wiki/Why%3F", "/wiki/ /wiki/%3F /wiki/a/b"),
        ("/group%2Fname/**", "/group%2fname/x", "/group/name/x /group%2Fname/..%2Fx"),
        ("/**", "/ /..%2F.. /%25252525252e", ""),
    ] {
        let matches = |path| allows(&format!("https://h.com{pattern}"), &format!("https://h.com{path}"));
        yes.split_whitespace().for_each(|path| assert!(matches(path), "{pattern} {path}"));
        no.split_whitespace().for_each(|path| assert!(!matches(path), "{pattern} {path}"));
    }
}

#[test]
fn methods_match_as_they_are_sent() {
    let listed = rule(" get, Post  https://a.com/ ");
    assert_eq!(listed.to_string(), "GET,POST https://a.com/");
    assert_eq!(["GET", "POST", "post", "HEAD"].map(|method| listed.allows_method(method)), [true, true, false, false]);
    assert!(rule("* https://a.com/").allows_method("brew"));
}

#[test]
fn a_rule_that_could_mislead_does_not_load() {
    for (text, cause) in [
        ("https://a.com/**", "start with a method"),
        ("GTE https://a.com/**", "`GTE`"),
        ("TRACE https://a.com/**", "`TRACE`"),
        ("GET a.com/**", "must start with"),
        ("GET ftp://a.com/**", "scheme"),
        ("GET https://a.com", "path is missing"),
        ("GET https://a.com/?q=1", "query"),
        ("GET https://u@a.com/", "user name"),
        ("GET https://a.com:99999/", "not a port"),
        ("GET https:///a", "not a host"),
        ("GET https://.a.com/", "empty label"),
        ("GET https://a*.com/", "whole host label"),
        ("GET https://a.**/", "`**` can only"),
        ("GET https://a.com/**/b", "`**` can only"),
        ("GET https://a.com/*.json", "whole path segment"),
        ("GET https://a.com/a/../b", "dot segment"),
        ("GET https://a.com/a%2F../b", "dot segment"),
    ] {
        let error = text.parse::<HttpRule>().unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn covering_follows_the_wildcards() {
    for (wide, narrow, covers) in [
        ("*", "GET http://127.0.0.1:1/a", true),
        ("* https://**/**", "GET,PUT https://*.a.com/b/*", true),
        ("GET https://**.a.com/*/**", "GET https://*.a.com/b/c", true),
        ("GET https://a.com:*/**", "GET https://a.com/", true),
        ("* https://**:*/**", "*", false),
        ("GET https://a.com/**", "* https://a.com/**", false),
        ("GET https://**.a.com/**", "GET https://a.com/**", false),
        ("GET https://a.com/*", "GET https://a.com/**", false),
        ("GET https://a.com/*", "GET https://a.com/b%2Fc", false),
        // Naming these opens a private address, which the wildcard does not.
        ("GET http://**/**", "GET http://127.0.0.1/**", false),
        ("GET http://*/**", "GET http://localhost/**", false),
    ] {
        assert_eq!(rule(wide).covers(&rule(narrow)), covers, "{wide} over {narrow}");
    }
}

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

fn random_path(rng: &mut Rng, words: &str, max: usize) -> String {
    (0..rng.usize(1..=max)).map(|_| format!("/{}", pick(rng, words))).collect()
}

fn random_rule(rng: &mut Rng) -> HttpRule {
    let origin = pick(rng, "** * *.a.com **.a.com **.*.com a.com b.a.com a 192.0.2.1 **:* a.com:* a.com:8");
    let path = random_path(rng, "a a * * b%2Fc a%3F ", 2) + pick(rng, " /**");
    rule(&format!("{} https://{origin}{}", pick(rng, "* GET GET,PUT"), if rng.bool() { &path } else { "/**" }))
}

fn random_url(rng: &mut Rng) -> Url {
    let origin = pick(rng, "a a.com a.com:8 b.a.com c.b.a.com b.com 192.0.2.1");
    format!("https://{origin}{}", random_path(rng, "a a b b%2Fc a%3F ..%2Fa * ", 3)).parse().unwrap()
}

#[test]
fn a_rule_matches_all_that_the_rules_it_covers_match() {
    let mut rng = Rng::with_seed(1);
    let rules: Vec<_> = (0..200).map(|_| random_rule(&mut rng)).collect();
    let requests: Vec<_> = (0..400).map(|_| (pick(&mut rng, "GET PUT POST"), random_url(&mut rng))).collect();
    let targets: Vec<_> = requests.iter().map(|(method, url)| (method, Target::new(url))).collect();
    let verdicts: Vec<Vec<bool>> =
        rules.iter().map(|rule| targets.iter().map(|(method, target)| rule.admits(method, target)).collect()).collect();
    let mut checked = 0;
    for (wide, wide_verdicts) in rules.iter().zip(&verdicts) {
        assert!(wide.covers(wide) && rule(&wide.to_string()) == *wide, "{wide}");
        for (narrow, narrow_verdicts) in rules.iter().zip(&verdicts).filter(|(narrow, _)| wide.covers(narrow)) {
            for index in (0..requests.len()).filter(|&index| narrow_verdicts[index]) {
                assert!(wide_verdicts[index], "{wide} covers {narrow}, but not {}", requests[index].1);
                checked += 1;
            }
        }
    }
    assert!(checked > 10_000, "{checked}");
}

#[test]
fn the_suggested_rule_matches_and_has_no_wildcard_of_the_guests() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..1000 {
        let (method, url) = (pick(&mut rng, "GET PUT get BREW"), random_url(&mut rng));
        let suggested = HttpRule::narrowest(method, &Target::new(&url)).unwrap();
        assert!(suggested.matches(method, &url) && !suggested.url.path.fixed.contains(&None), "{url} {suggested}");
    }
    assert_eq!(HttpRule::narrowest("GET", &Target::new(&"https://**/a".parse().unwrap())), None);
}

/// The segments that a server with the given habits ends up with.
fn resolve(path: &str, decodings: usize, [backslash, parameters, merges]: [bool; 3]) -> Vec<String> {
    let path = (0..decodings).fold(path.to_owned(), |path, _| percent_decode_str(&path).decode_utf8_lossy().into());
    let mut words = vec![];
    for word in path.split(|c| c == '/' || (backslash && c == '\\')).skip(1) {
        match if parameters { word.split(';').next().unwrap() } else { word } {
            "." => {}
            "" if merges => {}
            ".." => drop(words.pop()),
            word => words.push(word.to_owned()),
        }
    }
    words
}

#[test]
fn no_server_resolves_an_allowed_path_to_outside_the_rule() {
    let (mut rng, rule, mut allowed) = (Rng::with_seed(3), rule("GET https://h/a/*/c/**"), 0);
    for _ in 0..5000 {
        let mut noise = |max| -> String {
            (0..rng.usize(1..max))
                .map(|_| pick(&mut rng, "x x x/ c / .. %2e %252e%252e %2F %252F %5C ; ..%2F"))
                .collect()
        };
        let url: Url = format!("https://h/a/{}/c/{}", noise(3), noise(10)).parse().unwrap();
        if rule.matches("GET", &url) {
            allowed += 1;
            for habits in 0..32 {
                let words = resolve(url.path(), habits >> 3, [1, 2, 4].map(|bit| habits & bit != 0));
                assert!(words.len() >= 3 && words[0] == "a" && words[2] == "c", "{url} is {words:?}");
            }
        }
    }
    assert!(allowed > 300, "{allowed}");
}
