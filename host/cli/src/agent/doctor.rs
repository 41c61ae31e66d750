//! `toolcell doctor`

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio::net::TcpStream;
use toolcell_agent::check_prices;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::{Home, Project};
use toolcell_models::{Message, Providers, Request, Settings};
use url::{Host, Url};

use super::console::count;
use super::setup;
use crate::context::Context;
use crate::output::{CYAN, GREEN, RED, YELLOW, print, print_json};
use crate::{Exit, policy};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Also ask each model for a short reply, which costs a few tokens, and try databases on other machines
    #[arg(long)]
    call: bool,
    /// Ignore any toolcell.toml and .env
    #[arg(long)]
    standalone: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings {
    checks: Vec<Check>,
    first_error: Option<Error>,
}

impl Findings {
    /// Notes what was found, and hands on what later checks need.
    fn add<T>(&mut self, name: impl Into<String>, result: Result<(T, String)>) -> Option<T> {
        let name = name.into();
        match result {
            Ok((value, message)) => {
                self.checks.push(Check { name, status: Status::Ok, message, fix: None });
                Some(value)
            }
            Err(error) => {
                self.problem(name, Status::Failed, &error);
                self.first_error.get_or_insert(error);
                None
            }
        }
    }

    fn check(&mut self, name: impl Into<String>, result: Result<String>) {
        self.add(name, result.map(|message| ((), message)));
    }

    fn warn(&mut self, found: Vec<(String, Error)>) {
        found.into_iter().for_each(|(name, error)| self.problem(name, Status::Warning, &error));
    }

    fn problem(&mut self, name: String, status: Status, error: &Error) {
        let fix = error.hint.clone().unwrap_or_else(|| "correct the config; docs/config.md describes every key".into());
        self.checks.push(Check { name, status, message: error.message.clone(), fix: Some(fix) });
    }
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let mut findings = Findings::default();
    let file = context.globals.config.clone().or_else(|| Project::search(&context.folder().ok()?));
    let file = file.filter(|_| !args.standalone).map(|file| std::path::absolute(&file).unwrap_or(file));
    let loaded = match args.standalone {
        true => Project::without_config(&context.folder()?),
        // With no terminal: a check reports, and changes nothing.
        false => context.trusted_project(None).await,
    };
    let source = file
        .as_ref()
        .map_or("none, so `fs` reads this folder and `time` tells the time".into(), |file| file.display().to_string());
    let ceilings = Ceilings::current();
    ceilings
        .as_ref()
        .map(policy::doctor::files)
        .map_err(Clone::clone)
        .transpose()
        .into_iter()
        .for_each(|files| findings.check("ceiling", files));
    let project = findings.add("config", loaded.map(|project| (project, source)));
    let home = context.store().and_then(|_| Home::find());
    let home = findings.add("store", home.map(|home| (home.clone(), home.state.display().to_string())));
    if let (Some(project), Ok(ceilings)) = (project, ceilings) {
        findings.warn(policy::doctor::project(&ceilings, &project));
        let (checks, warnings) = crate::fleet::doctor::check(context, &project).await;
        checks.into_iter().for_each(|(name, found)| findings.check(name, found));
        findings.warn(warnings);
        if project.config.engine.temporal.is_some() {
            let host =
                context.gate_for(project.clone()).await.map(|gate| toolcell_runtime::Host::with_events(gate, None));
            findings.check("Temporal", async { host?.check_engine().await }.await);
        }
        if let Some(home) = home {
            tools(context, &project, args.call, &mut findings).await;
            secrets(&project, &home, &mut findings);
            if project.config.memory.embedding.is_some() || project.config.memory.dimensions.is_some() {
                findings.check("embedding", crate::memory::doctor::check(&project, &home, args.call).await);
            }
            for (name, found) in crate::distribute::diagnose(&project, &home, &context.store()?).await {
                findings.check(name, found);
            }
        }
        models(&project, args.call, &mut findings).await;
    }

    let Findings { checks, first_error } = findings;
    if context.output.json {
        let mut result = json!({"ok": first_error.is_none(), "config": file, "checks": checks});
        first_error.iter().for_each(|error| result["error"] = json!(error));
        print_json(&result)?;
    } else {
        print(&checks.iter().map(line).collect::<String>())?;
    }
    Ok(first_error.as_ref().map_or(Exit::Success, Exit::from))
}

fn line(Check { name, status, message, fix }: &Check) -> String {
    let (style, word) = match status {
        Status::Ok => (GREEN, "ok"),
        Status::Warning => (YELLOW, "warning"),
        Status::Failed => (RED, "failed"),
    };
    let message: Vec<_> = message.lines().map(one_line).collect();
    let fix = fix.iter().map(|fix| format!("        {CYAN}fix{CYAN:#}: {}\n", one_line(fix))).collect::<String>();
    format!("{style}{word:<7}{style:#} {}: {}\n{fix}", one_line(name), message.join("\n        "))
}

