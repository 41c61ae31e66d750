//! What a ceiling reads and decides. Files and requests are tested where they are enforced.

use std::fs;
use std::time::Duration;

use super::watch::Watched;
use super::*;
use crate::Digest;
use crate::config::agent::AgentConfig;
use crate::config::{Config, Span};

fn parse(text: &str) -> Result<Ceilings> {
    Ok([Ceiling::parse(text, "c.toml".as_ref())?].into_iter().collect())
}

fn file(path: &str) -> Origin {
    Origin::File(path.into(), Some(Digest::of(path)))
}

fn oci(reference: &str) -> Origin {
    Origin::Oci(reference.into(), None)
}

fn bounds(ceiling: &str, name: &str, origin: &Origin) -> Result<Bounds> {
    let mut config = Config::parse("[tools.t]\nsource = 'x'", "t").unwrap();
    parse(ceiling)?.bound_section(name, config.tools.get_mut("t").unwrap(), origin, "/p".as_ref())
}

#[test]
fn what_cannot_be_enforced_fails_with_its_line_and_a_fix() {
    for (text, said) in [
        ("\n[polcy]", "c.toml:2: unknown key `polcy`\nhint: did you mean `policy`?"),
        ("[policy]\nread = ['a']", "at the top of the file"),
        ("deny = ['a_b']", "under `[policy]`"),
        ("folders = ['/srv']", "`read` and `write`"),
        ("[limits]\ntimeout = '1s'", "other limits at the top"),
        ("[agents.a]", "for every agent"),
        ("require_signatures = true", "`signed = true`"),
        ("[tools.fs]\nenv = {}", "unknown key `env`"),
        ("[tools.fs_read]", "can match no section"),
        ("[tools]\ntimeout = '1s'", "top of the file"),
        ("read = ['~/work']", "not expanded"),
        ("read = ['../a']", "`..`"),
        ("write = ['/srv/*.txt']", "one whole name"),
        ("\neffect = 'write'", "c.toml:2"),
        ("sources = ['ftp://a']", "not a source"),
        ("secrets = ['file:token']", "in full"),
        ("secrets = ['hunter2']", "`env:NAME`"),
        ("providers = ['https://u:hunter2@a.example']", "password"),
        ("[agent.budget]\ncost = nan", "US dollars"),
        ("[policy]\nallow = []\ngroups.ops.allow = ['*']", "c.toml:3: `allow` for a user or a group"),
        ("memories = ['a*']", "not a namespace"),
        ("[publishers.a]\nscope = 'r.example/a'\nkey = 'none.pub'", "c.toml:1: cannot read `none.pub`"),
        ("[agent]\ninstructions = 'a'", "unknown key"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(
            error.starts_with("config: the ceiling c.toml:") && error.contains(said) && !error.contains("hunter2"),
            "{text}: {error}"
        );
    }
    parse("\u{feff}# nothing\r\n\r\n[policy]\r\ndeny = ['a_*']\r\n").unwrap();
}

#[test]
fn a_source_matches_on_whole_names() {
    let remote = |url: &str| Origin::Remote(url.parse().unwrap());
    for (pattern, inside, outside) in [
        ("builtin:*", Origin::Builtin("fs".into()), file("/p/builtin:fs")),
        ("/opt/tools", file("/opt/tools/a/b.wasm"), file("/opt/tools-2/b.wasm")),
        ("/opt/*/*.wasm", file("/opt/a/b.wasm"), file("/opt/a/b/c.wasm")),
        ("tools/*", file("/p/tools/a.wasm"), file("/q/tools/a.wasm")),
        ("a.wasm", file("/p/a.wasm"), file("/a.wasm")),
        (".", file("/p/a.wasm"), Origin::Builtin("fs".into())),
        ("oci://r.example/acme", oci("r.example/acme/a:1"), oci("r.example/acme-evil/a:1")),
        ("r.example:5000/acme/a", oci("r.example:5000/acme/a:1@sha256:00"), file("/p/r.example:5000/acme/a/b.wasm")),
        ("oci://r.example/a:1.*", oci("r.example/a:1.2"), oci("r.example/a:2.0")),
        ("oci://r.example/a:1.*", oci("r.example/a:1.3"), oci("r.example/a:1.3@sha256:00")),
        (
            "mcp:https://*.corp.example",
            remote("https://a.corp.example/mcp"),
            remote("https://a.example/?.corp.example"),
        ),
        (&format!("sha256:{}", Digest::of("/a")), file("/a"), file("/b")),
    ] {
        let ceilings = parse(&format!("sources = ['{pattern}']")).unwrap();
        ceilings.check_source(&inside, "/p".as_ref()).unwrap();
        let error = ceilings.check_source(&outside, "/p".as_ref()).expect_err(pattern);
        assert!(error.code == Code::Denied && error.message.contains("`sources` of the ceiling c.toml:1"), "{error}");
    }
}

#[test]
fn signed_leaves_builtins_artifacts_and_what_is_listed() {
    for (rest, is_allowed) in [("", [true, true, false]), ("sources = ['/a', 'oci://**']", [false, true, true])] {
        let ceilings = parse(&format!("signed = true\n{rest}")).unwrap();
        let origins = [Origin::Builtin("fs".into()), oci("r.example/a:1"), file("/a")];
        assert_eq!(origins.map(|origin| ceilings.check_source(&origin, "/p".as_ref()).is_ok()), is_allowed);
        assert!(ceilings.required_publishers()[0].everywhere);
    }
}

#[test]
fn the_hosts_own_requests_need_a_rule_that_names_an_address() {
    let ceilings = parse("http = ['POST https://**/v1/**', 'POST https://10.0.0.1/**']").unwrap();
    let check = |url: &str| ceilings.check_destination("a", "POST", &format!("https://{url}").parse().unwrap()).is_ok();
    assert_eq!(
        ["a.example/v1/x", "10.0.0.1/", "a.example/v2", "10.0.0.2/v1/x", "localhost/v1/x"].map(check),
        [true, true, false, false, false]
    );
}

#[test]
fn namespaces_are_those_that_both_name() {
    for (own, most, left) in
        [("'b', '*'", "'a', 'b'", "b a"), ("'a', 'c'", "'a', 'b'", "a"), ("'*'", "'*'", "*"), ("'*'", "", "")]
    {
        let mut section = toml::from_str(&format!("source = 'x'\nmemories = [{own}]")).unwrap();
        parse(&format!("memories = [{most}]"))
            .unwrap()
            .bound_section("t", &mut section, &file("/a"), "/p".as_ref())
            .unwrap();
        assert_eq!(section.memories.join(" "), left);
    }
}

#[test]
fn renaming_a_section_shakes_off_no_rule_for_a_builtin_or_a_named_source() {
    let ceiling = "policy.deny = ['fs_delete', 'pay_send']\ntools.fs.timeout = '1s'\ntools.pay = { source = '/opt/pay.wasm', timeout = '1s' }";
    for (origin, tool, is_bound) in [
        (Origin::Builtin("fs".into()), "x_delete", true),
        (file("/opt/pay.wasm"), "x_send", true),
        (file("/a.wasm"), "x_send", false),
    ] {
        let bounds = bounds(ceiling, "x", &origin).unwrap();
        assert_eq!(bounds.rule(&Default::default(), &[tool], None).verdict.is_denied(), is_bound);
        assert_eq!(bounds.reached().count() == 1, is_bound);
    }
    assert!(bounds(ceiling, "pay", &file("/a.wasm")).unwrap_err().message.contains("under the name `pay`"));
}

#[test]
fn a_ceilings_approve_grants_nothing_and_holds_back_the_rest() {
    for (ceiling, holds) in
        [("", 0), ("policy.approve = ['t_a']", 0), ("policy.approve = ['t_b']", 1), ("approve = []", 1)]
    {
        let ruling = bounds(ceiling, "t", &file("/a")).unwrap().rule(&Default::default(), &["t_a"], None);
        assert_eq!(
            (ruling.verdict.rule().as_str(), ruling.holds.len()),
            ("`policy.allow` has `*`", holds),
            "{ceiling}"
        );
    }
}

#[test]
fn a_predefined_name_means_that_provider_at_its_own_address() {
    let (usual, own) = ("https://api.anthropic.com/v1", "https://llm.corp.example/v1");
    let table = format!("[providers.anthropic]\nbase_url = '{own}'");
    for (ceiling, model, address, is_allowed) in [
        ("providers = ['anthropic']", "anthropic/m", usual, true),
        ("providers = ['anthropic']", "anthropic/m", own, false),
        ("providers = ['anthropic']", "anthropic/m", "http://api.anthropic.com/v1", false),
        ("providers = ['anthropic']", "mine/m", usual, false),
        ("providers = ['https://*.corp.example/v1']", "mine/m", own, true),
        ("providers = ['https://*.corp.example/v1']", "mine/m", "https://llm.corp.example/v10", false),
        ("providers = []", "anthropic/m", usual, false),
        (&table, "anthropic/m", own, true),
        (&table, "anthropic/m", usual, false),
        ("models = ['anthropic/claude-*']", "anthropic/claude-a", usual, true),
        ("models = ['anthropic/claude-*']", "anthropic/claude-a", own, false),
        ("models = ['claude-*']", "anthropic/other", usual, false),
        ("[agent]\nmodel = 'a/m'\nfallback = ['b/*']", "b/x/y", own, true),
        ("[agent]\nmodel = 'a/m'\nfallback = ['b/*']", "a/n", own, false),
    ] {
        let ((provider, id), ceilings) = (model.split_once('/').unwrap(), parse(ceiling).unwrap());
        let check = |proxy| ceilings.check_model(provider, id, &address.parse().unwrap(), proxy).is_ok();
        assert_eq!(
            (check(None), check(Some("proxy.example:3128"))),
            (is_allowed, false),
            "{ceiling}: {model} at {address}"
        );
    }
}

#[test]
fn every_limit_of_any_agent_ends_up_the_lower_of_the_two() {
    const KEYS: [&str; 7] = ["model_calls", "tool_calls", "cycles", "tokens", "input_tokens", "output_tokens", "cost"];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let [own, most] = [(); 2].map(|()| KEYS.map(|_| random.bool().then(|| random.u64(..300))));
        let text = |limits: [Option<u64>; 7]| -> String {
            KEYS.iter().zip(limits).filter_map(|(key, limit)| Some(format!("budget.{key} = {}\n", limit?))).collect()
        };
        let mut agent: AgentConfig = toml::from_str(&text(own)).unwrap();
        parse(&format!("[agent]\n{}", text(most))).unwrap().bound_agent(&mut agent);
        let it = agent.budget;
        let cost = it.cost.map_or(10, |cost| cost as u64);
        let got = [
            Some(it.model_calls),
            Some(it.tool_calls),
            it.cycles,
            it.tokens,
            it.input_tokens,
            it.output_tokens,
            Some(cost),
        ];
        let usual = [Some(50), Some(200), None, None, None, None, Some(10)];
        assert_eq!(got, std::array::from_fn(|n| own[n].or(usual[n]).into_iter().chain(most[n]).min()));
    }
    let mut agent: AgentConfig =
        toml::from_str("rate_limit = { model_calls = '100/h', tool_calls = '1/10s' }").unwrap();
    parse("[agent]\ntimeout = '1m'\nrate_limit = { model_calls = '10/min', tool_calls = '10/min' }")
        .unwrap()
        .bound_agent(&mut agent);
    let rates = [agent.rate_limit.model_calls, agent.rate_limit.tool_calls].map(|rate| rate.unwrap().to_string());
    assert_eq!((rates, agent.timeout), (["10/1m".into(), "1/10s".into()], Some(Span(Duration::from_secs(60)))));
}

