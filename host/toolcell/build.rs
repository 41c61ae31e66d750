//! Lays a release binary out so that less of it has to be read and kept in memory.

use std::env::var;
use std::process::Command;

fn main() {
    for file in ["build.rs", "cold.ld", "hot.ld"] {
        println!("cargo::rerun-if-changed=host/toolcell/{file}");
    }
    let is_native = var("HOST") == var("TARGET") && var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu"));
    // Linkers other than Rust's default may not know these options.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_own_linker = var("RUSTC_LINKER").or(var("MOLD_PATH")).is_ok() || flags.contains("link");
    if !is_native || has_own_linker || var("PROFILE").as_deref() != Ok("release") {
        return;
    }
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/host/toolcell");
    println!("cargo::rustc-link-arg-bins=-L{scripts}\ncargo::rustc-link-arg-bins=-T{scripts}/cold.ld");
    // Unpacked, the relocations are almost 2 MiB that every start reads. Older C libraries need them so.
    if glibc_minor().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_minor() -> Option<u32> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok()
}
