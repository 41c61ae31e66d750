//! Grants, hidden files and denials.

use super::*;

#[test]
fn a_cell_sees_only_what_is_granted() {
    let world =
        World::new(&[("data/sub/a", "in"), ("data/b", "out"), ("one.txt", "1"), ("two.txt", "2"), ("tmp/c", "3")]);
    let mut cell = world.cell("read = ['data/sub', './one.txt']");
    assert_eq!((cell.list("/").unwrap(), cell.list("data").unwrap()), ("data one.txt".into(), "sub".into()));
    for path in ["data/sub/a", "/data/sub/a", "./data//sub/../sub/a"] {
        assert_eq!(cell.read(path).unwrap(), "in");
    }
    assert_eq!(cell.read("one.txt").unwrap(), "1");
    assert_eq!(cell.read("data/sub/missing"), fails(Errno::NoEntry));
    assert_eq!(cell.view.create_dir(ROOT, "data/sub"), fails(Errno::Exist));
    assert!(cell.hints().is_empty());

    for path in ["data/b", "data/missing/x", "data/sub/../../two.txt", "tmp/c", "../beside", "/etc/hosts"] {
        assert_eq!(cell.read(path), fails(Errno::Access), "{path}");
    }
    assert_eq!(cell.write("data/sub/a", "x"), fails(Errno::Access));
    let lines = ["data/b", "data/missing/x", "two.txt", "tmp/c", "../beside", "/etc/hosts"]
        .map(|path| format!("read = [\"{path}\"]"));
    assert_eq!(cell.hints(), [&lines[..], &["write = [\"data/sub/a\"]".into()]].concat());

    let mut nothing = world.cell("");
    assert_eq!((nothing.list(".").unwrap(), nothing.read("one.txt")), (String::new(), fails(Errno::Access)));
}

#[test]
fn grants_outside_the_project_appear_at_their_absolute_path() {
    let world = World::new(&[("../beside/a", "x"), ("../other", "y"), ("b", "z")]);
    let base = world.base.to_str().unwrap();
    for grant in ["'../beside'".into(), format!("'{base}/beside', '.'")] {
        let mut cell = world.cell(&format!("write = [{grant}]"));
        assert_eq!(cell.read(&format!("{base}/beside/a")).unwrap(), "x");
        assert_eq!(cell.read("../beside/a").unwrap(), "x");
        assert_eq!(cell.list(base).unwrap(), "beside");
        assert!(cell.read(&format!("{base}/other")).is_err());
        cell.write("../beside/new", "").unwrap();
        assert_eq!(shown(cell.view.finish().unwrap().actions()), format!("create {base}/beside/new"));
    }
    let mut both = world.cell("read = ['/', '.']");
    assert_eq!((both.read("b").unwrap(), both.read(&format!("{base}/other")).unwrap()), ("z".into(), "y".into()));
}

#[test]
fn the_system_folders_and_toolcells_own_stay_hidden_under_the_root() {
    let world = World::new(&[("state/db", "x")]);
    let grants = world.grants("read = ['/']", &Capabilities::everything()).unwrap();
    for real in ["/proc/self/environ", "/sys/kernel", "/dev/stdin", world.path("state/db").to_str().unwrap()] {
        assert!(grants.judge(real, false).is_err(), "{real}");
    }
    for on_macos in ["/private/etc/ssh/sshd_config", "/PRIVATE/etc/SSH", "/System/Volumes/Data/Users", "/.vol/1/2"] {
        assert!(grants.judge(on_macos, false).is_err(), "{on_macos}");
    }
    assert!(grants.judge("/usr", false).is_ok());
}

