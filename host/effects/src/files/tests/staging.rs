//! What a call stages, its caps, and how it is shown.

use std::time::{Duration, SystemTime};

use super::*;

#[test]
fn only_net_changes_count() {
    let world = World::new(&[("same", "x"), ("back", "y"), ("d/a", "z")]);
    let mut cell = world.cell("write = ['.', 'later']");
    cell.write("same", "x").unwrap();
    cell.write("later/temp", "t").unwrap();
    cell.view.remove_file(ROOT, "later/temp").unwrap();
    cell.view.open(ROOT, "back", UPDATE).unwrap();
    cell.rename("d", "e").unwrap();
    cell.rename("e", "d").unwrap();
    assert!(cell.view.finish().unwrap().is_empty());
}

#[test]
fn a_write_grant_is_created_by_the_commit_that_needs_it() {
    let world = World::new(&[]);
    let grants = "write = ['out/deep', 'notes.txt', 'v1.2']";
    let (mut cell, mut parallel) = (world.cell(grants), world.cell(grants));
    assert_eq!((cell.list("out/deep").unwrap(), cell.read("notes.txt")), (String::new(), fails(Errno::NoEntry)));
    ["out/deep/a", "notes.txt", "v1.2/b"].iter().for_each(|path| cell.write(path, "x").unwrap());
    assert_eq!(cell.list(".").unwrap(), "notes.txt out v1.2");
    parallel.write("out/deep/c", "y").unwrap();
    let parallel = parallel.view.finish().unwrap();
    let created = "create notes.txt, create folder out, create folder out/deep, create out/deep/a, create folder v1.2, create v1.2/b";
    assert_eq!(shown(world.commit(cell).unwrap().actions()), created);
    assert_eq!(shown(world.apply(parallel).unwrap().actions()), "create out/deep/c");
}

#[test]
fn a_folder_handle_follows_its_folder_and_a_closed_one_is_stale() {
    let world = World::new(&[("d/e/a", "x")]);
    let mut cell = world.cell("write = ['.']");
    let folder = cell.view.open(ROOT, "d/e", READ).unwrap();
    cell.rename("d", "moved").unwrap();
    assert_eq!(cell.view.stat_at(folder, "a", true).unwrap().size, 1);
    [folder, ROOT].into_iter().for_each(|handle| cell.view.close(handle));
    assert_eq!((cell.list(".").unwrap(), cell.view.list(folder)), ("moved".into(), fails(Errno::BadDescriptor)));
}

#[test]
fn disk_counts_holes_and_copies_but_not_what_was_freed() {
    let world = World::new(&[("big", &"x".repeat(2000))]);
    let cell = || world.cell("write = ['.']\ndisk = '1KiB'");
    assert_eq!(fatal(cell().with("a", CREATE, |view, file| view.set_len(file, 1025))), Code::Limit);
    assert_eq!(fatal(cell().with("a", CREATE, |view, file| view.write(file, u64::MAX, b"x"))), Code::Limit);
    assert_eq!(fatal(cell().with("big", UPDATE, |view, file| view.write(file, 0, b"y"))), Code::Limit);
    let (mut cell, text) = (cell(), "y".repeat(1000));
    cell.rename("big", "moved").unwrap();
    for _ in 0..5 {
        cell.write("a", &text).unwrap();
        cell.view.remove_file(ROOT, "a").unwrap();
    }
    cell.view.open(ROOT, "held", CREATE).and_then(|file| cell.view.set_len(file, 1000)).unwrap();
    cell.view.remove_file(ROOT, "held").unwrap();
    assert_eq!(fatal(cell.write("a", &text)), Code::Limit);
}

#[test]
fn handles_changes_paths_and_denials_are_capped() {
    let world = World::new(&[]);
    (0..20).for_each(|n| world.put(&format!("d/{n}"), &n.to_string()));
    let mut cell = world.cell("write = ['d']");
    let handles: Vec<_> = (0..1024).map(|n| cell.view.open(ROOT, &format!("d/{}", n % 20), READ).unwrap()).collect();
    assert_eq!(cell.view.read(handles[7], 0, 9).unwrap(), b"7");
    assert_eq!(fatal(cell.read("d/0")), Code::Limit);

    let mut cell = world.cell("write = ['d']");
    for path in ["x".repeat(256), "d/".repeat(129), "./".repeat(2048)] {
        assert_eq!(cell.read(&path), fails(Errno::NameTooLong));
    }
    assert_eq!((cell.read("d/\0"), cell.read("")), (fails(Errno::Invalid), fails(Errno::NoEntry)));
    assert_eq!(
        fatal((0..=stage::MAX_CHANGES).try_for_each(|n| cell.view.create_dir(ROOT, &format!("d/d{n}")))),
        Code::Limit
    );
    assert_eq!(fatal((0..300).map(|n| cell.read(&format!("no{n}"))).last().unwrap()), Code::Limit);

    fs::File::create(world.path("d/huge")).unwrap().set_len(2 << 30).unwrap();
    let mut cell = world.cell("write = ['d']");
    cell.view.remove_file(ROOT, "d/huge").unwrap();
    assert_eq!(cell.view.finish().err().unwrap().code, Code::Limit);
}

