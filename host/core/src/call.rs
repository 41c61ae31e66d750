//! A call, its outcome, and the trait through which every front end makes one.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::text::one_line;
use crate::{Approver, Denial, Effect, Error, Identity, Output, Result};

/// A tool as callers and models see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolInfo {
    /// `<section>_<function>`, within `[A-Za-z0-9_]{1,64}`.
    pub name: String,
    /// What models are told about it. The text is its author's.
    pub description: String,
    /// A JSON Schema whose root is `type: object`.
    pub input_schema: Value,
    /// The JSON Schema that its structured result fits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The most that it may do.
    pub effect: Effect,
    /// Whether it was granted any HTTP destination.
    pub network: bool,
    /// False for a remote server's tool, whose effects toolcell cannot see.
    #[serde(default = "yes")]
    pub sandboxed: bool,
}

fn yes() -> bool {
    true
}

/// Completes when a call should stop.
pub type Cancel = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// Fails once a process has lost some work to another, as a replica that stalls does.
pub type Tenure = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// One request to run a tool.
pub struct Call {
    /// The tool's name, as [`ToolInfo`] has it.
    pub tool: String,
    /// A JSON object.
    pub arguments: Value,
    /// Makes the call happen at most once. Keys belong to a project and a caller.
    pub key: Option<String>,
    /// Who owns the call's key, questions and record.
    pub caller: String,
    /// Set by a server for a caller that it has verified.
    pub identity: Option<Arc<Identity>>,
    /// The agent run that the call is part of.
    pub run_id: Option<String>,
    /// Whether this process still drives that run. The call starts no effect after that.
    pub tenure: Option<Tenure>,
    /// Answers every question with yes.
    pub yes: bool,
    /// Lists the effects and has none.
    pub dry_run: bool,
    /// What the calling agent adds to the policy. A toolbox that asks nobody must refuse a call that needs a yes.
    pub restraint: Option<Box<Restraint>>,
    /// Who is asked. With none, a question makes the call `unconfirmed`.
    pub approver: Option<Arc<dyn Approver>>,
    /// Hears the tool's logs and progress.
    pub observer: Option<Arc<dyn Observer>>,
    /// Stops the cell and waits for the outcome. Dropping the call's future stops it too.
    pub cancel: Option<Cancel>,
}

/// How an agent's own policy or hooks hold a call back. None of these can allow anything.
#[derive(Clone, Debug)]
pub enum Restraint {
    /// The call fails with this error.
    Refuse(Error),
    /// A person is asked before it starts, as for `policy.confirm`.
    Confirm {
        /// The agent whose policy says so.
        agent: String,
        /// The glob that matched.
        glob: String,
    },
    /// `policy.approve` does not answer for it.
    Unapproved,
}

impl Call {
    /// The caller of everything that the machine's own user does.
    pub const LOCAL: &str = "local";

    /// A call by the machine's own user, with no key and nobody to ask.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self {
            tool: tool.into(),
            arguments: with_whole_numbers(arguments),
            key: None,
            caller: Self::LOCAL.into(),
            identity: None,
            run_id: None,
            tenure: None,
            yes: false,
            dry_run: false,
            restraint: None,
            approver: None,
            observer: None,
            cancel: None,
        }
    }
}

/// Spells `10.0` as `10`. Models write it, and JSON Schema takes it for an integer, but typed guests do not.
fn with_whole_numbers(mut value: Value) -> Value {
    /// Up to here, a float holds every integer.
    const EXACT: f64 = (1u64 << 53) as f64;
    fn respell(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(respell),
            Value::Object(fields) => fields.values_mut().for_each(respell),
            Value::Number(number) if number.is_f64() => {
                let float = number.as_f64().unwrap_or(f64::NAN);
                // By its bits, so that `-0.0` keeps its sign.
                if float.abs() <= EXACT && (float as i64 as f64).to_bits() == float.to_bits() {
                    *value = (float as i64).into();
                }
            }
            _ => {}
        }
    }
    respell(&mut value);
    value
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// For the tool's author.
    Debug,
    /// Ordinary news.
    Info,
    /// Something may be wrong.
    Warn,
    /// Something failed.
    Error,
}

/// What a running call has to say. The text is the guest's: make it harmless before showing it.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// A line of its log.
    Log {
        /// How much it matters.
        level: Level,
        /// The line.
        message: String,
    },
    /// How far it has come.
    Progress {
        /// In the tool's own unit.
        done: f64,
        /// In the same unit, if it is known.
        total: Option<f64>,
        /// What it is doing.
        message: Option<String>,
    },
}

/// Hears a running call. It is called from inside the cell, so it must not block.
pub trait Observer: Send + Sync {
    /// Takes one notice from `tool`.
    fn notice(&self, tool: &str, notice: Notice);
}

