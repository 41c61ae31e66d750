//! One call's use of memories: what it may reach, and what it has staged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolcell_core::ceiling::Bounds;
use toolcell_core::config::memory::{ANY_NAMESPACE, DEFAULT_NAMESPACE};
use toolcell_core::manifest::Capabilities;
use toolcell_core::text::{clip, toml_string};
use toolcell_core::{Code, Denial, Denials, Error, Result};

use crate::input::{self, invalid};
use crate::memories::not_found;
use crate::{Draft, Fact, Memories, Note, Pattern, Query};

/// How many requests one call may make. Each may cost an embedding.
const MAX_REQUESTS: u32 = 1000;
/// Above the largest request that can be valid, even with all of its text escaped.
const MAX_ARGUMENTS: usize = 1 << 20;

/// What a tool may reach: the namespaces that are on both lists.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// From the tool's manifest.
    pub declared: Vec<String>,
    /// From its section.
    pub granted: Vec<String>,
    /// Whether it may change nothing.
    pub read_only: bool,
    /// They have narrowed `granted` already, and are here to be named.
    pub bounds: Bounds,
}

impl Grant {
    fn allows(&self, namespace: &str) -> bool {
        Capabilities::declares(&self.declared, namespace) && Capabilities::declares(&self.granted, namespace)
    }

    /// The namespace of a request that names none.
    fn usual(&self) -> &str {
        let named = || self.granted.iter().chain(&self.declared).filter(|name| *name != ANY_NAMESPACE);
        named().find(|name| self.allows(name)).or_else(|| named().next()).map_or(DEFAULT_NAMESPACE, String::as_str)
    }

    fn denial(&self, namespace: &str, writes: bool) -> Option<Denial> {
        let is_beyond = |most: &Vec<String>| !Capabilities::declares(most, namespace);
        let ceiling = self.bounds.iter().find_map(|bound| match writes && bound.effect.is_some() {
            true => Some(bound.outside("effect")),
            false => bound.memories.as_ref().is_some_and(is_beyond).then(|| bound.outside("memories")),
        });
        let (reason, line) = if !Capabilities::declares(&self.declared, namespace) {
            ("the tool does not declare it", None)
        } else if let Some(reason) = &ceiling {
            (reason.as_str(), None)
        } else if writes && self.read_only {
            ("a `read` tool changes no memory", None)
        } else if !self.allows(namespace) {
            let names: Vec<_> = self.granted.iter().map(String::as_str).chain([namespace]).map(toml_string).collect();
            ("not in `memories`", Some(format!("memories = [{}]", names.join(", "))))
        } else {
            return None;
        };
        Some(Denial::new("memory", namespace, reason, line))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keyed {
    namespace: Option<String>,
    key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Identified {
    id: String,
}

/// Answers the `toolcell:memory` requests of one run of a cell. Nothing is stored until its drafts are committed.
pub struct Session {
    memories: Memories,
    grant: Grant,
    denials: Denials,
    requests: AtomicU32,
}

fn parse<T: DeserializeOwned>(arguments: &str) -> Result<T> {
    serde_json::from_str(arguments).map_err(|cause| {
        invalid(format!("the request is not valid: {}", clip(&cause.to_string(), 300)), "correct the arguments")
    })
}

impl Session {
    /// Refused access is added to `denials`.
    pub fn new(memories: Memories, grant: Grant, denials: Denials) -> Self {
        Self { memories: Memories { staged: Some(Arc::default()), ..memories }, grant, denials, requests: 0.into() }
    }

    /// What the call has changed.
    pub fn drafts(&self) -> Vec<Draft> {
        self.memories.staged_drafts()
    }

    /// Runs one operation, with JSON in and out. An error with the code `limit` must end the call.
    pub async fn request(&self, operation: &str, arguments: &str) -> Result<String> {
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS || arguments.len() > MAX_ARGUMENTS {
            let message = format!("the tool made more than {MAX_REQUESTS} requests for memories, or one over 1 MiB");
            return Err(Error::new(Code::Limit, message).hint("ask it for less"));
        }
        let memories = &self.memories;
        let answer = match operation {
            "remember" => {
                let mut note: Note = parse(arguments)?;
                self.admit(&mut note.namespace, true)?;
                json!(memories.remember(note).await?)
            }
            "recall" | "list" => {
                let mut query: Query = parse(arguments)?;
                self.admit(&mut query.namespace, false)?;
                present(query.as_of)?;
                if operation == "list" {
                    json!(memories.list(&query).await?)
                } else {
                    json!(memories.recall(&query).await?)
                }
            }
            "get" => {
                let Keyed { mut namespace, key } = parse(arguments)?;
                self.admit(&mut namespace, false)?;
                json!(memories.value(namespace.as_deref(), &key).await?)
            }
            "forget" => {
                let Identified { id } = parse(arguments)?;
                self.admit(&mut None, true)?;
                // What is out of reach, and the operator's baselines, do not exist for a tool.
                let item = memories.get(&id).await?;
                if !self.grant.allows(item.namespace()) || item.into_baseline().is_some() {
                    return Err(not_found(&id));
                }
                memories.forget(&id).await.map(|_| Value::Null)?
            }
            "add_triple" => {
                let mut fact: Fact = parse(arguments)?;
                self.admit(&mut fact.namespace, true)?;
                json!(memories.add_triple(fact).await?)
            }
            "triples" => {
                let mut pattern: Pattern = parse(arguments)?;
                self.admit(&mut pattern.namespace, false)?;
                present(pattern.as_of)?;
                json!(memories.triples(&pattern).await?)
            }
            _ => {
                let hint = "use remember, recall, list, get, forget, add_triple or triples";
                return Err(invalid(format!("memories have no operation `{operation}`"), hint));
            }
        };
        Ok(answer.to_string())
    }

    /// Fills in the namespace of a request, and fails unless the tool may use it.
    fn admit(&self, namespace: &mut Option<String>, writes: bool) -> Result<()> {
        let namespace = namespace.get_or_insert_with(|| self.grant.usual().into());
        input::scope(Some(namespace))?;
        let Some(denial) = self.grant.denial(namespace, writes) else { return Ok(()) };
        let error = Error::new(Code::Denied, format!("the namespace `{namespace}` may not be used: {}", denial.reason));
        self.denials.push(denial).and(Err(error))
    }
}

/// What was forgotten or rolled back must be out of a tool's reach.
fn present(as_of: Option<i64>) -> Result<()> {
    as_of.map_or(Ok(()), |_| Err(invalid("a tool cannot look at history", "leave out `as_of`")))
}