#[test]
fn access_is_what_is_both_declared_and_granted() {
    let world = World::new(&[("data/a", "a"), ("docs/b", "b"), (".env", "KEY"), ("../private/c", "c")]);
    world.link("away", "../private");
    let declared = Capabilities {
        read: vec!["/data".into(), ".env".into(), "away".into(), "../private".into()],
        write: vec!["data/out".into()],
        ..Capabilities::default()
    };
    let mut cell = Cell::new(world.grants("write = ['.']", &declared).unwrap(), false);
    assert_eq!((cell.read("data/a").unwrap(), cell.write("data/out/x", "")), ("a".into(), Ok(())));
    assert_eq!((cell.read("docs/b"), cell.write("data/a", "")), (fails(Errno::Access), fails(Errno::Access)));
    assert_eq!(cell.hints(), ["-", "-"]);
    for path in [".env", "away/c", "../private/c"] {
        assert_eq!(cell.read(path), fails(Errno::Access), "{path}");
    }
}

#[test]
fn a_read_tool_changes_nothing() {
    let world = World::new(&[("d/a", "a")]);
    let mut cell = Cell::new(world.grants("write = ['.']", &Capabilities::everything()).unwrap(), true);
    let file = cell.view.open(ROOT, "d/a", READ).unwrap();
    let outcomes = [
        cell.write("new", ""),
        cell.view.open(ROOT, "d/a", Open { truncate: true, ..READ }).map(drop),
        cell.view.remove_file(ROOT, "d/a"),
        cell.view.create_dir(ROOT, "e"),
        cell.rename("d", "e"),
        cell.view.set_modified(file, std::time::SystemTime::now()),
    ];
    assert!(outcomes.iter().all(|outcome| *outcome == fails(Errno::Access)), "{outcomes:?}");
    assert_eq!(cell.view.write(file, 0, b"x"), fails(Errno::BadDescriptor));
    assert!(cell.hints().iter().all(|hint| hint == "-") && cell.view.finish().unwrap().is_empty());
}

#[test]
fn credentials_are_hidden_in_every_spelling_unless_named() {
    let hidden = [
        ".env",
        ".env.local",
        "d/.ENV",
        ".git/config",
        ".g\u{200c}it/x",
        ".\u{17f}sh/x",
        "d/id_rsa",
        ".docker/config.json",
        ".netrc.",
        "toolcell.toml",
        "d/Toolcell.TOML",
        "state/db",
        "STATE/x",
        "keys/token",
    ];
    let world = World::new(&[
        (".env.example", "x"),
        ("d/id_rsa.pub", "x"),
        (".gitignore", "x"),
        ("keys/other", ""),
        (".docker/other", ""),
    ]);
    for exists in [false, true] {
        let mut cell = world.cell("write = ['.']");
        for path in hidden {
            if exists {
                world.put(path, "secret");
            }
            assert_eq!((cell.read(path), cell.write(path, "")), (fails(Errno::Access), fails(Errno::Access)), "{path}");
            assert_eq!(cell.view.stat_at(ROOT, path, false), fails(Errno::Access), "{path}");
        }
        cell.hints();
        assert_eq!(cell.list(".").unwrap(), ".docker .env.example .gitignore d keys");
        assert_eq!((cell.list("d").unwrap(), cell.hints()), ("id_rsa.pub".into(), vec![]));
    }
    let mut cell = world.cell("read = ['.env', '.git', 'toolcell.toml', 'state']\nwrite = ['.']");
    assert_eq!((cell.read(".env").unwrap(), cell.read(".git/config").unwrap()), ("secret".into(), "secret".into()));
    assert!(cell.write(".env", "").is_err() && cell.read(".env.local").is_err());
    assert!(cell.read("toolcell.toml").is_err() && cell.read("state/db").is_err());
    assert_eq!(cell.hints(), ["write = [\".env\"]", "read = [\".env.local\"]", "-", "-"]);
}

