//! Publishing, adding, updating and marketplaces.
//!
//! Most tests take any registry: they run against a mock, and with `counterparts` against `docker-registry` too.

mod disk;
mod hostile;
mod markets;
pub mod mock;
#[cfg(feature = "counterparts")]
mod real;
mod reports;
mod review;
mod signatures;

use std::path::{Path, PathBuf};

use serde_json::Value;
use toolcell_core::Digest;
use toolcell_registry::SigningKey;

use crate::support::{Project, Reply, repository};

/// A registry that a test has started.
pub trait Registry {
    fn host(&self) -> &str;

    /// Changes a stored blob behind the registry's back.
    fn tamper(&self, digest: Digest, bytes: &[u8]);

    fn at(&self, path: &str) -> String {
        format!("{}/{path}", self.host())
    }
}

/// Makes a test of each function for the mock, and another for the real registry.
macro_rules! on_each_registry {
    ($($name:ident),* $(,)?) => {
        mod on_the_mock {$(
            #[test]
            fn $name() {
                super::$name(&crate::distribution::mock::Mock::start());
            }
        )*}
        #[cfg(feature = "counterparts")]
        mod on_docker_registry {$(
            #[test]
            fn $name() {
                super::$name(&crate::distribution::real::Real::start(false));
            }
        )*}
    };
}
use on_each_registry;

/// A project whose artifacts are its own. Compiled code is still shared.
pub fn project(config: &str) -> Project {
    let project = Project::new(config).with_own_cache();
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/compiled");
    [&shared, &project.home.join("cache")].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    std::os::unix::fs::symlink(shared, project.home.join("cache/compiled")).unwrap();
    project
}

/// The same project, checked out on a machine that has fetched nothing.
fn checkout(original: &Project) -> Project {
    let copy = project("");
    let copied = std::process::Command::new("cp").arg("-R").arg(original.root.join(".")).arg(&copy.root).status();
    assert!(copied.unwrap().success());
    copy
}

fn guest(name: &str) -> Vec<u8> {
    std::fs::read(repository().join(format!("tests/guests/prebuilt/{name}.wasm"))).unwrap()
}

/// A WASI command with one tool, `run`, which prints nothing. `tool` and `capabilities` go into its manifest.
pub fn command(tool: &str, capabilities: &str) -> Vec<u8> {
    let wasm = wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "_start")))"#).unwrap();
    let manifest = format!("[[tools]]\nname = 'run'\n{tool}\n[capabilities]\n{capabilities}");
    toolcell_core::command::section::embed(&wasm, &manifest).unwrap()
}

/// Somebody who publishes, from a machine of their own.
pub struct Author {
    pub project: Project,
    public: String,
}

impl Author {
    pub fn new() -> Self {
        // Plain PEM, since cosign's encryption takes a while on purpose.
        let pair = aws_lc_rs::signature::EcdsaKeyPair::generate(&aws_lc_rs::signature::ECDSA_P256_SHA256_ASN1_SIGNING);
        let private = pem::encode(&pem::Pem::new("PRIVATE KEY", pair.unwrap().to_pkcs8v1().unwrap().as_ref()));
        let author = Self { project: project(""), public: SigningKey::parse(&private, "").unwrap().public_pem() };
        author.project.put("own.key", private);
        author
    }

    /// Gives the manifest's digest.
    fn publish(&self, wasm: &[u8], reference: &str, flags: &[&str]) -> String {
        self.project.put("tool.wasm", wasm);
        self.project.run(&[&["publish", "tool.wasm", reference], flags].concat()).ok()["digest"]
            .as_str()
            .unwrap()
            .into()
    }

    fn sign(&self, wasm: &[u8], reference: &str) -> String {
        self.publish(wasm, reference, &["--sign-key", "own.key"])
    }

    /// The config that names this author as the publisher `name`.
    fn table(&self, name: &str, scope: &str) -> String {
        format!("[publishers.{name}]\nscope = '{scope}'\nkey = '''\n{}'''\n", self.public)
    }
}

#[track_caller]
fn add(project: &Project, what: &str) -> Value {
    project.run(&["add", what, "--yes"]).ok().clone()
}

/// Runs a command that must fail with `code` and leave the config and the lock as they were. Gives what it said.
#[track_caller]
fn refused(project: &Project, args: &[&str], code: &str) -> String {
    let files = || ["toolcell.toml", "toolcell.lock"].map(|file| project.get(file));
    let (before, reply) = (files(), project.run(args));
    let said = reply.fails(code);
    assert_eq!(files(), before);
    format!("{said}\n{}", reply.stderr)
}

/// Without `--config`, so that trust counts.
fn found(project: &Project, args: &[&str]) -> Reply {
    Reply::from(&mut project.bare(&[&["--json"], args].concat()))
}

fn cached(project: &Project, digest: Digest) -> PathBuf {
    project.home.join(format!("cache/artifacts/v1/sha256/{digest}"))
}

fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let text = project.get(file).unwrap();
    assert!(text.contains(old), "`{old}` is not in:\n{text}");
    project.put(file, text.replace(old, new));
}
