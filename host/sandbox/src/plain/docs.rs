//! Doc comments, from the `package-docs` section that some toolchains leave in a component.

use serde_json::Value;
use toolcell_core::manifest::Manifest;
use wasmtime::wasmparser::{Parser, Payload};

const MAX_SECTIONS: usize = 16;

pub struct Docs(Vec<Value>);

impl Docs {
    pub fn of(wasm: &[u8]) -> Self {
        let sections = Parser::new(0).parse_all(wasm).map_while(Result::ok).filter_map(|payload| match payload {
            Payload::CustomSection(section) if section.name() == "package-docs" => {
                // A version byte, then JSON.
                serde_json::from_slice(section.data().get(1..).filter(|json| json.len() <= Manifest::MAX_BYTES)?).ok()
            }
            _ => None,
        });
        Self(sections.take(MAX_SECTIONS).collect())
    }

    pub fn function(&self, interface: Option<&str>, name: &str) -> Option<&str> {
        // Docs are keyed by the bare `name` of `namespace:package/name@version`.
        let interface = interface.and_then(|full| full.rsplit('/').next()?.split('@').next());
        self.0.iter().find_map(|package| {
            let worlds = package["worlds"].as_object().into_iter().flat_map(|worlds| worlds.values());
            let mut lists: Box<dyn Iterator<Item = &Value>> = match interface {
                None => Box::new(worlds.flat_map(|world| [&world["func_exports"], &world["funcs"]])),
                Some(interface) => {
                    let inline = worlds.flat_map(|world| [&world["interface_exports"], &world["interfaces"]]);
                    Box::new(inline.chain([&package["interfaces"]]).map(move |named| &named[interface]["funcs"]))
                }
            };
            lists.find_map(|functions| functions[name].as_str().or(functions[name]["docs"].as_str()))
        })
    }
}
