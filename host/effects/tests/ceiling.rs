//! For any config under any ceilings, access is what the config and each ceiling allow, and no more.
//!
//! Each line that a ceiling may have comes with what it admits, written out. So the expectation does not rest on
//! the code that decides. Files are really opened; requests are only decided, and none is sent.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use toolcell_core::ceiling::{Bounds, Ceiling, Ceilings, Origin};
use toolcell_core::config::{Config, Section};
use toolcell_core::manifest::Capabilities;
use toolcell_core::policy::Verdict;
use toolcell_core::{Denials, Effect, Env};
use toolcell_effects::files::{self, Open, View};
use toolcell_effects::http::{self, Network};
use toolcell_effects::secrets::Secrets;

/// Each holds its own letter. `BASE` is the folder above the project.
const FILES: [(&str, &str); 7] = [
    ("a", "project/a/f"),
    ("b", "project/a/b/f"),
    ("k", "project/a/k.pem"),
    ("s", "project/a/.ssh/f"),
    ("c", "project/c/f"),
    ("o", "other/f"),
    ("w", "other/work/f"),
];
/// What a tool may try, with the file that is there. `c/link` leads to `other`, and `a/up` to `c`.
const PATHS: [(&str, char); 12] = [
    ("a/f", 'a'),
    ("a/b/f", 'b'),
    ("a/k.pem", 'k'),
    ("a/.ssh/f", 's'),
    ("c/f", 'c'),
    ("a/b/../../c/f", 'c'),
    ("a/up/f", 'c'),
    ("c/link/f", 'o'),
    ("c/link/work/f", 'w'),
    ("../other/f", 'o'),
    ("BASE/other/work/f", 'w'),
    ("BASE/project/a/f", 'a'),
];
const GRANTS: [&str; 10] = [".", "a", "a/b", "a/.ssh", "c", "c/link", "a/up", "..", "a/../../other", "BASE"];
const FOLDERS: [(&str, &str); 8] = [
    (".", "abkc"),
    ("a", "abk"),
    ("./a/b/**", "b"),
    ("a/.ssh", "s"),
    ("c/link", ""),
    ("BASE/other", "ow"),
    ("BASE/*/work", "w"),
    ("BASE", "abkcow"),
];
const HIDES: [(&str, &str); 4] = [("*.pem", "k"), ("a/b", "b"), ("BASE/other/work", "w"), ("c", "c")];

const REQUESTS: [(char, &str); 7] = [
    ('1', "GET https://a.example/v1/x"),
    ('2', "POST https://a.example/v1/x"),
    ('3', "GET https://a.example/v1/..%2fadmin"),
    ('4', "GET https://b.example/"),
    ('5', "GET http://a.example/v1/x"),
    ('6', "GET https://10.0.0.1/"),
    ('7', "GET https://localhost/"),
];
const RULES: [(&str, &str); 6] = [
    ("GET https://a.example/v1/**", "1"),
    ("* https://a.example/**", "123"),
    ("GET https://**/**", "134"),
    ("GET http://*.example/**", "5"),
    ("GET https://10.0.0.1/**", "6"),
    ("* https://localhost/**", "7"),
];
const SECRETS: [(&str, &str); 3] =
    [("'env:OTHER'", ""), ("'env:TO*'", "123"), ("{ from = 'env:TOKEN', to = 'https://a.example/v1/**' }", "12")];
const GLOBS: [(&str, &str); 4] = [("*", "xy"), ("*_x", "x"), ("t_y", "y"), ("u_*", "")];

/// A line for `key` with some of `entries`, or none, and all that those stand for.
fn line(random: &mut Rng, text: &mut String, key: &str, entries: &[(&str, &str)]) -> Option<String> {
    let chosen: Vec<_> = entries.iter().filter(|_| random.u8(..5) < 2).collect();
    let quoted = |entry: &str| if entry.starts_with(['\'', '{']) { entry.into() } else { format!("'{entry}'") };
    random.bool().then(|| {
        *text += &format!("{key} = [{}]\n", chosen.iter().map(|it| quoted(it.0)).collect::<Vec<String>>().join(", "));
        chosen.iter().map(|it| it.1).collect()
    })
}

