//! The agents, and the graph of what they and the tools can reach.

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use toolcell_agent::Outline;
use toolcell_core::{Effect, Error, ToolInfo};
use toolcell_gate::Reach;
use utoipa::ToSchema;

use super::shapes::ErrorShape;
use super::tools::Tools;
use crate::http::{ApiResult, App, Caller};

#[derive(Serialize, ToSchema)]
pub struct Agents {
    ok: bool,
    agents: Vec<AgentEntry>,
    /// Why any others are missing.
    #[schema(value_type = Vec<ErrorShape>)]
    errors: Vec<Error>,
}

#[derive(Serialize, ToSchema)]
pub struct AgentEntry {
    /// It is `[agent]`, which a run gets by naming none.
    default: bool,
    #[serde(flatten)]
    #[schema(value_type = OutlineShape)]
    outline: Outline,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Outline)]
pub struct OutlineShape {
    name: String,
    /// `model`, or the way in which it uses its children.
    kind: String,
    description: Option<String>,
    model: Option<String>,
    /// What its model may call for this caller.
    tools: Vec<String>,
    hooks: Vec<String>,
    guardrails: Vec<String>,
    #[schema(no_recursion)]
    children: Vec<OutlineShape>,
}

impl Agents {
    async fn of(app: &App, caller: &Caller) -> Self {
        let (host, mut agents, mut errors) = (app.host(), vec![], vec![]);
        let names: Vec<_> = std::iter::once(None).chain(host.agent_names().map(Some)).collect();
        for name in names {
            match host.describe(name, caller.id(), caller.identity()).await {
                // A project may have tools alone.
                Ok(outline) if name.is_none() && outline.model.is_none() && outline.children.is_empty() => {}
                Ok(outline) => agents.push(AgentEntry { default: name.is_none(), outline }),
                Err(error) if errors.contains(&error) => {}
                Err(error) => errors.push(error),
            }
        }
        Self { ok: true, agents, errors }
    }
}

/// List the agents, each with its tree
#[utoipa::path(get, path = "/v1/agents", tag = "runs", responses((status = OK, body = Agents)))]
pub async fn list_agents(State(app): State<App>, caller: Caller) -> Json<Agents> {
    Json(Agents::of(&app, &caller).await)
}

#[derive(Default, Serialize, ToSchema)]
pub struct Topology {
    ok: bool,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    #[serde(skip)]
    known: HashSet<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Node {
    /// The kind, a colon and the label.
    id: String,
    /// `agent`, `model`, `tool`, `folder`, `host`, `secret`, `memory` or `database`.
    kind: &'static str,
    label: String,
}

#[derive(Serialize, ToSchema)]
pub struct Edge {
    from: String,
    to: String,
    /// Such as `calls`, `write` or `GET`.
    label: String,
}

impl Topology {
    fn node(&mut self, kind: &'static str, label: &str) -> String {
        let id = format!("{kind}:{label}");
        if self.known.insert(id.clone()) {
            self.nodes.push(Node { id: id.clone(), kind, label: label.into() });
        }
        id
    }

    fn link(&mut self, from: &str, label: &str, kind: &'static str, to: &str) {
        let to = self.node(kind, to);
        if self.known.insert(format!("\n{from}\n{label}\n{to}")) {
            self.edges.push(Edge { from: from.into(), to, label: label.into() });
        }
    }

    fn add_agent(&mut self, agent: &Outline) {
        let id = self.node("agent", &agent.name);
        agent.model.iter().for_each(|model| self.link(&id, "asks", "model", model));
        agent.tools.iter().for_each(|tool| self.link(&id, "calls", "tool", tool));
        let kind = serde_json::json!(agent.kind);
        for child in &agent.children {
            self.link(&id, kind.as_str().filter(|kind| *kind != "model").unwrap_or("calls"), "agent", &child.name);
            self.add_agent(child);
        }
    }

    /// A grant of a kind that the component does not declare reaches nothing, and a tool that reads changes nothing.
    fn add_tool(&mut self, tool: &ToolInfo, Reach { declared, granted, sandboxed, .. }: &Reach) {
        let (id, writes) = (self.node("tool", &tool.name), tool.effect != Effect::Read);
        let mut add = |is_declared: bool, label: &str, kind, all: &[String]| {
            all.iter().filter(|_| is_declared).for_each(|to| self.link(&id, label, kind, to));
        };
        let change = |may: bool| if writes && may { "write" } else { "read" };
        let (has_files, has_http) =
            (declared.read.len() + declared.write.len() > 0, !declared.http.is_empty() || !sandboxed);
        add(has_files, "read", "folder", &granted.read);
        add(has_files, change(!declared.write.is_empty()), "folder", &granted.write);
        add(has_http, "sends", "secret", &granted.secrets);
        add(!declared.memories.is_empty(), change(true), "memory", &granted.memories);
        add(!declared.sql.is_empty(), "read", "database", &granted.sql_read);
        add(!declared.sql.is_empty(), change(true), "database", &granted.sql_write);
        for (methods, url) in granted.http.iter().filter_map(|rule| rule.split_once(' ')) {
            add(has_http, methods, "host", &[url.into()]);
        }
    }
}

/// The graph of agents, tools and what each can reach
///
/// It shows the most that this caller's calls can reach. A component's declaration or a ceiling may narrow it.
#[utoipa::path(get, path = "/v1/topology", tag = "tools", responses((status = OK, body = Topology)))]
pub async fn topology(State(app): State<App>, caller: Caller) -> ApiResult<Json<Topology>> {
    let (mut graph, Tools { tools, sections, .. }) =
        (Topology { ok: true, ..Topology::default() }, Tools::of(&app, &caller).await?);
    Agents::of(&app, &caller).await.agents.iter().for_each(|agent| graph.add_agent(&agent.outline));
    for tool in &tools {
        sections
            .iter()
            .filter(|section| section.name == tool.section)
            .for_each(|section| graph.add_tool(&tool.info, section));
    }
    Ok(Json(graph))
}
