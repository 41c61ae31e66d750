//! Against the real `docker-registry`, `oras`, `cosign` and Chromium.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolcell_core::Digest;

use super::markets::Market;
use super::reports::log_in;
use super::{Author, Registry, add, checkout, command, guest, project, refused};
use crate::support::{Project, Reply, assert_has, repository, until};

/// `tester:testpw`, by bcrypt at its lowest cost.
const HTPASSWD: &str = "tester:$2b$04$881nbLb5KKoq6/NDyL.7Q.8cXE3AJZPdY/3z9c3hfdNRZ34IHocn.\n";

pub struct Real {
    host: String,
    child: Child,
    folder: TempDir,
}

fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("TOOLCELL_COUNTERPARTS")
        .map_or(std::env::temp_dir().join("toolcell-counterparts"), Into::into);
    let program = folder.join("oci/bin").join(name);
    assert!(program.exists(), "run `.ci/install-oci {}`", folder.join("oci").display());
    program
}

impl Real {
    pub fn start(with_auth: bool) -> Self {
        Self::with_tls(with_auth, Value::Null)
    }

    fn with_tls(with_auth: bool, tls: Value) -> Self {
        let (folder, http) = (TempDir::new().unwrap(), json!({"addr": "127.0.0.1:0", "tls": tls}));
        let mut config = json!({"version": 0.1, "storage": {"filesystem": {"rootdirectory": "."}}, "http": http});
        if with_auth {
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "htpasswd"}});
            fs::write(folder.path().join("htpasswd"), HTPASSWD).unwrap();
        }
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let (log, mut command) = (folder.path().join("log"), Command::new(program("docker-registry")));
        command.args(["serve", "config.yml"]).current_dir(&folder).stdout(Stdio::null());
        let child = command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let mut real = Self { host: String::new(), child, folder };
        until(|| {
            let log = fs::read_to_string(&log).unwrap();
            assert!(real.child.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['"', ',']));
            address.map(|(host, _)| real.host = host.into()).is_some()
        });
        real
    }
}

impl Registry for Real {
    fn host(&self) -> &str {
        &self.host
    }

