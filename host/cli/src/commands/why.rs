//! `toolcell why`

use toolcell_core::Result;
use toolcell_core::text::one_line;
use toolcell_gate::{Decision, Finding};

use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, GREEN, RED, YELLOW};

pub async fn run(context: &Context, tool: &str, effect: &[String]) -> Result<Exit> {
    let effect = Some(effect.join(" ")).filter(|effect| !effect.is_empty());
    let explanation = context.gate().await?.why(tool, effect.as_deref()).await?;
    context.output.success(&explanation, || {
        let line = |Finding { decision, rule, file, allow }: &Finding| {
            let allow = allow
                .as_ref()
                .map_or_else(String::new, |line| format!("           to allow it, add {}\n", one_line(line)));
            format!("  {}  {} {DIM}({}){DIM:#}\n{allow}", word(*decision), one_line(rule), one_line(file))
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
