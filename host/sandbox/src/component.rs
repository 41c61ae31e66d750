//! A loaded component, and calling one of its tools.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use toolcell_core::command::{Recipe, section};
use toolcell_core::lock::Declaration;
use toolcell_core::manifest::Manifest;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Output, Result};
use toolcell_effects::files::View;
use wasmtime::component::{ComponentExportIndex, InstancePre, Val};
use wasmtime::error::Context;

use crate::cell::{self, Cell, Time};
use crate::checks::{self, Checks};
use crate::engine::{MAX_CELLS, MAX_MEMORIES, TABLES_PER_CELL};
use crate::{Limits, Sandbox, Source, World, command, plain, sdk};

const DESCRIBE_LIMITS: Limits =
    Limits { timeout: Duration::from_secs(10), memory: 256 << 20, output: Manifest::MAX_BYTES as u64, requests: 0 };

/// What one component may take of the pool, so that however it misbehaves the others still run.
const SHARE: u32 = MAX_CELLS * 3 / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Exports `toolcell:tool`, and describes itself.
    Sdk,
    /// Exports any typed functions.
    Plain,
    /// A WASI command with a manifest.
    Command,
}

/// What is known about a component without its code. It is cached, so listing tools loads none.
#[derive(Serialize, Deserialize)]
struct About {
    kind: Kind,
    manifest: Manifest,
    imports: Vec<String>,
    /// It exports `wasi:cli/run`, so a manifest makes it a command.
    is_runnable: bool,
    embedded_manifest: Option<String>,
}

pub struct Component {
    sandbox: Sandbox,
    source: Source,
    /// Of the file alone, which is what its code is cached by.
    file_digest: Digest,
    digest: Digest,
    about: About,
    /// For each tool of a command, how it is run.
    recipes: Vec<Recipe>,
    code: OnceCell<Linked>,
    /// For each tool. A plain component's types need none.
    checks: Vec<Checks>,
    share: Semaphore,
}

struct Linked {
    entry: Entry,
    run: Option<ComponentExportIndex>,
    /// How many of the pool's cells one instance takes up.
    weight: u32,
    imports: Vec<String>,
}

enum Entry {
    Sdk(sdk::ToolPre<Cell>),
    Plain(InstancePre<Cell>, Vec<plain::Export>),
}

/// A tool with arguments that fit it.
pub struct Invocation {
    tool: usize,
    arguments: Arguments,
}

enum Arguments {
    Json(String),
    Values(Vec<Val>),
    Command(command::Input),
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| {
        Error::config("loading the component failed inside the engine").hint("build or download it again")
    })?
}

impl Sandbox {
    /// Finds out what a component offers, compiling it if the cache does not know it.
    pub async fn load(&self, source: Source) -> Result<Component> {
        let (cache, file) = (self.cache.clone(), source.clone());
        let digest = match source.quick_digest(&cache) {
            Some(digest) => digest,
            None => blocking(move || file.digest(&cache)).await?,
        };
        let (about, code): (About, _) = match self.cache.note(digest) {
            Some(about) => (about, None),
            None => {
                let (about, code) = self.examine(&source, digest).await?;
                self.cache.keep_note(digest, &about)?;
                (about, Some(code))
            }
        };
        let checks = about.manifest.tools.iter().map(|_| Checks::default()).collect();
        let (code, share) = (OnceCell::new_with(code), Semaphore::new(SHARE as usize));
        let (sandbox, recipes) = (self.clone(), vec![]);
        let component = Component { sandbox, source, file_digest: digest, digest, about, recipes, code, checks, share };
        if component.about.is_runnable { blocking(|| component.with_manifest()).await } else { Ok(component) }
    }

