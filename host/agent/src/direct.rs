//! A call that is part of no run, under an agent's hooks and guardrails.

use toolcell_core::config::agent::{Moment, Stage};
use toolcell_core::{Call, Outcome, Result};

use crate::lineage::Lineage;
use crate::site::Drive;
use crate::text::texts_of_parts;
use crate::tree::Totals;
use crate::{Agent, Controls, Site};

impl Agent {
    /// Makes a caller's own call with this agent's tool hooks and guardrails on results, so that asking
    /// for a tool directly is no way round them. The agent's `tools` and `policy` do not apply.
    pub async fn call(&self, mut call: Call) -> Outcome {
        let controls =
            Controls { yes: call.yes, dry_run: call.dry_run, approver: call.approver.clone(), ..Controls::default() };
        let mut drive = Drive::new(self, controls, None, Totals::default());
        // Only hooks and guardrails that are tools need the list, for which every section must load.
        let tools = if self.hidden.is_empty() { Ok(Vec::new()) } else { self.toolbox.tools().await };
        let ready = tools.and_then(|tools| Ok((tools, Lineage::root(self)?)));
        let lineage = match ready {
            Ok((tools, lineage)) => {
                drive.tools = tools;
                lineage
            }
            Err(error) => return self.toolbox.refuse(call, error).await,
        };
        let site = Site::root(&drive, &lineage);
        if let Err(error) = site.before_tool(&call.tool, &mut call.arguments).await {
            return self.toolbox.refuse(call, error).await;
        }
        let (tool, arguments) = (call.tool.clone(), call.arguments.clone());
        let mut outcome = self.toolbox.call(call).await;
        if let Err(error) = site.pass_outcome(tool, &arguments, &mut outcome).await {
            outcome.result = Err(error);
        }
        outcome
    }
}

impl Site<'_> {
    async fn pass_outcome(&self, tool: String, arguments: &serde_json::Value, outcome: &mut Outcome) -> Result<()> {
        match &mut outcome.result {
            Ok(output) => {
                let before = output.content.clone();
                self.guard(Stage::ToolResult, texts_of_parts(&mut output.content)).await?;
                // A tool need not keep its word that the data is in the text too.
                let said = crate::text::words(&before);
                let is_said = |data: &serde_json::Value| {
                    serde_json::from_str::<serde_json::Value>(&said).is_ok_and(|it| it == *data)
                };
                let unchecked = output.content != before || !output.structured.as_ref().is_some_and(is_said);
                if unchecked && let Some(data) = output.structured.take() {
                    let mut text = data.to_string();
                    self.guard(Stage::ToolResult, vec![&mut text]).await?;
                    output.structured = serde_json::from_str(&text).ok();
                }
            }
            Err(error) => {
                self.guard(Stage::ToolResult, error.hint.iter_mut().chain([&mut error.message]).collect()).await?
            }
        }
        let end = self.shown(tool, outcome.clone());
        self.notify(Moment::AfterTool, |hook| hook.after_tool(self, arguments, &end)).await?;
        match &outcome.result {
            Err(error) => self.notify(Moment::Error, |hook| hook.on_error(self, Some(&end.tool), error)).await,
            Ok(_) => Ok(()),
        }
    }
}
