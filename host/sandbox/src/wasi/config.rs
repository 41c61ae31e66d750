//! `wasi:config`, which shows a cell the same variables as its environment.

use toolcell_core::Denial;
use toolcell_core::text::{clip, toml_string};
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::cell::Cell;

/// The drafts have the same functions, but no draft stands in for another when linking.
const NAMES: [&str; 4] = [
    "wasi:config/store@0.2.0-rc.1",
    "wasi:config/store@0.2.0-draft",
    "wasi:config/store@0.2.0-draft-2024-09-27",
    "wasi:config/runtime@0.2.0-draft",
];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the interface has these errors, and variables in memory cause neither")]
enum Failure {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn add_to_linker(linker: &mut Linker<Cell>) -> wasmtime::Result<()> {
    for name in NAMES {
        let mut interface = linker.instance(name)?;
        interface.func_wrap("get", |store: StoreContextMut<Cell>, (key,): (String,)| {
            Ok((Ok::<_, Failure>(get(store.data(), &key)?),))
        })?;
        interface.func_wrap("get-all", |store: StoreContextMut<Cell>, ()| {
            Ok((Ok::<_, Failure>(store.data().env.to_vec()),))
        })?;
    }
    Ok(())
}

fn get(cell: &Cell, key: &str) -> toolcell_core::Result<Option<String>> {
    let value = cell.env.iter().find(|(name, _)| name == key).map(|(_, value)| value.clone());
    if value.is_none() {
        let key = clip(key, 200);
        let line = format!("env.{} = \"…\"", toml_string(&key));
        cell.denials.push(Denial::new("env", &key, "it is not both declared and set in `env`", Some(line)))?;
    }
    Ok(value)
}
