//! A tree of agents, described.

use std::sync::Arc;

use serde::Serialize;
use toolcell_core::config::agent::Kind;
use toolcell_core::{Result, ToolInfo};

use crate::Agent;
use crate::lineage::Lineage;

/// An agent and its children, without their instructions.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    /// Its name; `agent` for the one under `[agent]`.
    pub name: String,
    /// What it does with its children.
    pub kind: Kind,
    /// As the config gives it.
    pub description: Option<String>,
    /// The model that it asks itself, if it has one.
    pub model: Option<String>,
    /// Its planner, if it is a model with tools.
    pub planner: Option<String>,
    /// What its model may call, less its children.
    pub tools: Vec<String>,
    /// Its own hooks. They hold in its children too.
    pub hooks: Vec<String>,
    /// Its own guardrails, likewise.
    pub guardrails: Vec<String>,
    /// In the order of `agents`.
    pub children: Vec<Outline>,
}

impl Agent {
    /// Describes the tree as this caller would get it. No model is contacted, and no key is needed.
    pub async fn outline(&self) -> Result<Outline> {
        let tools = self.toolbox.tools().await?;
        outline(&Lineage::root(self)?, &tools)
    }
}

fn outline(lineage: &Lineage<'_>, tools: &[Arc<ToolInfo>]) -> Result<Outline> {
    let (config, is_model) = (&lineage.config, lineage.config.kind == Kind::Model);
    let model = || lineage.client(None).map(|client| client.info().name.clone()).ok().or(config.model.clone());
    let callable = tools.iter().filter(|tool| is_model && lineage.verdict(&tool.name).is_ok());
    let children = lineage.member.children.iter().map(|child| outline(&lineage.child(child)?, tools));
    Ok(Outline {
        name: lineage.member.name().into(),
        kind: config.kind,
        description: config.description.clone(),
        model: lineage.uses_model().then(model).flatten(),
        planner: is_model.then(|| lineage.planner().map_or("native".into(), |planner| planner.name().into())),
        tools: callable.map(|tool| tool.name.clone()).collect(),
        hooks: lineage.own_hooks().map(|hook| hook.name().into()).collect(),
        guardrails: lineage.own_guardrails().map(|guardrail| guardrail.name().into()).collect(),
        children: children.collect::<Result<_>>()?,
    })
}
