//! `toolcell why`

use toolcell_core::text::one_line;
use toolcell_core::{Call, Identity, Result};
use toolcell_gate::{Decision, Finding};

use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, GREEN, RED, YELLOW};

#[derive(clap::Args)]
pub struct Args {
    tool: String,
    /// `read PATH`, `write PATH`, `delete PATH`, `METHOD URL`, `sql_read NAME` or `sql_write NAME`
    effect: Vec<String>,
    /// Ask for this caller of a server, instead of for yourself
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Ask for a caller in this group; may be repeated
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
}

/// A server's caller, who has a token, if a user or a group is given.
pub fn identity(user: Option<&str>, groups: &[String]) -> Option<Identity> {
    let identity =
        Identity { user: user.unwrap_or_default().into(), groups: groups.into(), token: Some("token".into()) };
    (user.is_some() || !groups.is_empty()).then_some(identity)
}

pub async fn run(context: &Context, Args { tool, effect, user, groups }: Args) -> Result<Exit> {
    let effect = Some(effect.join(" ")).filter(|effect| !effect.is_empty());
    let identity = identity(user.as_deref(), &groups);
    let caller = identity.as_ref().map_or(Call::LOCAL, |identity| &identity.user);
    let explanation = context.gate().await?.why_for(identity.as_ref(), caller, &tool, effect.as_deref()).await?;
    context.output.success(&explanation, || {
        let line = |Finding { decision, rule, file, allow }: &Finding| {
            let allow = allow
                .as_ref()
                .map_or_else(String::new, |line| format!("           to allow it, add {}\n", one_line(line)));
            let file = if rule.contains(file) { String::new() } else { format!(" {DIM}({}){DIM:#}", one_line(file)) };
            format!("  {}  {}{file}\n{allow}", word(*decision), one_line(rule))
        };
        let subject = format!("{tool} {}", effect.unwrap_or_default());
        let findings: String = explanation.findings.iter().map(line).collect();
        format!("{BOLD}{}{BOLD:#}: {}\n{findings}", one_line(subject.trim()), word(explanation.decision))
    })
}

fn word(decision: Decision) -> String {
    let (style, word) = match decision {
        Decision::Allow => (GREEN, "allowed"),
        Decision::Ask => (YELLOW, "asked"),
        Decision::Deny => (RED, "denied"),
    };
    format!("{style}{word:7}{style:#}")
}
