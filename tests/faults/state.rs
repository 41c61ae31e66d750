//! A state folder that is read-only or damaged.

use std::fs;
use std::process::Command;

use super::{assert_whole, files, lived_in, writers};
use crate::support::{Project, assert_has};

/// Each command fails with `storage` and these words, and changes no file of the project.
#[track_caller]
fn all_refuse(project: &Project, commands: &[Vec<&str>], said: &str) {
    let before = files(&project.root);
    for args in commands {
        assert_has(project.run(args).fails("storage"), said);
    }
    assert!(files(&project.root) == before);
}

#[test]
fn a_read_only_state_folder_refuses_every_write() {
    // Modes do not bind root. A test has a thread of its own, so this holds for its children alone.
    #[cfg(target_os = "linux")]
    if rustix::process::geteuid().is_root() {
        rustix::thread::remove_capability_from_bounding_set(rustix::thread::CapabilitySet::DAC_OVERRIDE).unwrap();
    }
    let (project, id) = lived_in();
    let chmod = |mode: &str, path: &str| {
        assert!(Command::new("chmod").args(["-R", mode]).arg(project.home.join(path)).status().unwrap().success());
    };
    chmod("u-w", ".");
    all_refuse(&project, &writers(&id), "writable");
    chmod("u+w", ".");

    chmod("u-w", "undo");
    let [call, _, undo, ..] = writers(&id);
    all_refuse(&project, &[call, undo], "writable");
    chmod("u+w", "undo");
    assert_eq!(project.get("data/a").unwrap(), "old");
    assert_whole(&project);
}

#[test]
fn a_damaged_store_is_refused_and_left_as_it_is() {
    let (project, id) = lived_in();
    let commands =
        [&writers(&id)[..], &[vec!["mcp"], vec!["serve", "--listen", "0"], vec!["audit", "export"]]].concat();
    project.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let whole = fs::read(project.home.join("toolcell.db")).unwrap();
    for (file, bytes) in [
        ("toolcell.db", vec![b'x'; 9000]),
        ("toolcell.db", whole[..5000].to_vec()),
        ("toolcell.db", vec![]),
        ("toolcell.db-wal", vec![b'x'; 9000]),
    ] {
        let path = project.home.join(file);
        fs::write(&path, &bytes).unwrap();
        all_refuse(&project, &commands, "backup");
        assert!(fs::read(&path).unwrap() == bytes);
        fs::remove_file(path).unwrap();
        fs::write(project.home.join("toolcell.db"), &whole).unwrap();
    }
    assert_whole(&project);
}

#[test]
fn damaged_undo_data_changes_no_file() {
    let (project, id) = lived_in();
    let path = project.home.join("undo").join(&id).join("commit");
    let whole = fs::read(&path).unwrap();
    let end = whole.len() - "firstold".len();
    for bytes in [vec![], whole[..20].to_vec(), whole[..end].to_vec(), [&whole[..end], b"FIRSTold"].concat()] {
        fs::write(&path, bytes).unwrap();
        assert_has(project.run(&["undo", &id]).fails("storage"), "damaged");
        assert_eq!(project.get("data/a").unwrap(), "old");
    }
    fs::write(&path, whole).unwrap();
    project.run(&["undo", &id]).ok();
    assert_eq!(project.get("data/a").unwrap(), "first");
}

#[test]
fn a_file_in_the_place_of_a_folder_is_named() {
    let (project, id) = lived_in();
    let [call, ..] = writers(&id);
    for name in ["locks", "undo", "cache"] {
        let (path, aside) = (project.home.join(name), project.home.join("aside"));
        fs::rename(&path, &aside).and_then(|()| fs::write(&path, "")).unwrap();
        assert_has(project.run(&call).fails("storage"), project.home.to_str().unwrap());
        assert_eq!(project.get("data/a").unwrap(), "old");
        fs::remove_file(&path).and_then(|()| fs::rename(aside, path)).unwrap();
    }
    assert_whole(&project);
}
