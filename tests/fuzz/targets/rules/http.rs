//! HTTP rules.

use toolcell_core::http_rule::{HttpRule, Target};
use toolcell_fuzz::{fields, stays_linear};
use url::Url;

/// Two rules, a URL, and words for their wildcards.
pub fn rules(input: &[u8]) {
    let [first, second, url, words] = fields(input);
    let rules: Vec<HttpRule> = [&first, &second].iter().filter_map(|text| text.parse().ok()).collect();
    // A URL that is written apart from a rule would seldom match it.
    let filled = rules.iter().map(|rule| fill(&rule.url.to_string(), &words));
    let urls: Vec<Url> = filled.chain([url]).filter_map(|url| url.parse().ok()).collect();
    for rule in &rules {
        assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
        assert!(rule.covers(rule), "{rule} does not cover itself");
    }
    for (url, method) in urls.iter().flat_map(|url| [(url, "GET"), (url, "POST")]) {
        for inner in rules.iter().filter(|rule| rule.matches(method, url)) {
            for outer in rules.iter().filter(|outer| outer.covers(inner)) {
                assert!(outer.matches(method, url), "{outer} covers {inner}, but not {method} {url}");
            }
            // No server may resolve the request to a place that is outside the rule.
            if let Some(resolved) = decoded(url).filter(|_| is_plain_folder(inner)) {
                assert!(inner.matches(method, &resolved), "{inner} lets {url} through, which is {resolved}");
            }
        }
        if let Some(narrowest) = HttpRule::narrowest(method, &Target::new(url)) {
            let pasted: HttpRule = narrowest.to_string().parse().unwrap();
            assert!(pasted.matches(method, url) && !pasted.url.has_wildcard_host(), "{pasted} for {url}");
        }
    }
    stays_linear(input, |input| {
        let [rule, _, url, _] = fields(input);
        Some(rule.parse::<HttpRule>().ok()?.matches("GET", &url.parse().ok()?))
    });
}

fn fill(pattern: &str, words: &str) -> String {
    let (pattern, mut words) = (pattern.replace(":*", ":8").replace("**", "*"), words.split(' ').cycle());
    pattern.split('*').map(String::from).reduce(|url, rest| url + words.next().unwrap_or_default() + &rest).unwrap()
}

/// Whether the path is like `/a/b/**`.
fn is_plain_folder(rule: &HttpRule) -> bool {
    let text = rule.url.to_string();
    let path = text.splitn(4, '/').nth(3).and_then(|path| path.strip_suffix("/**"));
    path.is_some_and(|path| path.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'/'))
}

/// The URL as a server reads it that decodes the path, and then resolves its dot segments.
fn decoded(url: &Url) -> Option<Url> {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8().ok()?;
    // Whatever is still escaped is a name to that server, and so is what the URL parser would drop.
    let path = path.replace(['%', ';', '\t', '\n', '\r', '\0', ' ', '?', '#'], "_");
    let mut resolved = url.clone();
    resolved.set_path(&path);
    Some(resolved)
}
