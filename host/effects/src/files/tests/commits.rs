//! Conflicts, parked changes and undo.

use super::*;

const ALL: &str = "write = ['.']";

fn written(world: &World, files: &[(&str, &str)]) -> ChangeSet {
    let mut cell = world.cell(ALL);
    files.iter().for_each(|(path, text)| cell.write(path, text).unwrap());
    cell.view.finish().unwrap()
}

fn code<T>(outcome: Result<T>) -> Option<Code> {
    outcome.err().map(|error| error.code)
}

#[test]
fn views_and_change_sets_cross_threads() {
    fn check<V: Send, C: Send + Sync>() {}
    check::<View, (Grants, ChangeSet, Commit)>();
}

#[test]
fn a_change_after_the_first_read_is_a_conflict() {
    for start in [Some("1"), None] {
        let world = World::new(&[]);
        start.inspect(|text| world.put("count", text));
        let mut cell = world.cell(ALL);
        assert_eq!(cell.read("count").ok().as_deref(), start);
        world.apply(written(&world, &[("count", "2")])).unwrap();
        assert_eq!(fatal(cell.write("count", "2")), Code::Conflict);
    }
}

#[test]
fn an_edit_of_the_same_size_in_the_same_tick_is_a_conflict() {
    let world = World::new(&[("a", "1")]);
    let real = world.path("a").into_os_string().into_string().unwrap();
    let mut cell = world.cell(ALL);
    // The stamp that the edit will leave, as a coarse clock would have shown it at the first read.
    let mut meta = disk::stat(&real).unwrap();
    while cell.view.sights.digest(&real).is_none() {
        world.put("a", "1");
        (cell, meta) = (world.cell(ALL), disk::stat(&real).unwrap());
        cell.read("a").unwrap();
    }
    cell.write("a", "2").unwrap();
    world.put("a", "3");
    let edited = disk::stat(&real).unwrap();
    assert_eq!((edited.identity, edited.size), (meta.identity, meta.size));
    cell.view.stage.slots.get_mut(&real).unwrap().before = Some(edited);
    assert_eq!(code(cell.view.finish()), Some(Code::Conflict));
}

#[test]
fn an_edit_at_any_later_stage_is_a_conflict_and_is_kept() {
    let edits: [fn(&World); 5] = [
        |world| world.put("a", "new"),
        |world| world.put("e/b", "mine"),
        |world| world.put("d/.env", "mine"),
        |world| world.chmod("a", 0o600),
        |world| fs::remove_dir_all(world.path("e")).unwrap(),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        for stage in 0..3 {
            let world = World::new(&[("a", "old"), ("d/x", "x"), ("e/y", "y")]);
            let mut cell = world.cell(ALL);
            ["a", "e/b"].iter().for_each(|path| cell.write(path, "ours").unwrap());
            cell.view.remove_file(ROOT, "d/x").and_then(|()| cell.view.remove_dir(ROOT, "d")).unwrap();
            let mut expected = None;
            let mut reach = |now| expected = expected.take().or((stage == now).then(|| (edit(&world), world.tree()).1));
            reach(0);
            let changes = cell.view.finish().inspect(|_| reach(1));
            let outcome = changes
                .and_then(|changes| world.prepare(changes))
                .inspect(|_| reach(2))
                .and_then(|commit| commit.apply());
            assert_eq!(
                (code(outcome), Some(world.tree())),
                (Some(Code::Conflict), expected),
                "edit {index}, stage {stage}"
            );
        }
    }
}

#[test]
fn parked_changes_are_committed_as_shown() {
    let world = World::new(&[("a", "old\n")]);
    let (changes, dir) = (written(&world, &[("a", "new\n"), ("b", "x")]), world.base.join("parked"));
    assert_eq!(changes.digest(), written(&world, &[("b", "x"), ("a", "new\n")]).digest());
    assert_ne!(changes.digest(), written(&world, &[("a", "new\n"), ("b", "y")]).digest());
    changes.keep(&dir).unwrap();
    let shown = (changes.digest(), changes.diff().unwrap());
    drop(changes);
    let loaded = ChangeSet::load(&dir).unwrap();
    assert_eq!((loaded.digest(), loaded.diff().unwrap()), shown);
    world.apply(loaded).unwrap();
    assert_eq!(world.get("a").unwrap(), "new\n");
    assert_eq!(code(ChangeSet::load(&dir).unwrap().check()), Some(Code::Conflict));
}

#[test]
fn the_first_stored_format_stays_readable_and_damage_is_noticed() {
    let world = World::new(&[]);
    let (real, digest) = (world.path("a"), toolcell_core::Digest::of("new"));
    let after = format!(r#"{{"kind":"file","digest":"{digest}","size":3,"mode":null,"owner":null,"modified":null}}"#);
    let change =
        format!(r#"{{"path":"a","real":{real:?},"before":{{"kind":"absent"}},"after":{after},"might_run":false}}"#);
    let apply = |version: u32, contents: &str| {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("commit"), format!("{{\"version\":{version},\"changes\":[{change}]}}\n{contents}"))
            .unwrap();
        (code(Commit::load(dir.path()).and_then(|commit| commit.apply())), world.tree().len())
    };
    assert_eq!(
        [apply(2, "new"), apply(1, "bad"), apply(1, "new")],
        [(Some(Code::Storage), 1), (Some(Code::Storage), 1), (None, 2)]
    );
}

#[test]
fn undo_refuses_to_destroy_an_edit_made_after_or_between_calls() {
    let world = World::new(&[("a", "0")]);
    let call = |text| world.apply(written(&world, &[("a", text)])).unwrap();
    let first = call("1");
    world.put("a", "mine");
    let run = [first, call("2")];
    for commits in [&run[..1], &run] {
        let error = undo(commits).err().unwrap();
        assert!(error.code == Code::Conflict && error.message.contains("`a`"), "{error}");
    }
    world.apply(undo(&run[1..]).unwrap()).unwrap();
    assert_eq!(world.get("a").unwrap(), "mine");
}

#[test]
fn undo_skips_what_is_undone_and_keeps_a_folder_that_has_gained_files() {
    let world = World::new(&[("a", "0")]);
    let mut cell = world.cell("write = ['a', 'out']");
    ["a", "out/ours"].iter().for_each(|path| cell.write(path, "1").unwrap());
    let run = [world.commit(cell).unwrap(), world.apply(written(&world, &[("a", "2")])).unwrap()];
    world.put("out/mine", "x");
    world.apply(undo(&run[1..]).unwrap()).unwrap();
    assert_eq!(shown(world.apply(undo(&run).unwrap()).unwrap().actions()), "modify a, delete out/ours");
    assert_eq!((world.get("a").unwrap(), world.get("out/mine").unwrap()), ("0".into(), "x".into()));
    assert!(undo(&run).unwrap().is_empty());
}

#[test]
fn two_spellings_of_one_file_cannot_both_be_changed() {
    // Two names for one file are what a file system that ignores case shows.
    let world = World::new(&[("a", "x")]);
    if !world.path("A").exists() {
        fs::hard_link(world.path("a"), world.path("A")).unwrap();
    }
    let mut cell = world.cell(ALL);
    assert_eq!(cell.rename("a", "A"), fails(Errno::Unsupported));
    assert!(cell.view.finish().unwrap().is_empty());
}
