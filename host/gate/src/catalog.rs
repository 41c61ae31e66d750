//! The configured sections, each loaded when it is first needed, and finding a tool among them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use tokio::sync::OnceCell;
use toolcell_core::ceiling::{Bounds, Hold, Ruling};
use toolcell_core::config::{self, Section};
use toolcell_core::manifest::{full_name, public_name};
use toolcell_core::policy::{NameGlob, Policy, Verdict};
use toolcell_core::text::{clip, harmless, nearest, one_line};
use toolcell_core::{Code, Digest, Effect, Error, Identity, Result, ToolInfo};
use toolcell_effects::{files, http};
use toolcell_sandbox::{Component, Limits, Source};

use crate::data::Offer;
use crate::provider::Provider;
use crate::remote::Remote;
use crate::{Gate, Project, source_of, workers};

pub struct Sections(BTreeMap<String, Slot>);

/// What an earlier gate loaded from the same source. It stands in while that is missing or broken.
type Previous = Option<Arc<Component>>;

struct Slot {
    /// `None` for a remote server, and for an artifact from a registry.
    source: Option<Source>,
    previous: Previous,
    /// A fault of the config or the component is remembered; one of the disk or a database is tried again.
    tools: OnceCell<Result<Vec<Arc<Tool>>>>,
}

/// A component with what it is granted: what it declares ∩ what its section allows ∩ the ceilings.
pub struct Granted {
    pub name: String,
    /// With its limits lowered to the ceilings'.
    pub section: Section,
    pub bounds: Bounds,
    pub component: Provider,
    pub limits: Limits,
    pub env: Arc<[(String, String)]>,
    pub files: Arc<files::Grants>,
    pub http: http::Grants,
    /// The connections that the section uses, as they are configured.
    connections: String,
    fingerprint: OnceLock<Digest>,
}

impl Granted {
    /// Changes with the component, with anything in its section or its connections, and with what the ceilings let it see.
    pub fn fingerprint(&self) -> Digest {
        *self.fingerprint.get_or_init(|| {
            let sight = self.bounds.sight().map(|sight| sight.to_string()).unwrap_or_default();
            Digest::of(format!("{} {:?}{}{sight}", self.component.digest(), self.section, self.connections))
        })
    }
}

#[derive(Clone)]
pub struct Tool {
    pub info: Arc<ToolInfo>,
    /// Its position in the manifest.
    pub index: usize,
    /// Set for a named query or a database function, which the function at `index` runs.
    pub named: Option<Arc<toolcell_data::Named>>,
    /// Its name before it was shortened.
    full_name: String,
    /// These two are for a caller with no identity, unless [`Gate::personal`] made the tool.
    pub verdict: Verdict,
    pub holds: Vec<Hold>,
    pub granted: Arc<Granted>,
}

impl Tool {
    pub fn is_read_only(&self) -> bool {
        self.info.effect == Effect::Read
    }
}

impl Sections {
    pub fn new(project: &Project) -> Result<Self> {
        Self::with(project, |_, section| Ok((source_of(&section.source, project.root())?, None)))
    }

    /// For a server, which outlasts builds: a missing file fails only its own section, and only if `old` never had it.
    pub fn following(project: &Project, old: Option<&Gate>) -> Result<Self> {
        Self::with(project, |name, section| match &section.source {
            config::Source::File(path) => {
                let path = project.root().join(path);
                let slot = old.and_then(|old| old.0.sections.0.get(name));
                let slot = slot.filter(|slot| matches!(&slot.source, Some(Source::File(own)) if *own == path));
                Ok((Source::File(path), slot.and_then(Slot::component)))
            }
            builtin => Ok((source_of(builtin, project.root())?, None)),
        })
    }

