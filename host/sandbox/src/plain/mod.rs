//! Plain components: every exported function is a tool, and its WIT types are its schema.

mod docs;
mod schema;
mod values;

use serde_json::{Map, Value, json};
use toolcell_core::manifest::{Capabilities, Function, Manifest};
use toolcell_core::text::clip;
use toolcell_core::{Code, Effect, Error, Output, Part, Result};
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type, Val};

use self::docs::Docs;
use self::schema::{Direction, Schemas, Unfit};
use crate::{sdk, traps};

/// An exported function that JSON can reach.
pub struct Export {
    pub index: ComponentExportIndex,
    interface: Option<String>,
    name: String,
    params: Vec<(String, Type)>,
    result: Option<Type>,
}

/// The component's tools, in the order it exports them, with the manifest that they amount to.
pub fn reflect(component: &Component) -> Result<(Vec<Export>, Manifest)> {
    let (mut schemas, mut kept, mut tools) = (Schemas::default(), vec![], vec![]);
    for export in exports(component) {
        match export.describe(&mut schemas) {
            Ok(function) => {
                tools.push(function);
                kept.push(export);
            }
            Err(Unfit::NotData) => {}
            Err(Unfit::TooLarge) => return Err(Error::config("the component's types are too large to describe")),
        }
    }
    Ok((kept, Manifest { tools, capabilities: Capabilities::everything(), ..Manifest::default() }))
}

/// Fills in the descriptions that `wasm` carries.
pub fn document(manifest: &mut Manifest, exports: &[Export], wasm: &[u8]) {
    let docs = Docs::of(wasm);
    for (function, export) in manifest.tools.iter_mut().zip(exports) {
        if let Some(text) = docs.function(export.interface.as_deref(), &export.name) {
            function.description = clip(text.trim(), Manifest::MAX_DESCRIPTION / 2).into();
        }
    }
}

fn exports(component: &Component) -> Vec<Export> {
    let engine = component.engine();
    let export = |interface: Option<&str>, name: &str, function: &ComponentFunc| {
        let parent = interface.and_then(|interface| component.get_export_index(None, interface));
        Some(Export {
            // A name in brackets is a method or constructor of a resource.
            index: component.get_export_index(parent.as_ref(), name).filter(|_| !name.starts_with('['))?,
            interface: interface.map(Into::into),
            name: name.into(),
            params: function.params().map(|(name, kind)| (name.into(), kind)).collect(),
            result: function.results().next(),
        })
    };
    let mut found = vec![];
    for (name, item) in component.component_type().exports(engine) {
        match item.ty {
            ComponentItem::ComponentFunc(function) => found.extend(export(None, name, &function)),
            // `exports` is what componentize-py initialises itself through.
            ComponentItem::ComponentInstance(instance) if !name.starts_with("wasi:") && name != "exports" => {
                found.extend(instance.exports(engine).filter_map(|(inner, item)| match item.ty {
                    ComponentItem::ComponentFunc(function) => export(Some(name), inner, &function),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    found
}

impl Export {
    fn describe(&self, schemas: &mut Schemas) -> Result<Function, Unfit> {
        let params = self.params.iter().map(|(name, kind)| (name.as_str(), kind.clone()));
        let input_schema = schemas.object(params, Direction::In)?;
        let success = match &self.result {
            Some(Type::Result(result)) => {
                result.err().map(|kind| schemas.of(&kind, Direction::Out)).transpose()?;
                result.ok()
            }
            other => other.clone(),
        };
        let data = success.filter(|kind| *kind != Type::String);
        let output_schema = data.map(|kind| schemas.of(&kind, Direction::Out)).transpose()?;
        let output_schema = output_schema
            .map(|schema| json!({"type": "object", "properties": {"result": schema}, "required": ["result"]}));
        let within = self.interface.as_ref().map_or_else(String::new, |name| format!(" of `{}`", clip(name, 200)));
        let description = format!("Calls the function `{}`{within}.", clip(&self.name, 300));
        Ok(Function { name: self.name.clone(), description, input_schema, output_schema, effect: Effect::Write })
    }

    pub fn arguments(&self, arguments: &Map<String, Value>) -> Result<Vec<Val>, String> {
        let params = self.params.iter().map(|(name, kind)| (name.as_str(), kind.clone()));
        values::fields(params, arguments).map_err(|wrong| wrong.to_string())
    }

    /// Room for what the function returns.
    pub fn results(&self) -> Vec<Val> {
        self.result.iter().map(|_| Val::Bool(false)).collect()
    }
}

pub fn output(result: Option<Val>, cap: u64) -> Result<Output> {
    let result = match result {
        Some(Val::Result(Ok(value))) => value.map(|value| *value),
        Some(Val::Result(Err(value))) => {
            let message = match value.map(|value| values::to_json(*value)) {
                Some(Value::String(text)) => text,
                other => other.map_or("the tool failed, and gave no reason".into(), |value| value.to_string()),
            };
            return Err(Error::new(Code::ToolError, clip(&message, sdk::MAX_FAILURE)));
        }
        other => other,
    };
    let (text, structured) = match result {
        None => return Ok(Output::default()),
        Some(Val::String(text)) => (text, None),
        Some(value) => {
            let value = values::to_json(value);
            (value.to_string(), Some(Value::Object(Map::from_iter([("result".into(), value)]))))
        }
    };
    if text.len() as u64 > cap {
        return Err(traps::too_much_output(cap));
    }
    Ok(Output { content: vec![Part::Text { text }], structured })
}
