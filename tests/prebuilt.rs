//! The committed components are those that their sources build.

use std::path::Path;

use toolcell_core::Digest;

#[test]
fn no_source_has_changed_since_the_components_were_built() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let list = std::fs::read_to_string(root.join("tools/prebuilt/sources.sha256")).unwrap();
    let files: Vec<_> = list.lines().map(|line| line.split_once("  ").unwrap()).collect();
    for needed in ["wit/tool.wit", "tools/Cargo.lock", "guest-sdk/rust/src/lib.rs", "tools/prebuilt/fs.wasm"] {
        assert!(files.iter().any(|(_, path)| *path == needed), "`{needed}` is not on the list; run `tools/build`");
    }
    let is_same =
        |digest: &str, path| std::fs::read(root.join(path)).is_ok_and(|bytes| Digest::of(bytes).to_string() == digest);
    let changed: Vec<_> =
        files.into_iter().filter(|(digest, path)| !is_same(digest, *path)).map(|(_, path)| path).collect();
    assert!(changed.is_empty(), "{changed:?} changed after the components were built; run `tools/build` and commit");
}