#[test]
fn hide_covers_what_is_under_a_match() {
    let paths = ["a/b/k.pem", "K.PEM", "a/private/x", "top/x", "cafe\u{301}/x", "far/x"];
    let world = World::new(&paths.map(|path| (path, "secret")));
    world.put("a/top/x", "shown");
    world.link("alias", "a");
    let far = world.path("far");
    let mut cell =
        world.cell(&format!("read = ['.', 'alias']\nhide = ['*.pem', 'private/', '/top', 'caf\u{e9}', {far:?}]"));
    for path in paths.iter().chain(&["alias/b/k.pem"]) {
        assert_eq!(cell.read(path), fails(Errno::Access), "{path}");
    }
    assert_eq!((cell.read("a/top/x").unwrap(), cell.list("a").unwrap()), ("shown".into(), "b top".into()));
    assert_eq!(cell.denials.take()[0].reason, "hidden by `*.pem` in `hide`");
}

#[test]
fn links_lead_only_to_what_is_visible() {
    let world = World::new(&[("data/a", "in"), ("data/.env", "secret"), ("outside", "secret"), ("more/b", "too")]);
    for (link, target) in [
        ("near", "a"),
        ("across", "../more"),
        ("out", "../outside"),
        ("env", ".env"),
        ("up", ".."),
        ("loop", "loop"),
        ("dangling", "../new"),
    ] {
        world.link(&format!("data/{link}"), target);
    }
    world.link("data/full", world.path("data/a"));
    world.link("data/full-out", world.path("outside"));
    let mut cell = world.cell("write = ['data']\nread = ['more']");
    assert_eq!(
        ["near", "full", "across/b"].map(|link| cell.read(&format!("data/{link}")).unwrap()),
        ["in", "in", "too"]
    );
    for link in ["out", "full-out", "env", "up/outside", "dangling"] {
        let path = format!("data/{link}");
        assert_eq!((cell.read(&path), cell.write(&path, "")), (fails(Errno::Access), fails(Errno::Access)), "{link}");
    }
    assert_eq!((cell.write("data/across/b", ""), cell.read("data/loop")), (fails(Errno::Access), fails(Errno::Loop)));
    assert_eq!(cell.view.read_link(ROOT, "data/full").unwrap(), "/data/a");
    assert_eq!(cell.view.read_link(ROOT, "data/full-out"), fails(Errno::Access));
    assert_eq!(
        (cell.view.link(ROOT, "data/x"), cell.rename("data/near", "data/x")),
        (fails(Errno::Access), fails(Errno::Access))
    );
}

#[test]
fn a_link_swapped_in_during_a_call_is_not_followed() {
    let world = World::new(&[("data/d/a", "in"), ("outside/a", "secret")]);
    let mut cell = world.cell("write = ['data']");
    let folder = cell.view.open(ROOT, "data/d", READ).unwrap();
    let mut writer = world.cell("write = ['data']");
    writer.write("data/d/new", "x").unwrap();
    let commit = world.prepare(writer.view.finish().unwrap()).unwrap();
    fs::remove_dir_all(world.path("data/d")).unwrap();
    world.link("data/d", "../outside");
    assert!(
        cell.view.open(folder, "a", READ).is_err() && cell.view.list(folder).is_err() && cell.read("data/d/a").is_err()
    );
    assert_eq!((commit.apply().unwrap_err().code, world.get("outside/new")), (Code::Conflict, None));
    // The way that systems without `openat2` take.
    assert!(disk::folder_by_steps(world.path("data").to_str().unwrap()).is_ok());
    assert!(disk::is_gone(&disk::folder_by_steps(world.path("data/d").to_str().unwrap()).unwrap_err()));
}

#[test]
fn hard_links_to_hidden_files_are_hidden() {
    let world = World::new(&[("state/deep/db", "s"), ("keys/token", "s"), (".env", "s"), ("data/plain", "p")]);
    for (path, link) in [("state/deep/db", "a"), ("keys/token", "b"), (".env", "c"), ("data/plain", "d")] {
        fs::hard_link(world.path(path), world.path("data").join(link)).unwrap();
    }
    let mut cell = world.cell("write = ['data']");
    for path in ["data/a", "data/b", "data/c"] {
        assert_eq!(
            (cell.read(path), cell.rename(path, "data/x")),
            (fails(Errno::Access), fails(Errno::Access)),
            "{path}"
        );
    }
    cell.write("data/d", "1").unwrap();
    cell.write("data/plain", "2").unwrap();
    world.commit(cell).unwrap();
    assert_eq!((world.get("data/d").unwrap(), world.get("data/plain").unwrap()), ("1".into(), "2".into()));
}