    async fn examine(&self, source: &Source, digest: Digest) -> Result<(About, Linked)> {
        let code = self.link(source, digest).await?;
        let mut embedded_manifest = None;
        let (kind, manifest) = match &code.entry {
            Entry::Sdk(tool) => (Kind::Sdk, self.describe(tool, code.weight).await?),
            Entry::Plain(instance, exports) => {
                let (_, mut manifest) = plain::reflect(instance.component())?;
                let wasm = source.unchanged(digest)?;
                plain::document(&mut manifest, exports, &wasm);
                embedded_manifest = section::embedded(&wasm)?.map(|text| clip(text, Manifest::MAX_BYTES).into());
                manifest.check()?;
                (Kind::Plain, manifest)
            }
        };
        let is_runnable = kind == Kind::Plain && code.run.is_some();
        if manifest.tools.is_empty() && !is_runnable {
            return Err(Error::config("the component offers no tools")
                .hint("it must export functions whose parameters and results are data; see docs/writing-tools.md"));
        }
        Ok((About { kind, manifest, imports: code.imports.clone(), is_runnable, embedded_manifest }, code))
    }

    async fn describe(&self, tool: &sdk::ToolPre<Cell>, weight: u32) -> Result<Manifest> {
        let world = World {
            context: Default::default(),
            limits: DESCRIBE_LIMITS,
            env: [].into(),
            files: None,
            denials: Default::default(),
            control: Arc::default(),
            host: None,
        };
        let _place = self.engine.cells.acquire_many(weight).await;
        let described = cell::run(&self.engine, world, Time::Frozen, async |store| {
            tool.instantiate_async(&mut *store).await?.toolcell_tool_tools().call_describe(store).await
        });
        let json = described.await.0.map_err(|error| {
            Error::config(format!("the component failed to describe itself: {}", error.message))
                .hint("tell the tool's author")
        })?;
        blocking(move || {
            let manifest = Manifest::parse(&json)?;
            checks::vet(&manifest).map(|()| manifest)
        })
        .await
    }

    async fn link(&self, source: &Source, digest: Digest) -> Result<Linked> {
        let (Self { engine, cache }, source) = (self.clone(), source.clone());
        blocking(move || {
            let component = cache.code(&engine, digest, &source)?;
            let shape = component.component_type();
            let instance = engine.linker.instantiate_pre(&component).map_err(|error| {
                Error::config(format!(
                    "the component needs what toolcell does not offer: {}",
                    clip(&format!("{error:#}"), 400)
                ))
                .hint("a tool may import WASI 0.2, `wasi:config` and toolcell's own packages; one built for a newer toolcell needs an upgrade")
            })?;
            let entry = match shape.exports(&engine.wasmtime).find(|(name, _)| name.starts_with(sdk::EXPORT_PREFIX)) {
                Some((name, _)) => Entry::Sdk(sdk::ToolPre::new(instance).map_err(|_| {
                    Error::config(format!("the component's `{}` does not match this host's version 1", clip(name, 100)))
                        .hint("upgrade toolcell, or build the tool again")
                })?),
                None => Entry::Plain(instance, plain::reflect(&component)?.0),
            };
            let needs = component.resources_required();
            let weight =
                needs.map_or(MAX_MEMORIES, |needs| needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_CELL)));
            let imports = shape.imports(&engine.wasmtime).map(|(name, _)| clip(name, 200).into()).take(200).collect();
            Ok(Linked { entry, run: command::entry(&component), weight: weight.clamp(1, MAX_MEMORIES), imports })
        })
        .await
    }
}

impl Component {
    /// Makes it a command if it has a manifest. That is read at every load, so changing it needs no compile.
    fn with_manifest(mut self) -> Result<Self> {
        let embedded = self.about.embedded_manifest.take();
        let Some((command, digest)) = command::manifest(&self.source, self.file_digest, embedded.as_deref())? else {
            return if self.manifest().tools.is_empty() { Err(command::no_manifest(&self.source)) } else { Ok(self) };
        };
        (self.about.kind, self.about.manifest) = (Kind::Command, command.manifest);
        (self.digest, self.recipes) = (digest, command.recipes);
        self.checks = self.recipes.iter().map(|_| Checks::default()).collect();
        checks::vet(self.manifest()).map(|()| self)
    }

