//! A planner that is a sandboxed tool.

use async_trait::async_trait;
use serde_json::{Value, json};
use toolcell_core::Result;
use toolcell_models::Message;

use super::{Decision, Planner, Situation, plan};
use crate::component;
use crate::text::words;

pub(super) struct ToolPlanner(pub String);

#[async_trait]
impl Planner for ToolPlanner {
    fn name(&self) -> &str {
        &self.0
    }

    async fn decide(&self, situation: &Situation<'_>) -> Result<Decision> {
        let Situation { site, messages, tools, steps } = situation;
        let text = if let Some(Message::User { content }) = messages.first() { words(content) } else { String::new() };
        let fields = json!({ "text": text, "messages": messages, "tools": tools, "step": steps });
        let answer = component::call(site, &self.0, "plan".into(), fields).await;
        let answer = answer.map_err(|error| error.at(format_args!("the planner `{}`", self.0)))?;
        Ok(match serde_json::from_str::<Value>(&answer) {
            Ok(said) => match (&said["answer"], &said["steps"]) {
                (Value::String(answer), _) => Decision::Answer(answer.clone()),
                (_, Value::Null) if !said.is_array() => Decision::Model,
                _ => plan::decision(said),
            },
            Err(_) => Decision::FallBack("its answer is not JSON".into()),
        })
    }
}