#[test]
fn saving_by_rename_keeps_the_mode_but_not_setuid() {
    let world = World::new(&[("script", "old")]);
    world.chmod("script", 0o4700);
    let mut cell = world.cell("write = ['.']");
    cell.write("temp", "new").and_then(|()| cell.rename("temp", "script")).unwrap();
    assert_eq!(shown(world.commit(cell).unwrap().actions()), "modify script");
    assert_eq!(world.path("script").metadata().unwrap().permissions().mode() & 0o7777, 0o700);
}

#[test]
fn a_time_can_be_set_and_undone() {
    let world = World::new(&[("a", "x")]);
    let modified = || world.path("a").metadata().unwrap().modified().unwrap();
    let (old, new) = (modified(), SystemTime::UNIX_EPOCH + Duration::from_secs(1000));
    let mut cell = world.cell("write = ['.']");
    cell.view.set_modified_at(ROOT, "a", true, new).unwrap();
    let commit = world.commit(cell).unwrap();
    assert_eq!((shown(commit.actions()), modified()), ("modify a".into(), new));
    world.apply(undo(&[commit]).unwrap()).unwrap();
    assert_eq!(modified(), old);
}

#[test]
fn a_person_is_asked_about_existing_and_runnable_files() {
    let world = World::new(&[("out/old", "x"), ("out/gone", "x"), ("src/main", "x"), ("out/.ci/keep", "")]);
    world.link("out/link", "../src/main");
    world.link("out/plain", ".ci");
    let unapproved = |grants: &str, approve: &str| {
        let mut cell = world.cell(grants);
        cell.view.create_dir(ROOT, "out/d").unwrap();
        ["out/old", "out/d/new", "out/plain/job", "out/link"].iter().for_each(|path| cell.write(path, "y").unwrap());
        cell.view.remove_file(ROOT, "out/gone").unwrap();
        shown(cell.view.finish().unwrap().unapproved(&section(&format!("approve = [{approve}]")).approve))
    };
    let narrow = "write = ['out', 'src']";
    assert_eq!(unapproved(narrow, ""), "create out/.ci/job, delete out/gone, modify out/old, modify src/main");
    assert_eq!(unapproved(narrow, "'write out/**'"), "delete out/gone, modify src/main");
    assert_eq!(unapproved(narrow, "'write /out/*', 'delete out/*', 'write src/*'"), "create out/.ci/job");
    assert_eq!(unapproved("write = ['.']", "'write */*', 'delete **'"), "create out/.ci/job, create out/d/new");
}

#[test]
fn the_diff_lists_every_change_and_contents_cannot_pose_as_a_header() {
    let world = World::new(&[("a", "keep\n-- a/x\n"), ("bin", "\0"), ("from", "moved")]);
    let mut cell = world.cell("write = ['.']");
    cell.write("a", "keep\n++ b/x\n\x1b[2J\r--- a/y").unwrap();
    cell.write("bin", "\0\0").unwrap();
    cell.view.create_dir(ROOT, "d\n+++ x").unwrap();
    cell.rename("from", "to").unwrap();
    let expected = "--- a/a\n+++ b/a\n@@ -1,2 +1,3 @@\n keep\n-\\-- a/x\n+\\++ b/x\n+\\u{1b}[2J\\r--- a/y\n\\ No newline at end of file\n\
        --- a/bin\n+++ b/bin\n(binary: 1 B becomes 2 B)\n\
        --- /dev/null\n+++ b/d\\n+++ x/\n(folder created)\n\
        --- a/from\n+++ /dev/null\n(moved to to)\n\
        --- /dev/null\n+++ b/to\n(moved from from)\n";
    assert_eq!(cell.view.finish().unwrap().diff().unwrap(), expected);
}

#[test]
fn a_large_file_cannot_push_a_small_one_out_of_the_diff() {
    let world = World::new(&[]);
    let mut cell = world.cell("write = ['.']");
    cell.write("a", &"padding\n".repeat(100_000)).unwrap();
    cell.write("z", "payload\n").unwrap();
    let diff = cell.view.finish().unwrap().diff().unwrap();
    assert!(diff.len() < 300_000 && diff.contains("(the rest is too much to show") && diff.ends_with("+payload\n"));
}

#[test]
fn a_file_that_moves_to_where_it_might_be_run_is_shown() {
    let world = World::new(&[("out/job", "payload\n")]);
    let mut cell = world.cell("write = ['out']");
    cell.rename("out/job", "out/.bashrc").unwrap();
    assert!(cell.view.finish().unwrap().diff().unwrap().contains("+payload\n"));
}
