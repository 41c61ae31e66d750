//! `toolcell approvals`

use futures::future::OptionFuture;
use serde_json::{Value, json};
use toolcell_core::text::one_line;
use toolcell_core::{Answer, Call, Code, Error, Result};
use toolcell_gate::Gate;
use toolcell_runtime::Host;
use toolcell_store::approvals::{Approval, Needs};

use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, timestamp};
use crate::terminal::details;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the waiting questions with their exact effects, and every "always" (the default)
    List,
    /// Say yes. The effect happens when the same call is made again, or its run is resumed
    Approve {
        id: String,
        /// Also say yes in future to this build of the tool and this kind of effect
        #[arg(long)]
        always: bool,
    },
    /// Say no
    Deny { id: String },
    /// Take back every "always" for a tool
    Revoke { tool: String },
}

pub async fn run(context: &Context, command: Option<Command>) -> Result<Exit> {
    let gate = context.gate().await?;
    let (id, answer) = match command.unwrap_or(Command::List) {
        Command::List => return list(context, &gate).await,
        Command::Revoke { tool } => return revoke(context, &gate, &tool).await,
        Command::Approve { id, always } => (id, if always { Answer::Always } else { Answer::Once }),
        Command::Deny { id } => (id, Answer::No),
    };
    let approval = gate.answer(&id, answer).await?;
    let host = Host::with_events(gate, None);
    let goes_on = OptionFuture::from(approval.run_id.as_deref().map(|run| host.signal_answer(run))).await == Some(true);
    let lead = if goes_on { "A worker goes on once the run has no other question. To follow it" } else { "To go on" };
    context.output.success(fields(&approval), || {
        let (word, headline) = (if answer == Answer::No { "Denied" } else { "Approved" }, approval.question.headline());
        let next = match &approval.run_id {
            Some(run) => format!("\n{lead}: {}", one_line(&crate::agent::resume_command(context, run))),
            None if answer == Answer::No => String::new(),
            None => "\nMake the same call again, and it goes through.".into(),
        };
        format!("{word}: {headline}{next}")
    })
}

async fn list(context: &Context, gate: &Gate) -> Result<Exit> {
    let (store, project) = (gate.store(), gate.project().id());
    let (waiting, always) = (store.waiting(project).await?, store.standing(project).await?);
    context.output.success(
        json!({"approvals": waiting.iter().map(fields).collect::<Vec<_>>(), "always": always}),
        || {
            let question = |Approval { id, question, time, caller, needs, .. }: &Approval| {
                let by =
                    if caller == Call::LOCAL { String::new() } else { format!(", called by {}", one_line(caller)) };
                let needs = if *needs == Needs::SecondPerson { ", needs a second person" } else { "" };
                format!(
                    "{BOLD}{id}{BOLD:#}  {} {DIM}({}{by}{needs}){DIM:#}\n{}\n",
                    question.headline(),
                    timestamp(*time),
                    details(question)
                )
            };
            let mut text: String = waiting.iter().map(question).collect();
            text += if waiting.is_empty() {
                "No question is waiting.\n"
            } else {
                "Answer with `toolcell approvals approve ID` or `deny ID`.\n"
            };
            text.extend(always.iter().map(|yes| {
                format!("Always: {} (build {}) may {}\n", yes.tool, yes.component.short(), one_line(&yes.kind))
            }));
            text
        },
    )
}

async fn revoke(context: &Context, gate: &Gate, tool: &str) -> Result<Exit> {
    match gate.store().revoke(gate.project().id(), tool).await? {
        0 => Err(Error::new(Code::NotFound, format!("`{tool}` has no \"always\""))
            .hint("`toolcell approvals list` shows them")),
        count => context
            .output
            .success(json!({ "revoked": count }), || format!("{} will be asked about again.", one_line(tool))),
    }
}

fn fields(Approval { id, question, caller, run_id, time, needs, .. }: &Approval) -> Value {
    json!({
        "id": id, "tool": question.tool, "call_id": question.call_id, "run_id": run_id, "caller": caller,
        "time": timestamp(*time), "summary": question.headline(), "effect": question.subject, "needs": needs,
    })
}