    fn with(project: &Project, find: impl Fn(&str, &Section) -> Result<(Source, Previous)>) -> Result<Self> {
        let slots = project.config.sections().map(|(name, section)| {
            let is_local = matches!(section.source, config::Source::File(_) | config::Source::Builtin(_));
            let found = is_local.then(|| find(name, section)).transpose();
            let (source, previous) = found.map_err(|error| project.config.in_section(name, error))?.unzip();
            Ok((name.into(), Slot { source, previous: previous.flatten(), tools: OnceCell::new() }))
        });
        slots.collect::<Result<_>>().map(Self)
    }
}

impl Slot {
    /// The latest component that has loaded.
    fn component(&self) -> Previous {
        let tool = self.tools.get().and_then(|tools| tools.as_ref().ok()?.first());
        tool.and_then(|tool| tool.granted.component.cell()).or(self.previous.as_ref()).cloned()
    }
}

/// Each glob that holds something back, after the way to its key from the top of the file.
fn restrictions(policy: &Policy) -> impl Iterator<Item = (Vec<&str>, &NameGlob)> {
    let own = (vec!["policy"], [&policy.deny, &policy.confirm, &policy.second_person]);
    let tables = policy
        .tables()
        .map(|(kind, name, it)| (vec!["policy", kind, name], [&it.deny, &it.confirm, &it.second_person]));
    [own].into_iter().chain(tables).flat_map(|(table, lists)| {
        let lists = ["deny", "confirm", "second_person"].into_iter().zip(lists);
        let globs = lists.flat_map(|(key, globs)| globs.iter().map(move |glob| (key, glob)));
        globs.map(move |(key, glob)| ([&table[..], &[key]].concat(), glob))
    })
}

impl Gate {
    /// The allowed tools of each section, or why it does not load.
    pub async fn sections(&self) -> Vec<Result<Vec<Arc<ToolInfo>>>> {
        self.sections_for(None).await
    }

    /// [`sections`](Self::sections), for one caller.
    pub async fn sections_for(&self, identity: Option<&Identity>) -> Vec<Result<Vec<Arc<ToolInfo>>>> {
        let gate = match self.current() {
            Ok(gate) => gate,
            Err(error) => return vec![Err(error)],
        };
        let loading = gate.0.sections.0.keys().map(async |name| Ok(gate.allowed(gate.section(name).await?, identity)));
        futures::future::join_all(loading).await
    }

    /// The allowed tools of the sections that have loaded so far.
    pub fn loaded_tools(&self) -> Vec<Arc<ToolInfo>> {
        self.loaded_tools_for(None)
    }

    /// [`loaded_tools`](Self::loaded_tools), for one caller.
    pub fn loaded_tools_for(&self, identity: Option<&Identity>) -> Vec<Arc<ToolInfo>> {
        let Ok(gate) = self.current() else { return vec![] };
        let loaded = gate.0.sections.0.values().filter_map(|slot| slot.tools.get()?.as_deref().ok());
        loaded.flat_map(|tools| gate.allowed(tools, identity)).collect()
    }

    /// The sections that have loaded so far.
    pub(crate) fn loaded(&self) -> Vec<Arc<Granted>> {
        let own = self
            .0
            .sections
            .0
            .values()
            .filter_map(|slot| Some(slot.tools.get()?.as_ref().ok()?.first()?.granted.clone()));
        own.chain(self.0.successor.lock().iter().flat_map(Self::loaded)).collect()
    }

    fn allowed(&self, tools: &[Arc<Tool>], identity: Option<&Identity>) -> Vec<Arc<ToolInfo>> {
        let tools = tools.iter().map(|tool| self.personal(tool, identity));
        tools.filter(|tool| !tool.verdict.is_denied() && !tool.is_idle()).map(|tool| tool.info.clone()).collect()
    }

    /// The tool under the rules for one caller.
    fn personal(&self, tool: &Arc<Tool>, identity: Option<&Identity>) -> Arc<Tool> {
        let (policy, bounds) = (&self.project().config.policy, &tool.granted.bounds);
        if identity.is_none() || !(policy.is_personal() || bounds.is_personal()) {
            return tool.clone();
        }
        let Ruling { verdict, holds } = bounds.rule(policy, &[&tool.info.name, &tool.full_name], identity);
        Arc::new(Tool { verdict, holds, ..Tool::clone(tool) })
    }