/// What one ceiling admits. `None` is everything.
struct Admitted {
    read: Option<String>,
    write: Option<String>,
    hide: String,
    http: Option<String>,
    secrets: Option<String>,
    reads_only: bool,
    seconds: u64,
    allow: Option<String>,
    deny: String,
    confirm: String,
}

fn has(set: &Option<String>, one: char) -> bool {
    set.as_ref().is_none_or(|set| set.contains(one))
}

impl Admitted {
    fn random(random: &mut Rng) -> (String, Self) {
        let (seconds, reads_only) = (random.u64(1..60), random.u8(..8) == 0);
        let table = random.choice(["", "[tools.t]\n", "[tools.'*']\n", "[tools.u]\nsource = 'builtin:t'\n"]).unwrap();
        let text = &mut format!("{table}timeout = '{seconds}s'\n{}", if reads_only { "effect = 'read'\n" } else { "" });
        let (read, write) = (line(random, text, "read", &FOLDERS), line(random, text, "write", &FOLDERS));
        let hide = line(random, text, "hide", &HIDES).unwrap_or_default();
        let (http, secrets) = (line(random, text, "http", &RULES), line(random, text, "secrets", &SECRETS));
        *text += "[policy]\n";
        let globs = &GLOBS[..3];
        let [allow, deny, confirm] = ["allow", "deny", "confirm"].map(|key| line(random, text, key, globs));
        let (deny, confirm) = (deny.unwrap_or_default(), confirm.unwrap_or_default());
        (text.clone(), Self { read, write, hide, http, secrets, reads_only, seconds, allow, deny, confirm })
    }

    fn file(&self, file: char, write: bool) -> bool {
        let readable = has(&self.read, file) || self.write.as_ref().is_some_and(|set| set.contains(file));
        readable && !self.hide.contains(file) && (!write || (has(&self.write, file) && !self.reads_only))
    }
}

fn config(random: &mut Rng, base: &str) -> Config {
    let seconds = random.u64(1..60);
    let text =
        &mut format!("[tools.t]\nsource = 'builtin:t'\ntimeout = '{seconds}s'\nfiles_with_wildcard_hosts = true\n");
    for key in ["read", "write"] {
        line(random, text, key, &GRANTS.map(|grant| (grant, "")));
    }
    for key in ["http", "http_reads"] {
        line(random, text, key, &RULES);
    }
    line(random, text, "private_hosts", &[("10.0.0.1", ""), ("localhost", "")]);
    line(random, text, "secrets", &[("{ from = 'env:TOKEN', to = 'https://a.example/**', header = 'Key' }", "")]);
    *text += "[policy]\n";
    ["allow", "deny", "confirm", "approve"].into_iter().for_each(|key| _ = line(random, text, key, &GLOBS));
    Config::parse(&text.replace("BASE", base), "toolcell.toml").unwrap()
}

fn cell(project: &Path, section: &Section, bounds: &Bounds) -> (Arc<files::Grants>, http::Grants) {
    let (declared, env) = (&Capabilities::everything(), Env::from_iter([("TOKEN", "0123456789")]));
    let spec = files::Spec { project, section, declared, hidden: &[], frozen: &[], scratch: &project.join("scratch") };
    let http = http::Grants::new(section, declared, Secrets::new(env.clone(), project, project), Network::new(&env));
    (files::Grants::new(spec).unwrap().under(bounds).unwrap().into(), http.unwrap().under(bounds))
}

/// The letter in the file, if it opens, and whether a denial suggests a line.
fn open(grants: &Arc<files::Grants>, path: &str, write: bool) -> (Option<char>, bool) {
    let denials = Denials::default();
    let mut view = View::new(grants.clone(), false, denials.clone());
    let file = view.open(View::ROOT, path, Open { read: true, write, follow: true, ..Open::default() });
    (file.ok().map(|file| view.read(file, 0, 1).unwrap()[0].into()), denials.list().iter().any(|it| it.allow.is_some()))
}

