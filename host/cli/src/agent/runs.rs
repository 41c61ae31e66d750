//! `toolcell runs`

use serde_json::{Value, json};
use toolcell_agent::{Owner, Report, Run};
use toolcell_core::text::clip;
use toolcell_core::{Part, Result};
use toolcell_runtime::Host;
use toolcell_store::Store;

use super::{setup, trace};
use crate::Exit;
use crate::context::Context;
use crate::output::{table, timestamp};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the newest runs (the default)
    List {
        /// How many
        #[arg(short = 'n', long, default_value_t = USUAL_LIMIT)]
        limit: u32,
    },
    /// Show every step of a run, with secrets redacted
    Show {
        id: String,
        /// Also print the body of each request, as --json always does
        #[arg(long)]
        requests: bool,
    },
    /// Stop a run that a worker drives, or that is queued or parked. It can be resumed
    Cancel { id: String },
    /// Delete a run's prompts, replies and results. Its calls stay on the audit record
    Delete { id: String },
}

const USUAL_LIMIT: u32 = 20;

pub async fn run(context: &Context, args: setup::Lookup<Command>) -> Result<Exit> {
    let mut project = setup::project(context, args.standalone).await?;
    let (store, owner) = (context.attach(&mut project).await?, setup::owner(project.id()));
    match args.command.unwrap_or(Command::List { limit: USUAL_LIMIT }) {
        Command::List { limit } => list(context, &store, &owner, limit).await,
        Command::Show { id, requests } => {
            trace::show(context, &store, &project, &Run::open(&store, &owner, &id).await?, requests).await
        }
        Command::Cancel { id } => {
            let gate = context.gate_for(setup::project(context, args.standalone).await?).await?;
            Host::with_events(gate, None).cancel(&id, &owner.caller).await?;
            let status = Run::open(&store, &owner, &id).await?.report()?.status;
            context.output.success(json!({ "run_id": id, "status": status }), || format!("Run {id} is {status}."))
        }
        Command::Delete { id } => {
            Run::delete(&store, &owner, &id).await?;
            context.output.success(json!({ "run_id": id }), || format!("Deleted run {id}."))
        }
    }
}

async fn list(context: &Context, store: &Store, owner: &Owner, limit: u32) -> Result<Exit> {
    let (mut fields, mut rows): (Vec<Value>, _) = (Vec::new(), Vec::new());
    for name in store.runs(owner, limit).await? {
        let run = Run::skim(store, owner, name).await?;
        let Report {
            run_id,
            status,
            session,
            model,
            model_calls,
            tool_calls,
            usage,
            cost_usd,
            unanswered_requests,
            ..
        } = run.report()?;
        let (started, prompt) = (timestamp(run.records()[0].at.cast_signed()), prompt_of(&run));
        fields.push(json!({
            "run_id": run_id, "status": status, "started": started, "session": session, "model": model,
            "model_calls": model_calls, "tool_calls": tool_calls, "usage": usage, "cost_usd": cost_usd,
            "prompt": clip(&prompt, 1000),
        }));
        let more = if unanswered_requests > 0 { "+" } else { "" };
        let cost = cost_usd.map_or("?".into(), |cost| format!("${cost:.4}{more}"));
        let gist = prompt.split_whitespace().flat_map(|word| word.chars().chain([' '])).take(60).collect();
        rows.push([run_id, status.to_string(), started, model_calls.to_string(), tool_calls.to_string(), cost, gist]);
    }
    context.output.success(json!({ "runs": fields }), || match rows.is_empty() {
        true => "This project has no runs yet. `toolcell ask` starts one.".into(),
        false => table(["RUN", "STATUS", "STARTED", "REPLIES", "CALLS", "COST", "PROMPT"], rows),
    })
}

/// The words of a run's prompt, without its attachments.
pub fn prompt_of(run: &Run) -> String {
    let texts = run.start().prompt.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}
