//! `toolcell call`

use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_core::text::one_line;
use toolcell_core::{Action, Call, Code, Error, Outcome, Part, Resource, Result, Toolbox};
use toolcell_runtime::Host;

use super::read_input;
use crate::Exit;
use crate::context::{Context, on_interrupt};
use crate::output::{Commentary, DIM, YELLOW, note, print_data, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, as `toolcell tools` lists it
    tool: String,
    /// The arguments: a JSON object, @FILE, or - for stdin
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// Happen at most once under this key: a repeat gets the stored result
    #[arg(long)]
    key: Option<String>,
    /// List the effects, and have none
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let gate = context.gate().await?;
    let call = Call {
        key: args.key,
        yes: context.globals.yes,
        dry_run: args.dry_run,
        approver: context.approver(),
        observer: Some(Arc::new(Commentary)),
        ..Call::new(args.tool, arguments(args.arguments.as_deref())?)
    };
    let call = Call { cancel: Some(Box::pin(on_interrupt().cancelled_owned())), ..call };
    let host = Host::with_events(gate.clone(), None);
    // The operator may try a hook out, which no model may.
    let outcome = if host.hides(&call.tool) { gate.call(call).await } else { host.call(call).await };
    let exit = outcome.result.as_ref().map_or_else(Exit::from, |_| Exit::Success);
    let shown = if context.output.json { print_json(&outcome) } else { show(context, &outcome, args.dry_run) };
    gate.hang_up().await;
    gate.collect_if_due().await;
    shown.map(|()| exit).map_err(|error| {
        let end = outcome.result.map_or_else(|failure| format!("failed ({})", failure.code), |_| "succeeded".into());
        error.at(format_args!("call {} {end}, but its answer is not shown", outcome.call_id))
    })
}

fn arguments(given: Option<&str>) -> Result<Value> {
    let (text, hint) = match given {
        None => return Ok(json!({})),
        Some(name) if name == "-" || name.starts_with('@') => (
            read_input(name.strip_prefix('@').unwrap_or(name))?,
            "give one JSON object, with no comments, trailing commas or ``` lines",
        ),
        Some(text) => (text.into(), r#"pass an object in single quotes, as in '{"path": "README.md"}'"#),
    };
    serde_json::from_str(&text).map_err(|cause| {
        let cause = toolcell_core::file::json_fault(&cause, &text);
        Error::new(Code::InvalidArguments, format!("the arguments are not JSON: {cause}")).hint(hint)
    })
}

fn show(context: &Context, outcome: &Outcome, dry_run: bool) -> Result<()> {
    for part in outcome.result.iter().flat_map(|output| &output.content) {
        match part {
            Part::Text { text } | Part::Resource { resource: Resource { text: Some(text), .. } } => {
                print_data(text)?;
                print_data(if text.is_empty() || text.ends_with('\n') { "" } else { "\n" })?;
            }
            Part::Image { mime_type, .. } | Part::Audio { mime_type, .. } => binary(mime_type),
            Part::Resource { resource } => binary(&resource.uri),
        }
    }
    let section = |denied| format!("{YELLOW}denied{YELLOW:#} {denied}");
    outcome.denied.iter().map(section).for_each(note);
    outcome
        .effects
        .iter()
        .for_each(|effect| note(format_args!("{DIM}{}{effect}{DIM:#}", if dry_run { "would " } else { "" })));
    if outcome.replayed {
        note(format_args!("{DIM}this is the result stored under the key; nothing ran{DIM:#}"));
    } else if !dry_run && outcome.effects.iter().any(|effect| !Action::is_sent(effect)) {
        note(format_args!("{DIM}to take that back: toolcell undo {}{DIM:#}", outcome.call_id));
    }
    if let Err(error) = &outcome.result {
        context.output.failure(error);
    }
    Ok(())
}

fn binary(what: &str) {
    note(format_args!("{DIM}({} is binary; --json gives it in base64){DIM:#}", one_line(what)));
}