#[test]
fn renames_cannot_expose_destroy_or_forge_protected_files() {
    let files = [
        "app/.env",
        "priv/k/x",
        "real/x.wasm",
        "keys/token",
        "toolcell.lock",
        "free/x.wasm",
        "cfg/config.json",
        "out/x",
    ];
    let world = World::new(&files.map(|path| (path, "x")));
    world.link("tools", "real");
    world.link("free/link", "x.wasm");
    let mut cell = world.cell("write = ['.', 'out', 'later']\nhide = ['priv/k']");
    let moves = [
        ("app", "b"),
        ("app/.env", "b"),
        ("priv", "b"),
        ("real", "b"),
        ("tools", "b"),
        ("keys", "b"),
        ("free", "b"),
        ("out", "b"),
        ("cfg", ".docker"),
        ("cfg", "later"),
        ("toolcell.lock", "b"),
        ("out/x", "app/.env"),
        ("out/x", "tools"),
        ("out/x", "tools/x.wasm"),
        ("out/x", "real/X.wasm"),
        ("out/x", "cfg/toolcell.toml"),
        ("out/x", "cfg/toolcell.lock"),
    ];
    for (from, to) in moves {
        assert_eq!(cell.rename(from, to), fails(Errno::Access), "{from} to {to}");
    }
    assert_eq!(
        (cell.rename("cfg", "app"), cell.view.remove_dir(ROOT, "app")),
        (fails(Errno::NotEmpty), fails(Errno::NotEmpty))
    );
    assert_eq!(cell.view.remove_file(ROOT, "tools"), fails(Errno::Access));
    assert!(cell.read("tools/x.wasm").is_ok() && cell.read("toolcell.lock").is_ok());
    assert!(cell.view.finish().unwrap().is_empty());
}

#[test]
fn special_files_are_refused_at_once() {
    let world = World::new(&[]);
    assert!(std::process::Command::new("mkfifo").arg(world.path("pipe")).status().unwrap().success());
    let mut cell = world.cell("write = ['.']");
    assert_eq!((cell.read("pipe"), cell.write("pipe", "")), (fails(Errno::Access), fails(Errno::Access)));
    assert_eq!(cell.view.stat_at(ROOT, "pipe", true).unwrap().kind, Kind::Other);
}

#[test]
fn grants_that_cannot_work_fail_the_load() {
    let world = World::new(&[("file", ""), ("../.ssh/config", "")]);
    world.link("data", "../.ssh");
    for (line, cause) in [
        ("read = ['nope']", "does not exist"),
        ("write = ['file/x']", "cannot be opened"),
        ("read = ['data']", "credentials"),
    ] {
        let error = world.grants(line, &Capabilities::everything()).err().unwrap();
        assert!(error.code == Code::Config && error.message.contains(cause), "{error}");
    }
}

#[test]
fn explain_gives_the_rule_or_the_denial() {
    let world = World::new(&[("out/a", ""), ("b", "")]);
    world.link("out/link", "../b");
    let grants = world.grants("read = ['.']\nwrite = ['out']", &Capabilities::everything()).unwrap();
    assert_eq!(grants.explain("b", false, false).unwrap(), "read = [\".\"]");
    assert_eq!(grants.explain("/out/new/deep", true, false).unwrap(), "write = [\"out\"]");
    assert_eq!(grants.explain("out/link", true, false).unwrap_err().allow.unwrap(), "write = [\"b\"]");
    assert_eq!(grants.explain("out/a", true, true).unwrap_err().reason, "the tool's effect is `read`");
    assert!(grants.explain("missing/.env", false, false).is_err());
}