#[test]
fn effective_access_is_within_every_ceiling_and_loses_nothing_else() {
    let temp = tempfile::Builder::new().prefix("toolcell").tempdir().unwrap();
    let top = temp.path().canonicalize().unwrap();
    for (letter, path) in FILES {
        fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
        fs::write(top.join(path), letter).unwrap();
    }
    let (base, project) = (top.to_str().unwrap(), &top.join("project"));
    symlink(top.join("other"), project.join("c/link")).unwrap();
    symlink("../c", project.join("a/up")).unwrap();

    let (random, mut allowed, mut taken) = (&mut Rng::with_seed(6), [0; 2], [0; 2]);
    for _ in 0..600 {
        let (texts, ceilings): (Vec<_>, Vec<_>) = (0..random.u8(1..3)).map(|_| Admitted::random(random)).unzip();
        let parse = |text: &String| Ceiling::parse(&text.replace("BASE", base), "ceiling.toml".as_ref()).unwrap();
        let (config, all): (_, Ceilings) = (config(random, base), texts.iter().map(parse).collect());
        let (written, case) = (&config.tools["t"], format!("{texts:#?}\n{config:?}"));
        let mut section = written.clone();
        let bounds = all.bound_section("t", &mut section, &Origin::Builtin("t".into()), project).unwrap();
        let (alone, bounded) = (cell(project, written, &Bounds::default()), cell(project, &section, &bounds));

        let seconds = ceilings.iter().map(|it| it.seconds).fold(written.timeout.0.as_secs(), u64::min);
        assert_eq!(section.timeout.0.as_secs(), seconds, "{case}");
        let reads_only = section.effect == Some(Effect::Read);
        assert_eq!(reads_only, ceilings.iter().any(|it| it.reads_only), "{case}");

        for (name, tool) in [("t_x", 'x'), ("t_y", 'y')] {
            let (own, verdict) = (config.policy.decide(&[name]), bounds.rule(&config.policy, &[name], None).verdict);
            let is_denied = ceilings.iter().any(|it| !has(&it.allow, tool) || it.deny.contains(tool));
            assert_eq!(verdict.is_denied(), own.is_denied() || is_denied, "{name} {case}");
            let needs_a_person = matches!(&verdict, Verdict::Confirm(rule) if rule.ceiling.is_some());
            assert_eq!(
                needs_a_person,
                !verdict.is_denied() && ceilings.iter().any(|it| it.confirm.contains(tool)),
                "{name} {case}"
            );
        }

        for ((path, file), write) in PATHS.into_iter().flat_map(|path| [(path, false), (path, true)]) {
            let path = path.replace("BASE", base);
            let ((granted, _), (got, suggests)) = (open(&alone.0, &path, write), open(&bounded.0, &path, write));
            let is_admitted = ceilings.iter().all(|it| it.file(file, write));
            assert!(got.is_none() || (got == Some(file) && got == granted && is_admitted), "{path} {write} {case}");
            // A way through a link or `..` may lead through what a ceiling has closed.
            if !["..", "link", "up"].iter().any(|word| path.replace(base, "").contains(word)) {
                assert_eq!(got.is_some(), granted.is_some() && is_admitted, "{path} {write} {case}");
                assert!(is_admitted || granted.is_none() || !suggests, "{path} {write} {case}");
            }
            (allowed[0], taken[0]) = (allowed[0] + u32::from(got.is_some()), taken[0] + u32::from(got != granted));
        }

        for (id, request) in REQUESTS {
            let (method, url) = request.split_once(' ').unwrap();
            let (granted, got) = (alone.1.explain(method, url, false), bounded.1.explain(method, url, reads_only));
            let has_secret = granted.as_ref().is_ok_and(|facts| facts.contains("the secret"));
            let is_admitted = ceilings.iter().all(|it| {
                has(&it.http, id) && (!has_secret || has(&it.secrets, id)) && !(it.reads_only && method == "POST")
            });
            assert_eq!(got.is_ok(), granted.is_ok() && is_admitted, "{request} {got:?} {case}");
            if let Some(denial) = got.as_ref().err().filter(|_| granted.is_ok()) {
                assert!(
                    denial.reason.contains("the ceiling ceiling.toml:") && denial.allow.is_none(),
                    "{denial} {case}"
                );
                taken[1] += 1;
            }
            allowed[1] += u32::from(got.is_ok());
        }
    }
    assert!(allowed.iter().chain(&taken).all(|count| *count > 100), "too few cases: {allowed:?} {taken:?}");
}
