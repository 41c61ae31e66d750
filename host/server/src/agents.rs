//! The agents, by the names that the protocols give them.

pub use toolcell_core::config::server::MAIN_AGENT as MAIN;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error};

use crate::http::{ApiResult, App};

/// The name, if it is one of `[agents]`.
pub fn find(app: &App, name: &str) -> Option<String> {
    app.gate().project().config.agents.contains_key(name).then(|| name.into())
}

/// Whether the name stands for `[agent]`. `/v1/agents` lists that as `agent`, and `/v1/models` as `toolcell`.
pub fn is_main(app: &App, name: &str) -> bool {
    [MAIN, "agent", "default"].contains(&name) && find(app, name).is_none()
}

/// `None` is `[agent]`.
pub fn require(app: &App, name: &str) -> ApiResult<Option<String>> {
    let error = || Error::new(Code::NotFound, format!("there is no agent `{}`", clip(name, 100)));
    match find(app, name) {
        None if !is_main(app, name) => {
            Err(error().hint(format!("`{MAIN}` is [agent], and `GET /v1/models` lists the others")).into())
        }
        found => Ok(found),
    }
}

/// The operator's description, if it may be `shown`.
pub fn description(app: &App, agent: Option<&str>, shown: bool) -> String {
    let gate = app.gate();
    let own =
        gate.project().config.all_agents().find(|(name, _)| *name == agent).and_then(|(_, it)| it.description.clone());
    own.filter(|_| shown).unwrap_or_else(|| "An agent of toolcell.".into())
}