    /// Finds a tool, with what policy says about it for this caller. Only its own section has to load.
    pub(crate) async fn find(&self, name: &str, identity: Option<&Identity>) -> Result<Arc<Tool>> {
        let gate = self.current()?;
        let own = gate.section(name.split('_').next().unwrap_or_default()).await?;
        if let Some(tool) = own.iter().find(|tool| tool.info.name == name) {
            return Ok(gate.personal(tool, identity));
        }
        let known = match self.allowed(own, identity) {
            own if own.is_empty() => {
                self.sections_for(identity).boxed().await.into_iter().flatten().flatten().collect()
            }
            own => own,
        };
        let names = || known.iter().map(|tool| tool.name.as_str());
        let unprefixed = || names().find(|known| known.split_once('_').is_some_and(|(_, function)| function == name));
        let hint = match unprefixed().or_else(|| nearest(name, names())) {
            Some(guess) => format!("did you mean `{guess}`?"),
            None => "`toolcell tools` lists them".into(),
        };
        Err(Error::new(Code::UnknownTool, format!("there is no tool `{}`", clip(name, 100))).hint(hint))
    }

    /// Empty when there is no such section.
    pub(crate) async fn section(&self, name: &str) -> Result<&[Arc<Tool>]> {
        let Some((slot, section)) = self.0.sections.0.get(name).zip(self.project().config.tools.get(name)) else {
            return Ok(&[]);
        };
        let load = || {
            self.load(name, section, slot).boxed().map(|loaded| match loaded {
                Err(error) if error.code == Code::Storage => Err(error),
                Err(error) if !section.functions.is_empty() => Err(self.project().config.in_section(name, error)),
                loaded => Ok(loaded.map_err(|error| self.project().config.in_section(name, error))),
            })
        };
        slot.tools.get_or_try_init(load).await?.as_deref().map_err(Clone::clone)
    }

    async fn provider(&self, name: &str, section: &Section, slot: &Slot) -> Result<Provider> {
        self.check_source(section)?;
        if let config::Source::Oci(oci) = &section.source {
            return Ok(Provider::Cell(self.load_artifact(name, oci).boxed().await?.into()));
        }
        let Some(source) = &slot.source else {
            return Ok(Provider::Remote(Remote::pinned(&self.project().config, name, section)?.into()));
        };
        let component = self.0.sandbox.load(source.clone()).await.map(Arc::new).or_else(|error| {
            let previous = slot.previous.clone().filter(|_| !self.0.ceilings.bounds_sources());
            // Where sources are bounded, nothing says that the path led to the same file then.
            let previous = previous.ok_or_else(|| error.clone())?;
            tracing::warn!("`{name}` goes on with its previous build: {}", harmless(&error.message));
            Ok::<_, Error>(previous)
        })?;
        Ok(Provider::Cell(component))
    }

    pub(crate) async fn granted(&self, name: &str, section: &Section, component: Provider) -> Result<Arc<Granted>> {
        let (gate, name, section) = (self.clone(), name.to_owned(), section.clone());
        // Only files and ceilings need the disk, and a thread costs more than the rest.
        if !section.has_files() && self.0.ceilings.iter().next().is_none() {
            return gate.grant(name, section, component).map(Arc::new);
        }
        workers::blocking(move || gate.grant(name, section, component)).await.map(Arc::new)
    }

