//! A2A's tasks and parts. They are read field by field, since servers leave out whatever is empty.

use serde_json::{Value, json};
use toolcell_core::{Part, Resource};

/// What a client does about a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Look again later.
    Working,
    /// The text is the answer.
    Completed,
    /// The text is a question to whoever sent the message.
    Asking,
    /// A person has to approve something or sign in, on the agent's side.
    Waiting,
    /// It failed, or was rejected or cancelled.
    Failed,
}

/// Where a task stands.
#[derive(Clone, Debug)]
pub struct Standing {
    /// Empty if the agent answered without a task.
    pub task: String,
    /// What to do about it.
    pub state: State,
    /// The answer, the question or the cause. It is the agent's text.
    pub text: String,
}

impl Standing {
    pub(super) fn of_message(message: &Value) -> Self {
        Self { task: String::new(), state: State::Completed, text: text(message) }
    }

    pub(super) fn of_task(task: &Value) -> Option<Self> {
        let said = &task["status"]["message"];
        let needs_approval = items(&said["parts"]).any(|part| part["data"]["approvals"].is_array());
        let state = match task["status"]["state"].as_str()?.strip_prefix("TASK_STATE_")? {
            "SUBMITTED" | "WORKING" => State::Working,
            "COMPLETED" => State::Completed,
            "INPUT_REQUIRED" if !needs_approval && !is_parked(said) => State::Asking,
            "INPUT_REQUIRED" | "AUTH_REQUIRED" => State::Waiting,
            _ => State::Failed,
        };
        let text = match state {
            State::Completed => {
                let artifacts = items(&task["artifacts"]).map(text).collect::<Vec<_>>().join("\n\n");
                let last = items(&task["history"]).rfind(|message| message["role"] == "ROLE_AGENT");
                [artifacts, text(said)].into_iter().chain(last.map(text)).find(|text| !text.is_empty())
            }
            _ => items(&said["parts"]).find_map(|part| part["text"].as_str()).map(Into::into),
        };
        let id = task["id"].as_str().filter(|id| (1..=1024).contains(&id.len()))?;
        Some(Self { task: id.into(), state, text: text.unwrap_or_default() })
    }
}

/// Another toolcell gives the error of a run that waits for its operator.
fn is_parked(message: &Value) -> bool {
    items(&message["parts"]).any(|part| part["data"]["error"]["code"].is_string())
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// Of a message or an artifact. A streamed text arrives as many parts, so nothing goes between them.
fn text(holder: &Value) -> String {
    let part = |part: &Value| match (part["text"].as_str(), part.get("data"), part["url"].as_str()) {
        (Some(text), ..) => text.to_owned(),
        (_, Some(data), _) => format!("\n{data}\n"),
        (.., Some(url)) => format!("\n[a file at {url}]\n"),
        _ => format!("\n[a file, left out: {}]\n", part["filename"].as_str().unwrap_or("no name")),
    };
    items(&holder["parts"]).map(part).collect::<String>().trim().into()
}

pub(super) fn part(part: &Part) -> Value {
    match part {
        Part::Text { text } => json!({ "text": text }),
        Part::Image { data, mime_type } | Part::Audio { data, mime_type } => {
            json!({"raw": data, "mediaType": mime_type})
        }
        Part::Resource { resource: Resource { uri, mime_type, blob: Some(blob), .. } } => {
            json!({"raw": blob, "filename": uri, "mediaType": mime_type.as_deref().unwrap_or("application/octet-stream")})
        }
        Part::Resource { resource } => {
            json!({"text": resource.text.as_deref().unwrap_or_default(), "filename": resource.uri})
        }
    }
}