#[test]
fn only_true_absence_is_no_ceiling() {
    let temp = tempfile::tempdir().unwrap();
    let at = |name: &str| temp.path().join(name);
    let look = |name: &str| Watched::new(at(name), true).look().map(|all| all.len()).map_err(|error| error.code);
    std::os::unix::fs::symlink(at("nowhere"), at("link")).unwrap();
    fs::create_dir(at("folder")).unwrap();
    for (name, contents) in [("empty", &b""[..]), ("latin", b"# \xe9"), ("huge", &[b'#'; 2 << 20])] {
        fs::write(at(name), contents).unwrap();
    }
    assert_eq!([look("none"), look("none/c.toml"), look("empty")], [Ok(0), Ok(0), Ok(1)]);
    for name in ["link", "link/c.toml", "folder", "empty/c.toml", "latin", "huge"] {
        assert_eq!(look(name), Err(Code::Config), "{name}");
    }
    assert!(Watched::new(at("none"), false).look().is_err());
}

#[test]
fn a_file_that_is_gone_for_one_look_lifts_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("c.toml");
    fs::write(&path, "read = []").unwrap();
    let mut watched = Watched::new(path.clone(), true);
    watched.look().unwrap();
    fs::remove_file(path).unwrap();
    assert_eq!([(); 2].map(|()| watched.look().unwrap().len()), [1, 0]);
}
