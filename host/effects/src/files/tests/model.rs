//! Random operations on a view and on a real folder: the same answers, and the same tree in the end.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use fastrand::Rng;
use rustix::fs::OFlags;

use super::*;

fn world() -> World {
    let world = World::new(&[("a/a", "one"), ("a/b/c", "two"), ("b", &"three".repeat(9000)), ("c/b", "")]);
    world.chmod("a/a", 0o755);

    world.link("l", "a/b");
    world.link("m", "c/a");
    world
}

/// Without modes, since a view keeps that of a file that is replaced by a new one.
fn contents(world: &World) -> Vec<(String, String)> {
    world.tree().into_iter().map(|(path, state)| (path, state.split_once(' ').unwrap().1.into())).collect()
}

fn any_path(rng: &mut Rng, links: bool) -> String {
    let mut parts: Vec<_> = (0..[1, 1, 2, 2, 2, 3][rng.usize(..6)]).map(|_| ["a", "b", "c"][rng.usize(..3)]).collect();
    match rng.u8(..12) {
        0 if links => parts[0] = "l",
        1 if links => parts[0] = "m",
        2 if parts.len() == 3 => parts[1] = "..",
        _ => {}
    }
    parts.join("/")
}

fn errno(error: std::io::Error) -> Fault {
    match error.kind() {
        std::io::ErrorKind::AlreadyExists => Errno::Exist.into(),
        std::io::ErrorKind::DirectoryNotEmpty => Errno::NotEmpty.into(),
        _ => error.into(),
    }
}

/// Systems differ in which error they give first, so only Linux is held to the same one.
#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(ours: Result<T, Fault>, real: std::io::Result<T>, context: &str) {
    if cfg!(target_os = "linux") {
        assert_eq!(ours, real.map_err(errno), "{context}");
    } else {
        assert_eq!(ours.ok(), real.ok(), "{context}");
    }
}

fn on_path(rng: &mut Rng, cell: &mut Cell, real: &World, open: &mut Vec<(Handle, File)>, context: &str) {
    let path = any_path(rng, true);
    let (host, context) = (real.path(&path), &format!("{context}: {path}"));
    match rng.u8(..12) {
        0 | 1 => same(cell.view.create_dir(ROOT, &path), fs::create_dir(host), context),
        2 => same(cell.view.remove_dir(ROOT, &path), fs::remove_dir(host), context),
        3 => same(cell.view.remove_file(ROOT, &path), fs::remove_file(host), context),
        4 | 5 => {
            let from = any_path(rng, false);
            let outcome = fs::rename(real.path(&from), host);
            same(cell.rename(&from, &path), outcome, &format!("{context} from {from}"));
        }
        6 => {
            let names = host.read_dir().map(|entries| {
                let mut names: Vec<_> =
                    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
                names.sort();
                names.join(" ")
            });
            same(cell.list(&path), names, context);
        }
        7 => {
            let ours = cell.view.stat_at(ROOT, &path, true).map(|stat| (stat.kind == Kind::File).then_some(stat.size));
            same(ours, host.metadata().map(|meta| meta.is_file().then_some(meta.len())), context);
        }
        _ => {
            let write = rng.u8(..4) > 0;
            let (create, truncate, follow) = (write && rng.bool(), write && rng.u8(..4) == 0, rng.u8(..8) > 0);
            let how = Open { write, create, truncate, follow, exclusive: create && rng.u8(..4) == 0, ..READ };
            let mut options = File::options();
            options.read(true).write(write).create(create).create_new(how.exclusive).truncate(truncate);
            options.custom_flags(if follow { 0 } else { OFlags::NOFOLLOW.bits() as i32 });
            match (cell.view.open(ROOT, &path, how), options.open(host)) {
                (Ok(handle), Ok(file)) if file.metadata().unwrap().is_file() => open.push((handle, file)),
                (ours, real) => same(ours.map(drop), real.map(drop), context),
            }
        }
    }
}

fn on_handle(rng: &mut Rng, view: &mut View, open: &mut Vec<(Handle, File)>, context: &str) {
    let index = rng.usize(..open.len());
    let (handle, file) = (open[index].0, &open[index].1);
    let mut amount = || if rng.bool() { rng.usize(1..20) } else { rng.usize(1..40_000) };
    let (offset, len) = (amount() as u64 - 1, amount());
    let (bytes, size) = (vec![rng.u8(1..); len], file.metadata().unwrap().len());
    match rng.u8(..6) {
        0 => assert_eq!(
            view.write(handle, offset, &bytes).is_ok(),
            file.write_all_at(&bytes, offset).is_ok(),
            "{context}"
        ),
        1 => assert_eq!(view.append(handle, &bytes).is_ok(), file.write_all_at(&bytes, size).is_ok(), "{context}"),
        2 => assert_eq!(view.set_len(handle, offset).is_ok(), file.set_len(offset).is_ok(), "{context}"),
        3 => view.close(open.swap_remove(index).0),
        _ => {
            let mut expected = vec![0; len];
            let count = file.read_at(&mut expected, offset).unwrap();
            assert!(view.read(handle, offset, len).unwrap() == expected[..count], "{context}");
            assert_eq!(view.stat(handle).unwrap().size, size, "{context}");
        }
    }
}

#[test]
fn a_view_behaves_like_a_real_folder() {
    let seeds = std::env::var("TOOLCELL_TEST_SEEDS").map_or(150, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, staged, real) = (Rng::with_seed(seed), world(), world());
        let (first, mut commits) = (staged.tree(), Vec::new());
        for call in 0..2 {
            let (mut cell, mut open, before) = (staged.cell("write = ['.']"), Vec::new(), staged.tree());
            for step in 0..rng.u32(1..100) {
                let context = format!("seed {seed}, call {call}, step {step}");
                if open.is_empty() || rng.bool() {
                    on_path(&mut rng, &mut cell, &real, &mut open, &context);
                } else {
                    on_handle(&mut rng, &mut cell.view, &mut open, &context);
                }
            }
            assert_eq!((staged.tree(), cell.hints()), (before, vec![]), "seed {seed}");
            let changes = cell.view.finish().unwrap();
            assert_eq!(changes.diff().unwrap().is_empty(), changes.is_empty(), "seed {seed}");
            commits.push(staged.apply(changes).unwrap_or_else(|error| panic!("seed {seed}: {error}")));
            assert_eq!(contents(&staged), contents(&real), "seed {seed}");
        }
        staged.apply(undo(&commits).unwrap_or_else(|error| panic!("seed {seed}: {error}"))).unwrap();
        assert_eq!(staged.tree(), first, "seed {seed}, undone");
    }
}