/// Something a call did to the world, or would do in a dry run. Paths are as the cell names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// A new file.
    Create {
        /// The file.
        path: String,
        /// Its size.
        bytes: u64,
    },
    /// A changed file.
    Modify {
        /// The file.
        path: String,
        /// Its new size.
        bytes: u64,
    },
    /// A removed file.
    Delete {
        /// The file.
        path: String,
    },
    /// A new folder.
    CreateDir {
        /// The folder.
        path: String,
    },
    /// A removed folder.
    DeleteDir {
        /// The folder.
        path: String,
    },
    /// `digest` is of a salt and the new version, so it tells nothing once that is purged.
    Memory {
        /// What was done to it.
        change: String,
        /// Where it is kept.
        namespace: String,
        /// The memory's id.
        id: String,
        /// Stands for its contents, which the record does not hold.
        digest: crate::Digest,
    },
    /// Stands for more changes to memories than are worth listing. `digest` is of their digests.
    Memories {
        /// How many changed.
        count: u64,
        /// Stands for the changes.
        digest: crate::Digest,
    },
    /// `status` is missing when no response came, or in a dry run.
    Request {
        /// The HTTP method.
        method: String,
        /// Without any secret.
        url: String,
        /// Of the response.
        status: Option<u16>,
    },
    /// A write to a database. `applied` is false when nobody knows, or in a dry run.
    Statement {
        /// The connection's name.
        connection: String,
        /// The statement.
        sql: String,
        /// Whether it was committed.
        applied: bool,
    },
}

impl Action {
    /// The method under which a statement is journaled, with `CONNECTION: SQL` as its URL. No HTTP method has a space.
    pub const STATEMENT: &str = "SQL on";

    /// What a row of the journal stands for.
    pub fn sent(method: &str, url: &str, status: Option<u16>) -> Self {
        match url.split_once(": ").filter(|_| method == Self::STATEMENT) {
            Some((connection, sql)) => {
                Self::Statement { connection: connection.into(), sql: sql.into(), applied: status.is_some() }
            }
            None => Self::Request { method: method.into(), url: url.into(), status },
        }
    }

    /// Whether it took place outside toolcell, where nothing can take it back.
    pub fn is_sent(&self) -> bool {
        matches!(self, Self::Request { .. } | Self::Statement { .. })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { path, .. } => write!(f, "create {}", one_line(path)),
            Self::Modify { path, .. } => write!(f, "modify {}", one_line(path)),
            Self::Delete { path } => write!(f, "delete {}", one_line(path)),
            Self::CreateDir { path } => write!(f, "create folder {}", one_line(path)),
            Self::DeleteDir { path } => write!(f, "delete folder {}", one_line(path)),
            Self::Memory { change, namespace, id, .. } => write!(f, "{change} memory {id} in {namespace}"),
            Self::Memories { count, .. } => write!(f, "change {count} memories"),
            Self::Request { method, url, .. } => write!(f, "{method} {}", one_line(url)),
            Self::Statement { connection, sql, .. } => write!(f, "{} {connection}: {}", Self::STATEMENT, one_line(sql)),
        }
    }
}

/// How a call ended. It serialises as `toolcell call --json` prints it.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its id on the record, and for undo.
    pub call_id: String,
    /// What the tool gave, or why the call failed.
    pub result: Result<Output>,
    /// The result was stored under the call's key, and nothing ran.
    pub replayed: bool,
    /// The result came from the tool's cache, and nothing ran.
    pub cached: bool,
    /// The access that the tool tried and did not have.
    pub denied: Vec<Denial>,
    /// What it did, or would do in a dry run.
    pub effects: Vec<Action>,
    /// Set on `unconfirmed` when there was nobody to ask: the id for `toolcell approvals approve`.
    /// Once that is answered, the same call under the same key goes on or is refused.
    pub approval_id: Option<String>,
}

impl Outcome {
    /// An outcome with no effects and no denials.
    pub fn new(call_id: String, result: Result<Output>) -> Self {
        Self { call_id, result, replayed: false, cached: false, denied: vec![], effects: vec![], approval_id: None }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("ok", &self.result.is_ok())?;
        map.serialize_entry("call_id", &self.call_id)?;
        match &self.result {
            Ok(output) => {
                map.serialize_entry("content", &output.content)?;
                output.structured.iter().try_for_each(|value| map.serialize_entry("structured", value))?;
            }
            Err(error) => map.serialize_entry("error", error)?,
        }
        map.serialize_entry("replayed", &self.replayed)?;
        map.serialize_entry("cached", &self.cached)?;
        map.serialize_entry("denied", &self.denied)?;
        map.serialize_entry("effects", &self.effects)?;
        self.approval_id.iter().try_for_each(|id| map.serialize_entry("approval_id", id))?;
        map.end()
    }
}

/// A set of tools behind a gate.
#[async_trait]
pub trait Toolbox: Send + Sync {
    /// The tools that policy allows, in a stable order.
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>>;

    /// Makes a call. A failure is in the outcome.
    async fn call(&self, call: Call) -> Outcome;

    /// Puts a call on the record that its caller refused to make. A toolbox that wraps another passes this on.
    async fn refuse(&self, _call: Call, error: Error) -> Outcome {
        Outcome::new(String::new(), Err(error))
    }
}
