//! Paths in a cell, over a real folder. Nothing is committed, so every input finds that folder the same.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use toolcell_core::config::Config;
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Action, Denials};
use toolcell_effects::files::{Fault, Grants, Handle, Kind, Open, Spec, View};
use toolcell_fuzz::fields;

/// What each file holds that is out of bounds. No other file has its length.
const PRIVATE: [u8; 777] = [b'!'; 777];
const READ: Open =
    Open { read: true, write: false, create: false, exclusive: false, truncate: false, directory: false, follow: true };

static PROJECT: LazyLock<PathBuf> = LazyLock::new(|| {
    let base = PathBuf::from(format!("{}/target/folders/{}", env!("CARGO_MANIFEST_DIR"), std::process::id()));
    let _ = fs::remove_dir_all(&base);
    fs::create_dir_all(&base).unwrap();
    let project = base.canonicalize().unwrap().join("project");
    let put = |paths: &str, contents: &[u8]| {
        for path in paths.split(' ').map(|path| project.join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
    };
    put("data/a.txt data/sub/B.txt out/old.txt out/dir/c.txt out/keys/d.txt out/x.wasm", b"public");
    put("../beside private/file data2/file data/.env data/.ssh/key data/sub/k.pem", &PRIVATE);
    put("out/keys/k.pem out/.git/config out/toolcell.toml out/state/db", &PRIVATE);
    for (link, target) in [
        ("data/near", "a.txt"),
        ("data/down", "sub"),
        ("data/up", ".."),
        ("data/env", ".env"),
        ("data/loop", "loop"),
        ("out/data", "../data"),
        ("out/far", "../../beside"),
        ("out/dir/side", "../../private"),
        ("out/dangling", "../private/new"),
    ] {
        symlink(target, project.join(link)).unwrap();
    }
    symlink(project.join("private"), project.join("data/absolute")).unwrap();
    fs::hard_link(project.join("out/state/db"), project.join("data/twin")).unwrap();
    project
});

fn grants(hide: &str) -> Option<Arc<Grants>> {
    let config = Config::parse("[tools.t]\nsource = 'x.wasm'\nread = ['data']\nwrite = ['out']", "toolcell.toml");
    let mut section = config.unwrap().tools.remove("t").unwrap();
    section.hide.push(hide.to_owned().try_into().ok()?);
    let grants = Grants::new(Spec {
        project: &PROJECT,
        section: &section,
        declared: &Capabilities::everything(),
        hidden: &[PROJECT.join("out/state")],
        frozen: &[PROJECT.join("out/x.wasm")],
        scratch: &PROJECT.join("../scratch"),
    });
    grants.ok().map(Arc::new)
}

/// Lines of a letter for an operation and a path, or two paths for a rename.
pub fn paths(input: &[u8]) {
    static GRANTS: LazyLock<Arc<Grants>> = LazyLock::new(|| grants("*.pem").unwrap());
    let (mut view, mut at) = (View::new(GRANTS.clone(), false, Denials::default()), View::ROOT);
    for line in String::from_utf8_lossy(input).split('\n').take(24) {
        let Some((operation, path)) = line.split_at_checked(1) else { continue };
        let _ = act(&mut view, &mut at, operation, path);
    }
    for action in view.finish().unwrap().actions() {
        let (Action::Create { path, .. }
        | Action::Modify { path, .. }
        | Action::Delete { path }
        | Action::CreateDir { path }
        | Action::DeleteDir { path }) = &action
        else {
            panic!("{action}")
        };
        let folded = format!("{}/", path.to_ascii_lowercase());
        let is_kept = ["/../", ".pem/", "/.git/", "/toolcell.toml/"].iter().any(|part| folded.contains(part))
            || ["out/state/", "out/x.wasm/"].iter().any(|start| folded.starts_with(start))
            || path == "out/keys";
        let is_private = matches!(action, Action::Create { bytes: 777, .. } | Action::Modify { bytes: 777, .. });
        assert!(path.starts_with("out/") && !is_kept && !is_private, "{action}");
    }
}

fn act(view: &mut View, at: &mut Handle, operation: &str, path: &str) -> Result<(), Fault> {
    match operation {
        "r" | "R" => {
            let file = view.open(*at, path, Open { follow: operation == "r", ..READ })?;
            assert!(!view.read(file, 0, 16)?.contains(&PRIVATE[0]), "read {path}");
        }
        "w" | "a" => {
            let file = view.open(*at, path, Open { write: true, create: true, truncate: operation == "w", ..READ })?;
            view.append(file, b"x")?;
            assert!(!view.read(file, 0, 16)?.contains(&PRIVATE[0]), "read {path}");
        }
        "s" | "S" => {
            let stat = view.stat_at(*at, path, operation == "s")?;
            // Only opening a file looks for its other names.
            assert!(stat.kind != Kind::File || stat.size != 777 || path.contains("twin"), "saw {path}");
        }
        "c" => {
            *at = view.open(*at, path, Open { directory: true, ..READ })?;
            let names: Vec<_> = view.list(*at)?.into_iter().map(|entry| entry.name).collect();
            let is_hidden = |name: &String| [".env", ".ssh", ".git", "k.pem", "toolcell.toml"].contains(&&**name);
            assert!(!names.iter().any(is_hidden), "listed {names:?}");
        }
        "l" => _ = view.read_link(*at, path)?,
        "m" => view.create_dir(*at, path)?,
        "d" => view.remove_dir(*at, path)?,
        "u" => view.remove_file(*at, path)?,
        "v" => {
            let (from, to) = path.split_once(' ').unwrap_or_default();
            view.rename(*at, from, View::ROOT, to)?;
        }
        _ => *at = View::ROOT,
    }
    Ok(())
}

/// A glob for `hide`, and a path. A file that the glob hides is hidden however it is named.
pub fn hiding(input: &[u8]) {
    let [glob, path] = fields(input);
    let Some(grants) = grants(&glob) else { return };
    let mut view = View::new(grants, true, Denials::default());
    let mut id = |path: &str| view.stat_at(View::ROOT, path, true).ok().map(|stat| stat.id);
    for (file, others) in [
        ("data/a.txt", ["data/near", "out/data/a.txt", "data/sub/../a.txt"]),
        ("data/sub/B.txt", ["data/down/B.txt", "out/data/down/./B.txt", "/data//sub/B.txt"]),
    ] {
        let is_hidden = id(file).is_none();
        assert!(is_hidden || !file.eq_ignore_ascii_case(&glob), "`{glob}` does not hide itself");
        assert!(!is_hidden || others.iter().all(|other| id(other).is_none()), "`{glob}` hides {file} by one name");
    }
    id(&path);
}