    fn tamper(&self, digest: Digest, bytes: &[u8]) {
        let digest = digest.to_string();
        fs::write(
            self.folder.path().join(format!("docker/registry/v2/blobs/sha256/{}/{digest}/data", &digest[..2])),
            bytes,
        )
        .unwrap();
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Runs `oras` or `cosign` in a project. No word of `line` has a space.
fn attempt(project: &Project, line: &str) -> Reply {
    let mut words = line.split(' ');
    Reply::from(project.around(Command::new(program(words.next().unwrap()))).args(words))
}

#[track_caller]
fn run(project: &Project, line: &str) -> String {
    let reply = attempt(project, line);
    assert_eq!(reply.status, 0, "{line}: {reply:#?}");
    reply.stdout
}

/// These name no services, which keeps cosign off the network.
const SIGN: &str = "-y --signing-config services.json --trusted-root root.json";
const VERIFY: &str = "--trusted-root root.json --insecure-ignore-tlog";

/// A folder with cosign's key pair as `cosign.*`, and toolcell's as `own.*`.
fn workshop() -> Project {
    let project = project("").with_env("COSIGN_PASSWORD", "secret");
    for line in
        ["generate-key-pair", "signing-config create --out services.json", "trusted-root create --out root.json"]
    {
        run(&project, &format!("cosign {line}"));
    }
    project.run(&["keygen", "own"]).ok();
    project
}

fn believing(workshop: &Project, key: &str, registry: &Real) -> Project {
    let key = workshop.root.join(key);
    let mut project =
        project(&format!("[publishers.acme]\nscope = '{}'\nkey = '{}'\n", registry.at("acme"), key.display()));
    project.env = workshop.env.clone();
    project
}

fn both_ways(registry: &Real, workshop: &Project) {
    // Each side signs with the key that the other made.
    let ours = registry.at("acme/ours:1");
    let published = workshop.run(&["publish", "probe.wasm", &ours, "--sign-key", "cosign.key"]);
    let verify =
        |key: &str| attempt(workshop, &format!("cosign verify --key {key} {VERIFY} --allow-http-registry {ours}"));
    assert_has(format!("{:?}", verify("cosign.pub")), published.field("digest"));
    assert_eq!([verify("cosign.pub").status, verify("own.pub").status], [0, 1]);
    run(workshop, &format!("oras pull --plain-http {ours} -o pulled"));
    assert_eq!(fs::read(workshop.root.join("pulled/ours.wasm")).unwrap(), guest("probe"));
    let config: Value = run(workshop, &format!("oras manifest fetch-config --plain-http {ours}")).parse().unwrap();
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_has(&config["component"]["exports"], "echo");
    assert_has(
        run(workshop, &format!("oras discover --plain-http {ours}")),
        "application/vnd.dev.sigstore.bundle.v0.3+json",
    );

    let theirs = registry.at("acme/probe:1");
    workshop.put("config.json", json!({"architecture": "wasm", "os": "wasip2"}).to_string());
    let layers = "--config config.json:application/vnd.wasm.config.v0+json probe.wasm:application/wasm";
    run(workshop, &format!("oras push --plain-http {theirs} {layers}"));
    let user = believing(workshop, "own.pub", registry);
    assert_has(refused(&user, &["add", &theirs, "--yes"], "denied"), "unsigned");
    run(workshop, &format!("cosign sign --key own.key {SIGN} --allow-http-registry {theirs}"));
    assert_eq!(add(&user, &theirs)["verified"], true);
    refused(&believing(workshop, "cosign.pub", registry), &["add", &theirs, "--yes"], "denied");
    let mut elsewhere = checkout(&user);
    elsewhere.env = user.env.clone();
    elsewhere.run(&["install"]).ok();
    assert_eq!(elsewhere.call("probe_echo", json!({"text": "hi"}), &[]).text(), "hi");
}

#[test]
fn cosign_and_oras_agree_with_us_both_ways() {
    both_ways(&Real::start(false), &workshop());
}

#[test]
fn and_so_they_do_behind_a_login() {
    let (registry, mut workshop) = (Real::start(true), workshop());
    let publish = ["publish", "probe.wasm", &registry.at("acme/ours:1")];
    assert_has(workshop.run(&publish).fails("denied"), "wants a login");
    log_in(&mut workshop, json!({"auths": {registry.host(): {"username": "tester", "password": "wrong"}}}));
    assert_has(workshop.run(&publish).fails("denied"), "does not accept the stored login");
    workshop.put("docker/config.json", "{}");
    run(&workshop, &format!("oras login --plain-http -u tester -p testpw {}", registry.host()));
    both_ways(&registry, &workshop);
    refused(&project(""), &["add", &registry.at("acme/ours:1"), "--yes"], "denied");
}

#[test]
fn over_tls_the_certificate_is_checked_before_a_login_is_used() {
    let mut project = project("");
    for name in ["own", "stranger"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
            -out {name}.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        let made = Command::new("openssl").args(request.split(' ')).current_dir(&project.root).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    let tls = json!({"certificate": project.root.join("own.crt"), "key": project.root.join("own.key")});
    let registry = Real::with_tls(true, tls);
    let reference = registry.at("tool:1");
    log_in(&mut project, json!({"auths": {registry.host(): {"username": "tester", "password": "testpw"}}}));
    project.put("tool.wasm", command("", ""));
    let trusting = |name: &str, args: &[&str]| {
        Reply::from(project.command(&[&["--json"], args].concat()).env("SSL_CERT_FILE", project.root.join(name)))
    };
    for args in [["publish", "tool.wasm", &reference], ["add", &reference, "--yes"]] {
        assert_has(trusting("stranger.crt", &args).fails("registry"), "certificate");
        trusting("own.crt", &args).ok();
    }
    project.call("tool_run", json!({}), &[]).ok();
}

/// `keyless/mint.py` made the signature, under a root of its own.
#[test]
fn a_keyless_signature_that_cosign_accepts_counts_for_its_identity_issuer_and_root() {
    const IDENTITY: &str = "https://ci.example/acme/tools/release.yml@refs/tags/v1";
    const ISSUER: &str = "https://issuer.example";
    const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let (registry, project) = (Real::start(false), project(""));
    let (name, reference) = (registry.at("tool"), registry.at("tool:1"));
    for file in ["tool.wasm", "manifest.json", "bundle.json", "trusted_root.json"] {
        project.put(file, fs::read(repository().join("tests/distribution/keyless").join(file)).unwrap());
    }
    project.put("config.json", "{}");
    for line in [
        format!("oras blob push --plain-http {name} tool.wasm"),
        format!("oras blob push --plain-http {name} config.json"),
        format!("oras manifest push --plain-http {reference} manifest.json"),
        format!("oras attach --plain-http --artifact-type {BUNDLE} {reference} bundle.json:{BUNDLE}"),
        format!(
            "cosign verify --trusted-root trusted_root.json --certificate-identity {IDENTITY} \
            --certificate-oidc-issuer {ISSUER} --allow-http-registry {reference}"
        ),
    ] {
        run(&project, &line);
    }
    let root = "trusted_root = 'trusted_root.json'";
    let table = format!("[publishers.ci]\nscope = '{name}'\nidentity = '{IDENTITY}'\nissuer = '{ISSUER}'\n{root}\n");
    for (right, wrong) in [("tags/v1", "tags/v"), ("tags/v1", "heads/*"), ("//issuer", "//other"), (root, "")] {
        project.put("toolcell.toml", table.replace(right, wrong));
        assert_has(refused(&project, &["add", &reference, "--yes"], "denied"), "does not count");
    }
    for identity in ["tags/v1", "tags/*"] {
        project.put("toolcell.toml", table.replace("tags/v1", identity));
        assert_eq!(add(&project, &reference)["publisher"], "ci");
        project.call("tool_run", json!({}), &[]).ok();
    }
}

#[test]
fn an_untyped_layer_and_an_old_style_signature_install_too() {
    let (registry, workshop) = (Real::start(false), workshop());
    let reference = registry.at("acme/probe:1");
    run(&workshop, &format!("oras push --plain-http {reference} probe.wasm"));
    let old = "--new-bundle-format=false --use-signing-config=false --tlog-upload=false";
    run(&workshop, &format!("cosign sign -y --key cosign.key {old} --allow-http-registry {reference}"));
    assert_has(run(&workshop, &format!("oras repo tags --plain-http {}", registry.at("acme/probe"))), ".sig");
    refused(&believing(&workshop, "own.pub", &registry), &["add", &reference, "--yes"], "denied");
    assert_eq!(add(&believing(&workshop, "cosign.pub", &registry), &reference)["verified"], true);
}

#[test]
fn an_index_is_signed_and_checked_by_either() {
    let (registry, workshop) = (Real::start(false), workshop());
    let (reference, files) =
        (registry.at("tool:1"), "--bundle marketplace/index.json.sigstore.json marketplace/index.json");
    Author::new().publish(&command("", ""), &reference, &[]);
    workshop.run(&["index", "build", &reference, "--sign-key", "own.key"]).ok();
    run(&workshop, &format!("cosign verify-blob --key own.pub {VERIFY} {files}"));
    run(&workshop, &format!("cosign sign-blob --key cosign.key {SIGN} {files}"));
    workshop.put("toolcell.toml", "[marketplaces.main]\nurl = 'marketplace'\nkey = 'cosign.pub'\n");
    add(&workshop, "tool");
}

#[test]
fn the_page_searches_in_chromium_from_a_file_under_its_own_policy() {
    let (registry, market) = (Real::start(false), Market::new());
    for name in ["weather", "notes"] {
        let tool = format!("description = '<img src=x onerror=document.body.remove()> {name}'");
        market.owner.publish(&command(&tool, ""), &registry.at(name), &[]);
    }
    market.build(&format!("{}\n{}", registry.at("weather"), registry.at("notes")), &[]);
    let (project, mut chromium) = (&market.owner.project, Command::new(program("chromium")));
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --user-data-dir=profile --enable-logging=stderr --dump-dom";
    chromium.args(flags.split(' ')).args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("file://{}/marketplace/index.html?q=WEATHER", project.root.display()));
    let page = Reply::from(project.around(chromium).env("PATH", "/usr/bin:/bin"));
    for part in ["1 of 2 tools", "id=\"tool-notes\" hidden", "id=\"tool-weather\">", "&lt;img"] {
        assert_has(&page.stdout, part);
    }
    assert!(!page.stderr.contains("CONSOLE"), "{}", page.stderr);
}