    /// Covers the file, and for a command the manifest beside it.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn kind(&self) -> Kind {
        self.about.kind
    }

    pub fn manifest(&self) -> &Manifest {
        &self.about.manifest
    }

    /// Its manifest, as the lock holds it.
    pub fn declaration(&self) -> Declaration {
        Declaration::of(self.manifest(), self.kind() == Kind::Plain)
    }

    /// The interfaces that it imports.
    pub fn imports(&self) -> &[String] {
        &self.about.imports
    }

    async fn code(&self) -> Result<&Linked> {
        self.code.get_or_try_init(|| self.sandbox.link(&self.source, self.file_digest).boxed()).await
    }

    /// Checks arguments, which `json` spells out, for the tool at position `tool` of the manifest.
    pub async fn bind(&self, tool: usize, arguments: &Value, json: &str) -> Result<Invocation> {
        let invalid = |problem: String| Error::new(Code::InvalidArguments, problem);
        let fields = arguments.as_object().ok_or_else(|| invalid("the arguments must be a JSON object".into()))?;
        let function = &self.manifest().tools[tool];
        let arguments = match &self.code().await?.entry {
            _ if self.kind() == Kind::Command => {
                self.checks[tool].arguments(function, arguments).await?;
                Arguments::Command(self.recipes[tool].launch(function, arguments, json)?.into())
            }
            Entry::Plain(_, exports) => Arguments::Values(exports[tool].arguments(fields).map_err(invalid)?),
            Entry::Sdk(_) => {
                self.checks[tool].arguments(function, arguments).await?;
                Arguments::Json(json.into())
            }
        };
        Ok(Invocation { tool, arguments })
    }

    /// Waits for a free cell and runs the call in it. The files are as the tool left them, however it ended.
    pub async fn run(&self, invocation: &Invocation, world: World) -> (Result<Output>, Option<View>) {
        let engine = &*self.sandbox.engine;
        let admission = world.control.unless_ended(async {
            let code = self.code().await?;
            Ok((code, self.share.acquire_many(code.weight).await, engine.cells.acquire_many(code.weight).await))
        });
        let (code, _share, _place) = match admission.await.flatten() {
            Ok(admitted) => admitted,
            Err(error) => return (Err(error), None),
        };
        let (tool, cap) = (invocation.tool, world.limits.output);
        let (function, checks) = (&self.manifest().tools[tool], &self.checks[tool]);
        match (&code.entry, &invocation.arguments) {
            (Entry::Sdk(entry), Arguments::Json(json)) => {
                let name = &function.name;
                let (answer, files) = cell::run(engine, world, Time::Real, async |store| {
                    entry.instantiate_async(&mut *store).await?.toolcell_tool_tools().call_call(store, name, json).await
                })
                .await;
                (checks.output(function, answer.and_then(|answer| sdk::output(answer, cap))).await, files)
            }
            (Entry::Plain(entry, exports), Arguments::Values(values)) => {
                let (export, mut results) = (&exports[tool], exports[tool].results());
                let (done, files) = cell::run(engine, world, Time::Real, async |store| {
                    let function = entry.instantiate_async(&mut *store).await?.get_func(&mut *store, export.index);
                    function.context("the function is gone")?.call_async(store, values, &mut results).await
                })
                .await;
                (done.and_then(|()| plain::output(results.pop(), cap)), files)
            }
            (Entry::Plain(entry, _), Arguments::Command(input)) if let Some(run) = code.run => {
                let (ended, files) =
                    cell::run(engine, world, Time::Real, async |store| command::run(store, entry, run, input).await)
                        .await;
                let is_json = function.output_schema.is_some();
                let output = ended.and_then(|ended| command::output(ended, &self.recipes[tool], is_json, cap));
                (checks.output(function, output).await, files)
            }
            _ => (Err(Error::new(Code::InvalidArguments, "the arguments were bound to another component")), None),
        }
    }
}
