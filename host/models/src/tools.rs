//! The tools of a request.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, OnceLock};

use toolcell_core::ToolInfo;

use crate::wire::{Json, is_plain, plain};
use crate::{Api, schema};

/// The longest name that every provider takes.
const MAX_NAME_BYTES: usize = 64;

/// A list of tools. Build it once per run: it keeps each provider's form of the list.
#[derive(Debug, Default)]
pub struct Tools {
    list: Vec<Arc<ToolInfo>>,
    /// From own name to wire name and back, for the few names that providers would refuse.
    to_wire: HashMap<String, String>,
    from_wire: HashMap<String, String>,
    /// The JSON list for each [`Api`].
    rendered: [OnceLock<Vec<u8>>; 3],
}

impl Tools {
    /// Keeps the order, which the prompt cache depends on.
    pub fn new(tools: impl IntoIterator<Item = Arc<ToolInfo>>) -> Self {
        let list: Vec<_> = tools.into_iter().collect();
        let mut taken: HashSet<_> = list.iter().map(|tool| Cow::from(&tool.name)).collect();
        let (mut to_wire, mut from_wire) = (HashMap::new(), HashMap::new());
        for tool in list.iter().filter(|tool| !is_plain(&tool.name, MAX_NAME_BYTES)) {
            let mut name = plain(&tool.name, MAX_NAME_BYTES);
            let mut number = taken.len();
            while !taken.insert(name.clone().into()) {
                name = format!("{}_{number}", plain(&tool.name, MAX_NAME_BYTES - 8));
                number += 1;
            }
            to_wire.insert(tool.name.clone(), name.clone());
            from_wire.insert(name, tool.name.clone());
        }
        Self { list, to_wire, from_wire, rendered: Default::default() }
    }

    /// The empty list.
    pub fn none() -> &'static Self {
        static NONE: LazyLock<Tools> = LazyLock::new(Tools::default);
        &NONE
    }

    /// The tools as they were given.
    pub fn list(&self) -> &[Arc<ToolInfo>] {
        &self.list
    }

    /// A name that every provider takes, also for a tool that is not listed.
    pub(crate) fn wire_name<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        if is_plain(name, MAX_NAME_BYTES) {
            return name.into();
        }
        self.to_wire.get(name).map_or_else(|| plain(name, MAX_NAME_BYTES).into(), Cow::from)
    }

    pub(crate) fn own_name<'a>(&'a self, wire_name: &'a str) -> &'a str {
        self.from_wire.get(wire_name).map_or(wire_name, String::as_str)
    }

    /// Each tool with its wire name.
    pub(crate) fn named(&self) -> impl Iterator<Item = (Cow<'_, str>, &ToolInfo)> {
        self.list.iter().map(|tool| (self.wire_name(&tool.name), &**tool))
    }

    /// The value of a request's `tools`.
    pub(crate) fn rendered(&self, api: Api) -> &[u8] {
        self.rendered[api as usize].get_or_init(|| {
            let mut json = Json::default();
            json.list(|json| self.named().for_each(|(name, tool)| json.object(|json| write(json, api, &name, tool))));
            json.into_bytes()
        })
    }
}

fn write(json: &mut Json, api: Api, name: &str, tool: &ToolInfo) {
    let describe = |json: &mut Json, schema_key| {
        json.field("name", name).field("description", &tool.description);
        json.field(schema_key, schema::for_tool(&tool.input_schema));
    };
    match api {
        Api::Anthropic => describe(json, "input_schema"),
        Api::OpenaiChat => json.field("type", "function").key("function").object(|json| describe(json, "parameters")),
        // Strict mode would make every optional parameter a required one.
        Api::OpenaiResponses => describe(json.field("type", "function").field("strict", false), "parameters"),
    }
}