async fn tools(context: &Context, project: &Project, call: bool, findings: &mut Findings) {
    let gate = match context.gate_for(project.clone()).await {
        Ok(gate) => gate,
        Err(error) => return findings.check("tools", Err(error)),
    };
    for ((name, section), tools) in project.config.sections().zip(gate.sections().await) {
        let remark = if section.source.is_remote() { ", not sandboxed; `toolcell pin --check` tries it" } else { "" };
        let found = tools.map(|tools| format!("{} from {}{remark}", count(tools.len() as u64, "tool"), section.source));
        findings.check(format!("tools.{name}"), found);
    }
    findings.warn(policy::doctor::sections(&gate).await);
    super::trees::check(&gate).await.into_iter().for_each(|(name, found)| findings.check(name, found));
    for (name, agent) in project.config.all_agents() {
        let Some(link) = &agent.a2a else { continue };
        let found = toolcell_runtime::check_remote(&gate, name.unwrap_or("agent"), link).await;
        let key = name.map_or("agent".into(), |name| format!("agents.{name}"));
        findings.check(key, found.map(|()| format!("a remote agent, not sandboxed, with its card at {}", link.card)));
    }
    for name in project.config.connections.keys() {
        findings.check(format!("connections.{name}"), crate::data::check(&gate, name, call).await);
    }
}

fn secrets(project: &Project, home: &Home, findings: &mut Findings) {
    let secrets = home.secrets(project);
    for (name, key) in &project.config.server.keys {
        if let toolcell_core::config::server::KeyValue::From(from) = &key.value {
            findings.check(format!("server.keys.{}", name.0), secrets.check(from).map(|()| format!("{from} is set")));
        }
    }
    for (name, section) in project.config.sections() {
        for from in section.secrets.iter().map(|secret| &secret.from) {
            findings.check(format!("tools.{name}"), secrets.check(from).map(|()| format!("{from} is set")));
        }
    }
}

async fn models(project: &Project, call: bool, findings: &mut Findings) {
    let (providers, agent) = (setup::providers(project), &project.config.agent);
    let first = match agent.model.clone().map_or_else(|| providers.default_model(), Ok) {
        Ok(name) => Some(("model", name)),
        // `call` and `mcp` need no model.
        Err(error) => {
            findings.problem("model".into(), Status::Warning, &error);
            None
        }
    };
    for (role, name) in first.into_iter().chain(agent.fallback.iter().map(|name| ("fallback", name.clone()))) {
        findings.check(role, model(project, &providers, &name, call).await);
    }
    if let Some(file) = setup::events_file(project) {
        let in_a_folder =
            |file: std::path::PathBuf| match file.parent().is_some_and(|folder| folder.is_dir()) && !file.is_dir() {
                true => Ok(file.display().to_string()),
                false => Err(Error::config(format!("cannot write to {}", file.display()))
                    .hint("name a file in a folder that exists")),
            };
        findings.check("events", file.and_then(in_a_folder));
    }
}

async fn model(project: &Project, providers: &Providers, name: &str, call: bool) -> Result<String> {
    let client = providers.client(Some(name), &[])?.retries(0).timeout(PATIENCE);
    let status = providers.status(client.info().provider())?;
    check_prices(&project.config.agent.budget, [client.info()].into_iter())?;
    let address = status.base_url.unwrap_or_default();
    let proof = if call {
        let (hello, settings) =
            ([Message::user("Say ok.")], Settings { max_output_tokens: Some(16), ..Settings::default() });
        client.complete(&Request { settings, ..Request::new(&hello) }, &mut |_| {}).await?;
        "it answers"
    } else if let Some(socket) = loopback(&address) {
        if !matches!(tokio::time::timeout(PATIENCE, TcpStream::connect(&socket[..])).await, Ok(Ok(_))) {
            return Err(
                Error::config(format!("nothing listens at {address}")).hint("start the server, or correct `base_url`")
            );
        }
        "the server listens"
    } else {
        "`--call` tries it"
    };
    let key = status.key_env.filter(|_| status.key_set).map_or("no key".into(), |name| format!("the key in {name}"));
    Ok(format!("{} at {address} with {key}; {proof}", client.info().name))
}

/// Where an address leads, if that is on this machine. No other server is contacted unasked.
fn loopback(address: &str) -> Option<Vec<std::net::SocketAddr>> {
    let url = Url::parse(address).ok()?;
    let addresses: Vec<IpAddr> = match url.host()? {
        Host::Domain("localhost") => vec![Ipv4Addr::LOCALHOST.into(), std::net::Ipv6Addr::LOCALHOST.into()],
        Host::Ipv4(ip) if ip.is_loopback() => vec![ip.into()],
        Host::Ipv6(ip) if ip.is_loopback() => vec![ip.into()],
        _ => return None,
    };
    let port = url.port_or_known_default()?;
    Some(addresses.into_iter().map(|ip| (ip, port).into()).collect())
}
