//! `toolcell calls`

use serde_json::json;
use toolcell_core::Result;
use toolcell_gate::Resolution;
use toolcell_runtime::Host;
use toolcell_store::requests::{Request, State};

use crate::Exit;
use crate::context::Context;
use crate::output::{table, timestamp};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the calls in doubt (the default)
    List,
    /// Say what became of a call's request, once you have looked at its destination
    #[command(group = clap::ArgGroup::new("finding").required(true))]
    Resolve {
        call_id: String,
        /// It took effect: a retry goes on without sending it
        #[arg(long, group = "finding")]
        happened: bool,
        /// It had no effect: a retry sends it
        #[arg(long, group = "finding")]
        not_happened: bool,
        /// The status that the retry is given in place of the lost response
        #[arg(long, default_value_t = 200, value_parser = 200..600, conflicts_with = "not_happened")]
        status: i64,
        /// The body that it is given
        #[arg(long, default_value = "", conflicts_with = "not_happened")]
        body: String,
    },
}

pub async fn run(context: &Context, command: Option<Command>) -> Result<Exit> {
    let gate = context.gate().await?;
    let Some(Command::Resolve { call_id, happened, status, body, .. }) = command else {
        let calls = gate.store().in_doubt(gate.project().id()).await?;
        return context.output.success(json!({ "calls": calls }), || match calls.is_empty() {
            true => "No call is in doubt.".into(),
            false => {
                listing(&calls)
                    + "Look at the destination, then: toolcell calls resolve CALL --happened (or --not-happened)"
            }
        });
    };
    let resolution =
        if happened { Resolution::Happened { status: status as u16, body } } else { Resolution::NotHappened };
    let resolved = gate.resolve(&call_id, resolution).await?;
    if let Some(run) = resolved.iter().find_map(|request| request.run_id.as_deref()) {
        Host::with_events(gate, None).signal_answer(run).await;
    }
    let text =
        if happened { "Resolved. A retry under its key will not send it." } else { "Resolved. A retry will send it." };
    context.output.success(json!({ "calls": resolved }), || text.into())
}

fn listing(calls: &[Request]) -> String {
    let row = |Request { call_id, time, tool, method, url, state, .. }: &Request| {
        let why = if *state == State::Sent { "no response" } else { "a retry differs" };
        [call_id.clone(), timestamp(*time), tool.clone(), why.into(), format!("{method} {url}")]
    };
    table(["CALL", "TIME", "TOOL", "DOUBT", "REQUEST"], calls.iter().map(row))
}
