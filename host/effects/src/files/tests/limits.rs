//! What a view does once it is past what it holds open, follows or shows.

use super::*;

#[test]
fn a_file_that_is_replaced_before_it_is_opened_again_is_a_conflict() {
    let changes: [fn(&World); 2] = [
        |world| fs::rename(world.path("new"), world.path("d/0")).unwrap(),
        |world| fs::remove_file(world.path("d/0")).unwrap(),
    ];
    for change in changes {
        for how in [READ, Open { read: true, ..UPDATE }] {
            let world = World::new(&[("new", "new")]);
            (0..5).for_each(|n| world.put(&format!("d/{n}"), "old"));
            let mut cell = world.cell("write = ['d']");
            let first = cell.view.open(ROOT, "d/0", how).unwrap();
            (1..5).for_each(|n| _ = cell.view.open(ROOT, &format!("d/{n}"), READ).unwrap());
            change(&world);
            assert_eq!(fatal(cell.view.read(first, 0, 9)), Code::Conflict);
        }
    }
}

#[test]
fn a_path_crosses_forty_links_and_a_read_gives_a_mebibyte() {
    let world = World::new(&[("d/0", &"x".repeat(2 << 20))]);
    (1..=41).for_each(|n| world.link(&format!("d/{n}"), (n - 1).to_string()));
    let mut cell = world.cell("read = ['d']");
    let file = cell.view.open(ROOT, "d/40", READ).unwrap();
    assert_eq!(cell.view.read(file, 0, usize::MAX).unwrap().len(), 1 << 20);
    assert_eq!(cell.view.open(ROOT, "d/41", READ), fails(Errno::Loop));
}

#[test]
fn a_folder_of_too_many_entries_is_not_listed() {
    let world = World::new(&[]);
    // Links are quicker to make than files, but a file can have only so many.
    for n in 0..=250_000 {
        let [first, own] = [n / 1000 * 1000, n].map(|n| world.path(&n.to_string()));
        if first == own { fs::write(own, "") } else { fs::hard_link(first, own) }.unwrap();
    }
    let mut cell = world.cell("read = ['.']");
    assert_eq!(fatal(cell.view.list(ROOT)), Code::Limit);
}
