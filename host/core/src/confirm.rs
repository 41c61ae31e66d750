//! Asking a person before something happens.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::text::{harmless, one_line};
use crate::{Action, Digest};

/// What a yes would allow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    /// Starting the call at all.
    Call {
        /// Why it needs a yes.
        reason: String,
        /// The call's, as JSON.
        arguments: String,
    },
    /// Sending a write request. `body` is the text, or a summary of what is not text.
    Request {
        /// The HTTP method.
        method: String,
        /// Without any secret.
        url: String,
        /// Without any secret.
        headers: Vec<(String, String)>,
        /// Cut short if it is long.
        body: String,
    },
    /// Changing a database. `params` has a line for each value.
    Statement {
        /// The connection's name.
        connection: String,
        /// The statement.
        sql: String,
        /// The values of its parameters.
        params: String,
    },
    /// Committing staged files. `diff` is a unified diff without colour.
    Files {
        /// One for each file or folder.
        changes: Vec<Action>,
        /// Of all the changes.
        diff: String,
    },
}

/// What a person is asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// The tool as the operator named it.
    pub tool: String,
    /// The call that waits for the answer.
    pub call_id: String,
    /// Covers the component and the exact effect: a yes holds for this digest alone.
    pub digest: Digest,
    /// What a yes would allow.
    pub subject: Subject,
    /// The kinds of effect that [`Answer::Always`] would cover, such as "delete files".
    /// Empty where a person must be asked each time.
    pub kinds: Vec<String>,
}

impl Question {
    /// How long a person who is asked directly has to answer.
    pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10 * 60);

    /// One line, safe to show.
    pub fn headline(&self) -> String {
        let tool = &self.tool;
        match &self.subject {
            Subject::Call { reason, .. } => format!("{tool} is about to run, and {reason}"),
            Subject::Request { method, url, .. } => format!("{tool} wants to send {method} {}", one_line(url)),
            Subject::Statement { connection, .. } => format!("{tool} wants to change the database {connection}"),
            Subject::Files { changes, .. } => match changes.as_slice() {
                [only] => format!("{tool} wants to {only}"),
                all => format!("{tool} wants to make {} changes to files", all.len()),
            },
        }
    }

    /// The exact effect, safe to show.
    pub fn details(&self) -> String {
        match &self.subject {
            Subject::Call { arguments, .. } => harmless(arguments).into(),
            Subject::Request { headers, body, .. } => {
                let lines = headers.iter().map(|(name, value)| format!("{name}: {}\n", one_line(value)));
                format!("{}\n{}", lines.collect::<String>(), harmless(body)).trim_matches('\n').into()
            }
            Subject::Statement { sql, params, .. } => harmless(format!("{sql}\n\n{params}").trim_end()).into(),
            Subject::Files { diff, .. } => harmless(diff.trim_end_matches('\n')).into(),
        }
    }

    /// Whether "always" is a possible answer.
    pub fn offers_always(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// What answering "always" means, safe to show.
    pub fn always(&self) -> String {
        format!("always let this build of {} {}", self.tool, one_line(&self.kinds.join(" and ")))
    }
}

/// What a person said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Yes, to this effect alone.
    Once,
    /// Yes, also in future for this build of the tool and these kinds of effect.
    Always,
    /// The call ends as `unconfirmed`.
    No,
    /// Nobody could be asked.
    Nobody,
}

/// A way to reach a person. The future is dropped when the question expires or the call is cancelled.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Waits for the answer.
    async fn ask(&self, question: &Question) -> Answer;
}
