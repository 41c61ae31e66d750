//! The `toolcell:tool` world, served by any [`Component`].

use bindings::exports::toolcell::tool::tools as wit;
pub use bindings::toolcell::tool::host;

use crate::{Component, Contents, Failure, Part};

#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "tool",
        pub_export_macro: true,
        default_bindings_module: "::toolcell_sdk::__private::bindings",
    });
}

impl<T: Component> wit::Guest for T {
    fn describe() -> String {
        T::manifest().to_string()
    }

    fn call(name: String, arguments: String) -> Result<Vec<wit::Part>, wit::Failure> {
        match <T as Component>::call(&name, &arguments) {
            Ok(parts) => Ok(parts.into_iter().map(lower).collect()),
            Err(Failure { message, kind, retryable }) => Err(wit::Failure { message, kind, retryable }),
        }
    }
}

fn lower(part: Part) -> wit::Part {
    match part {
        Part::Text(text) => wit::Part::Text(text),
        Part::Json(json) => wit::Part::Json(json),
        Part::Binary { mime_type, data } => wit::Part::Binary(wit::Binary { mime_type, data }),
        Part::Resource { uri, mime_type, contents } => {
            let contents = match contents {
                Contents::Text(text) => wit::Contents::Text(text),
                Contents::Bytes(bytes) => wit::Contents::Bytes(bytes),
            };
            wit::Part::Embedded(wit::EmbeddedResource { uri, mime_type, contents })
        }
    }
}
