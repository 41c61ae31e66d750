//! Crashes and disk failures at each step of a commit.

use std::cell::Cell as Slot;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::*;

thread_local! {
    /// The steps left before the disk fails once, and before the process dies.
    static FAIL_IN: Slot<Option<u32>> = const { Slot::new(None) };
    static DIE_IN: Slot<Option<u32>> = const { Slot::new(None) };
}

struct Death;

/// Called at every step. A commit cleans nothing up when it is dropped, so unwinding is as good as `kill -9`.
pub fn strike() -> io::Result<()> {
    let due = |steps: &Slot<Option<u32>>| steps.replace(steps.get().and_then(|left| left.checked_sub(1))) == Some(0);
    if DIE_IN.with(due) {
        resume_unwind(Box::new(Death));
    }
    if FAIL_IN.with(due) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

/// `None` if it died.
fn dying_at<T>(step: u32, work: impl FnOnce() -> T) -> Option<T> {
    DIE_IN.set(Some(step));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    DIE_IN.set(None);
    outcome.map_err(|cause| assert!(cause.is::<Death>())).ok()
}

/// One change of every kind.
fn staged() -> (World, ChangeSet) {
    let world = World::new(&[("edit", "old"), ("gone", "x"), ("grows", "file"), ("shrinks/in", "y"), ("z", "old")]);
    world.chmod("edit", 0o751);
    world.link("link", "edit");
    world.put("private/key", "k");
    world.chmod("private", 0o700);
    world.chmod("shrinks", 0o777);
    fs::create_dir(world.path("empty")).unwrap();
    let mut cell = world.cell("write = ['.']");
    cell.write("edit", "new").unwrap();
    cell.write("z", "new").unwrap();
    ["gone", "grows", "link"].iter().for_each(|path| cell.view.remove_file(ROOT, path).unwrap());
    cell.rename("shrinks", "grows").unwrap();
    cell.rename("private", "empty").unwrap();
    cell.write("shrinks", "now a file").unwrap();
    let changes = cell.view.finish().unwrap();
    (world, changes)
}

fn finished() -> BTreeMap<String, String> {
    let (world, changes) = staged();
    world.apply(changes).unwrap();
    world.tree()
}

#[test]
fn modes_are_kept_by_a_commit_and_by_its_undo() {
    let (world, changes) = staged();
    let (before, commit) = (world.tree(), world.apply(changes).unwrap());
    let modes =
        ["edit", "grows", "empty"].map(|path| world.path(path).metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o751, 0o777, 0o700]);
    world.apply(undo(&[commit]).unwrap()).unwrap();
    assert_eq!(world.tree(), before);
}

/// Recovers, dying one step later each time.
fn recover(dir: &Path) -> bool {
    (0..).find_map(|step| dying_at(step, || Commit::load(dir).unwrap().recover().unwrap())).unwrap()
}

#[test]
fn a_crash_at_any_step_is_finished_by_recovery() {
    let after = finished();
    let crashes = (0..).take_while(|step| {
        let (world, changes) = staged();
        let (dir, before) = (world.base.join("undo"), world.tree());
        let mut prepared = false;
        let died =
            dying_at(*step, || changes.prepare(&dir).inspect(|_| prepared = true).unwrap().apply().unwrap()).is_none();
        if prepared {
            assert!(recover(&dir));
        }
        assert_eq!(&world.tree(), if prepared { &after } else { &before }, "step {step}");
        died
    });
    assert!(crashes.count() > 15);
}

#[test]
fn an_edit_after_a_crash_survives_and_the_rest_is_reverted() {
    for step in 0.. {
        let (world, changes) = staged();
        world.put("z", "mine");
        let expected = world.tree();
        world.put("z", "old");
        let dir = world.base.join("undo");
        let commit = changes.prepare(&dir).unwrap();
        if dying_at(step, || commit.apply().unwrap()).is_some() {
            world.put("z", "mine");
            assert!(recover(&dir), "a commit that was applied stays so");
            return assert!(step > 15);
        }
        world.put("z", "mine");
        assert!(!recover(&dir));
        assert_eq!(world.tree(), expected, "step {step}");
        world.put("z", "old");
        assert!(!recover(&dir), "a commit that was reverted stays so");
    }
}

#[test]
fn a_failure_at_any_step_is_reverted_even_across_a_crash() {
    for step in 0.. {
        for death in [1000, step + 1, step + 4, step + 9] {
            let (world, changes) = staged();
            let (dir, before) = (world.base.join("undo"), world.tree());
            let commit = changes.prepare(&dir).unwrap();
            FAIL_IN.set(Some(step));
            match dying_at(death, || commit.apply()) {
                Some(Ok(())) => return assert!(FAIL_IN.take().is_some() && step > 15),
                Some(Err(error)) => assert_eq!(error.code, Code::Storage),
                None => assert!(!recover(&dir)),
            }
            assert_eq!(world.tree(), before, "failure at {step}, death at {death}");
        }
    }
}

#[test]
fn reverting_leaves_what_a_person_did_even_where_the_commit_meant_to_do_the_same() {
    for crashed in [true, false] {
        let (world, changes) = staged();
        let dir = world.base.join("undo");
        let commit = changes.prepare(&dir).unwrap();
        assert!(!crashed || dying_at(0, || commit.apply()).is_none());
        fs::remove_file(world.path("gone")).unwrap();
        world.put("edit", "new");
        world.put("z", "mine");
        let expected = world.tree();
        assert!(crashed || commit.apply().is_err());
        assert!(!recover(&dir));
        assert_eq!(world.tree(), expected);
    }
}

#[test]
fn a_log_that_a_power_cut_may_have_shortened_is_not_believed() {
    let (world, changes) = staged();
    let dir = world.base.join("undo");
    let commit = changes.prepare(&dir).unwrap();
    (0..).find(|step| dying_at(*step, || commit.recover()).is_none() && !world.path("gone").exists());
    fs::write(dir.join("touched"), "another boot").unwrap();
    world.put("z", "mine");
    assert!(!recover(&dir));
    assert_eq!(fs::read_to_string(world.path("gone")).unwrap(), "x");
}
