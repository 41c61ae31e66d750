//! `toolcell sessions`

use serde_json::json;
use toolcell_agent::{Owner, Run};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Project;
use toolcell_store::Store;
use toolcell_store::sessions::Session;

use super::console::count;
use super::runs::prompt_of;
use super::setup;
use super::trace::quote;
use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, table, timestamp};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sessions, the most recent first (the default)
    List,
    /// Show a session's questions and answers
    Show { name: String },
    /// Delete a session and its runs
    Delete { name: String },
}

pub async fn run(context: &Context, args: setup::Lookup<Command>) -> Result<Exit> {
    let mut project = setup::project(context, args.standalone).await?;
    let (store, owner) = (context.attach(&mut project).await?, setup::owner(project.id()));
    let runs_of = async |name: &str| match store.session_runs(&owner, name).await? {
        runs if runs.is_empty() => {
            Err(Error::new(Code::NotFound, format!("this project has no session `{}`", clip(name, 200)))
                .hint("`toolcell sessions` lists its sessions"))
        }
        runs => Ok(runs),
    };
    match args.command.unwrap_or(Command::List) {
        Command::List => list(context, &store.sessions(&owner).await?),
        Command::Show { name } => {
            runs_of(&name).await?;
            show(context, &project, &store, &owner, &name).await
        }
        Command::Delete { name } => {
            let runs = runs_of(&name).await?;
            for (run, _) in &runs {
                match run.is_elsewhere() {
                    true => store.delete_run(run.number).await?,
                    false => Run::delete(&store, &owner, &run.id).await?,
                }
            }
            let text = || format!("Deleted session {name} and {}.", count(runs.len() as u64, "run"));
            context.output.success(json!({"session": name, "runs": runs.len()}), text)
        }
    }
}

fn list(context: &Context, sessions: &[Session]) -> Result<Exit> {
    let fields = |Session { name, turns, updated, .. }: &Session| json!({"name": name, "turns": turns, "updated": timestamp(*updated)});
    let row = |Session { name, turns, updated, .. }: &Session| [name.clone(), turns.to_string(), timestamp(*updated)];
    context.output.success(json!({"sessions": sessions.iter().map(fields).collect::<Vec<_>>()}), || match sessions {
        [] => "This project has no sessions yet. `toolcell chat` and `ask --session NAME` start one.".into(),
        _ => table(["SESSION", "TURNS", "UPDATED"], sessions.iter().map(row)),
    })
}

async fn show(context: &Context, project: &Project, store: &Store, owner: &Owner, name: &str) -> Result<Exit> {
    let (redactor, mut turns, mut text) = (setup::redactor(project)?, Vec::new(), String::new());
    for turn in store.turns(owner, name, u32::MAX).await?.into_iter().rev() {
        let run = Run::load(store, owner, turn).await?;
        let (report, prompt) = (run.report()?, redactor.text(&prompt_of(&run)).into_owned());
        let output = report.output.as_deref().map(|output| redactor.text(output));
        text +=
            &format!("{BOLD}you{BOLD:#} {DIM}(run {}, {}){DIM:#}\n{}", report.run_id, report.status, quote(&prompt));
        text.extend(output.iter().map(|output| format!("{BOLD}model{BOLD:#}\n{}", quote(output))));
        turns.push(json!({"run_id": report.run_id, "status": report.status, "prompt": prompt, "output": output}));
    }
    context.output.success(json!({"session": name, "turns": turns}), || text)
}
