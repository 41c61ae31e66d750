//! From settings to a host.

use std::path::PathBuf;
use std::sync::Arc;

use toml::Table;
use toolcell_core::config::Config;

use crate::{
    Answer, Approver, Error, Gate, Home, Host, Project, Question, Result, Tool, Toolcell, async_trait, blocking,
    compiling,
};

/// What messages call the settings that were given in Rust.
const GIVEN: &str = "the builder's config";

/// The settings of a [`Toolcell`]. It grants nothing by itself, and searches for no config.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) file: Option<PathBuf>,
    text: Option<String>,
    folder: Option<PathBuf>,
    home: Option<PathBuf>,
    tools: Vec<(String, Tool)>,
    model: Option<String>,
    instructions: Option<String>,
    approver: Option<Arc<dyn Approver>>,
}

impl Builder {
    /// Takes the text of a config, for all that has no method here: policy, providers, budgets and named agents.
    pub fn config(self, toml: impl Into<String>) -> Self {
        Self { text: Some(self.text.unwrap_or_default() + &toml.into() + "\n"), ..self }
    }

    /// Where relative paths start, and what keys, runs and memories belong to. The default is the current folder.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Where the store and the compile cache are kept. The default is the command line's: see [`Home::find`].
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Adds a section. Its tools are named `<name>_<function>`.
    pub fn tool(mut self, name: impl Into<String>, tool: Tool) -> Self {
        self.tools.push((name.into(), tool));
        self
    }

    /// The agent's model, as `provider/model`.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The agent's instructions.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self { instructions: Some(text.into()), ..self }
    }

    /// Asks `decide` before each effect that needs a yes. It has a thread of its own, so it may block.
    /// With nobody to ask, a call is `unconfirmed` and a run parks.
    ///
    /// ```
    /// # use toolcell::{Subject, Toolcell};
    /// let builder = Toolcell::builder().confirm(|question| {
    ///     eprintln!("{}\n{}", question.headline(), question.details());
    ///     matches!(question.subject, Subject::Files { .. })
    /// });
    /// ```
    pub fn confirm(self, decide: impl Fn(&Question) -> bool + Send + Sync + 'static) -> Self {
        self.approver(Arc::new(Closure(Arc::new(decide))))
    }

    /// Like [`confirm`](Self::confirm), for an answer that is async or may be "always".
    pub fn approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Checks the settings and opens the store. Components load when they are first needed.
    pub async fn open(self) -> Result<Toolcell> {
        let project = self.project()?;
        let home = self.home.map_or_else(Home::find, Home::at)?;
        let gate = Gate::open(project, home.clone(), home.store()?, compiling::current()).await?;
        Ok(Toolcell { host: Host::new(gate)?, approver: self.approver })
    }

    /// [`open`](Self::open), for code that is not async.
    pub fn open_blocking(self) -> Result<blocking::Toolcell> {
        blocking::block_on(self.open()).map(Into::into)
    }

    fn project(&self) -> Result<Project> {
        let mut project = match &self.file {
            Some(_) if self.text.is_some() || self.folder.is_some() => {
                return Err(Error::config("a config file is the whole config, and its folder is the project's")
                    .hint("leave out `config` and `folder`, or start from `Toolcell::builder`"));
            }
            Some(file) => Project::load(file)?,
            None => {
                let folder = self.folder.clone().unwrap_or(".".into());
                let root = folder.canonicalize().map_err(|cause| {
                    Error::config(format!("cannot use the folder {}: {cause}", folder.display()))
                        .hint("create it first")
                })?;
                Project::written(root, Config::parse(self.text.as_deref().unwrap_or_default(), GIVEN)?)
            }
        };
        for (name, Tool(section)) in &self.tools {
            let tools = Table::from_iter([(name.clone(), section.clone().into())]);
            let text = Table::from_iter([("tools".into(), tools.into())]).to_string();
            for (name, section) in Config::parse(&text, &format!("the tool `{name}`"))?.tools {
                if project.config.tools.insert(name.clone(), section).is_some() {
                    return Err(Error::config(format!("there are two sections named `{name}`")).hint("rename one"));
                }
            }
        }
        let agent = &mut project.config.agent;
        agent.model = self.model.clone().or(agent.model.take());
        agent.instructions = self.instructions.clone().or(agent.instructions.take());
        Ok(project)
    }
}

struct Closure(Arc<dyn Fn(&Question) -> bool + Send + Sync>);

#[async_trait]
impl Approver for Closure {
    async fn ask(&self, question: &Question) -> Answer {
        let (decide, question) = (self.0.clone(), question.clone());
        match tokio::task::spawn_blocking(move || decide(&question)).await {
            Ok(true) => Answer::Once,
            // A panic is no yes.
            _ => Answer::No,
        }
    }
}