    async fn load(&self, name: &str, section: &Section, slot: &Slot) -> Result<Vec<Arc<Tool>>> {
        let granted = self.granted(name, section, self.provider(name, section, slot).await?).await?;
        let sandboxed = granted.component.cell().is_some();
        let declared = &granted.component.manifest().capabilities;
        let tools = self.offers(&granted).await?.into_iter().map(|Offer { function, index, named }| {
            let full_name = full_name(&granted.name, &function.name);
            let info = ToolInfo {
                name: public_name(&full_name),
                description: function.description,
                input_schema: function.input_schema,
                output_schema: function.output_schema,
                effect: granted.section.effect.filter(|_| sandboxed).unwrap_or(function.effect),
                network: !granted.section.http.is_empty() && !declared.http.is_empty(),
                sandboxed,
            };
            let Ruling { verdict, holds } =
                granted.bounds.rule(&self.project().config.policy, &[&info.name, &full_name], None);
            Arc::new(Tool { info: Arc::new(info), index, named, full_name, verdict, holds, granted: granted.clone() })
        });
        let tools: Vec<_> = tools.collect();
        self.point_out_slips(&granted, &tools);
        // A name can be chosen to equal the shortened form of another.
        let mut seen = std::collections::HashSet::new();
        match tools.iter().find(|tool| !seen.insert(tool.info.name.to_lowercase())) {
            Some(twin) => Err(Error::config(format!("two tools are named `{}`", twin.info.name))),
            None => Ok(tools),
        }
    }

    /// A misspelt `deny` or `confirm` holds nothing back. It cannot fail the load, since a rule may
    /// be meant for a tool that another version of the component has.
    fn point_out_slips(&self, granted: &Granted, tools: &[Arc<Tool>]) {
        let config = &self.project().config;
        let functions = &granted.component.manifest().tools;
        let names: Vec<_> = functions.iter().map(|function| full_name(&granted.name, &function.name)).collect();
        let names = || names.iter().chain(tools.iter().map(|tool| &tool.info.name)).map(String::as_str);
        let ceilings = self.0.ceilings.iter().map(|ceiling| (Some(ceiling), &ceiling.policy));
        for (ceiling, policy) in ceilings.chain([(None, &config.policy)]) {
            for (keys, glob) in restrictions(policy).filter(|(_, glob)| !names().any(|name| glob.matches(name))) {
                let Some(section) = glob.section() else { continue };
                let guess = if section == granted.name {
                    nearest(glob.as_str(), names())
                } else if ceiling.is_none()
                    && !config.tools.contains_key(&section)
                    && nearest(&section, [&*granted.name]).is_some()
                {
                    Some(&*granted.name)
                } else {
                    continue;
                };
                let guess = guess.map_or_else(String::new, |guess| format!("; did you mean `{guess}`?"));
                let place = ceiling.map_or_else(|| config.place_of(&keys), |ceiling| ceiling.place_of(&keys));
                let key = keys.last().unwrap_or(&"");
                tracing::warn!("{}: `{}` in `{key}` matches no tool{guess}", one_line(&place), glob.as_str());
            }
        }
    }

    fn grant(&self, name: String, mut section: Section, component: Provider) -> Result<Granted> {
        let (shared, declared) = (&*self.0, &component.manifest().capabilities);
        let bounds = self.bound(&name, &mut section, component.digest())?;
        let (hidden, frozen) = match section.has_files() {
            true => (
                [shared.home.private(), shared.project.private()].concat(),
                [shared.project.components(), shared.project.authorities(&shared.secrets), shared.ceilings.own_files()]
                    .concat(),
            ),
            false => Default::default(),
        };
        let files = files::Grants::new(files::Spec {
            project: shared.project.root(),
            section: &section,
            declared,
            hidden: &hidden,
            frozen: &frozen,
            scratch: &shared.home.scratch(),
        })?;
        let files = files.under(&bounds)?;
        let http =
            http::Grants::new(&section, declared, shared.secrets.clone(), shared.network.clone())?.under(&bounds);
        let env = section.env.clone().into_iter().filter(|(name, _)| declared.declares_env(name)).collect();
        let (limits, files) = (Limits::from(&section), Arc::new(files));
        let connections = section.connections().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>();
        let connections =
            connections.iter().map(|name| format!("{:?}", shared.project.config.connections.get(*name))).collect();
        Ok(Granted {
            name,
            section,
            bounds,
            component,
            limits,
            env,
            files,
            http,
            connections,
            fingerprint: OnceLock::new(),
        })
    }
}
