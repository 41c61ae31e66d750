//! Runs each call in a fresh WebAssembly cell.
//!
//! This is the only crate that names wasmtime, and none of its types leak out. It decides nothing:
//! files go through a [`toolcell_effects::files::View`], and requests go to a [`Host`].

mod cache;
mod cell;
mod checks;
mod command;
mod compile;
mod component;
mod control;
mod engine;
mod limiter;
mod plain;
mod sdk;
mod services;
mod source;
mod spent;
mod trace;
mod traps;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use checks::{Checks, vet_more};
pub use compile::{Compiler, Progress, compile_for_parent};
pub use component::{Component, Invocation, Kind};
pub use control::{Control, Pause};
pub use engine::MAX_CELLS;
use futures::future::BoxFuture;
pub use services::Service;
pub use source::Source;
use toolcell_core::config::Section;
use toolcell_core::{Denials, Notice, Result};
use toolcell_effects::files::View;
use toolcell_effects::http::Response;

/// The engine, its pool of cells and its compile cache. Clones share them.
#[derive(Clone)]
pub struct Sandbox {
    engine: Arc<engine::Engine>,
    cache: Arc<cache::Cache>,
}

impl Sandbox {
    pub fn new(cache_folder: PathBuf, compiler: Compiler) -> Result<Self> {
        let engine = Arc::new(engine::Engine::new()?);
        Ok(Self { cache: Arc::new(cache::Cache::new(cache_folder, compiler, &engine)), engine })
    }

    /// Deletes compiled code that has not been used for `age`, and says how many bytes that freed.
    pub fn collect(&self, age: Duration) -> u64 {
        self.cache.collect(age)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    /// Over all the cell's memories and tables.
    pub memory: u64,
    /// For the result, and again for what is printed and logged.
    pub output: u64,
    pub requests: u32,
}

impl From<&Section> for Limits {
    fn from(section: &Section) -> Self {
        Self {
            timeout: section.timeout.0,
            memory: section.memory.0,
            output: section.output.0,
            requests: section.requests,
        }
    }
}

/// What a cell can ask about its call.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub call_id: String,
    pub key: Option<String>,
    pub attempt: u32,
    pub caller: String,
}

/// All that a cell is given. It starts with nothing else: no variables, arguments, input or sockets.
pub struct World {
    pub context: Context,
    pub limits: Limits,
    pub env: Arc<[(String, String)]>,
    pub files: Option<View>,
    pub denials: Denials,
    pub control: Arc<Control>,
    pub host: Option<Arc<dyn Host>>,
}

/// The other end of a cell's logs and requests.
pub trait Host: Send + Sync {
    fn notice(&self, notice: Notice);

    /// Takes a whole request. Requests arrive in the order the guest completes them, and the guest
    /// may drop the future at any time. To end the call, use its [`Control`].
    fn request(self: Arc<Self>, request: http::Request<Bytes>) -> BoxFuture<'static, Result<Response, RequestError>>;

    /// Answers a request to a service with JSON. The guest hears an error as a failure that it can handle.
    fn service(
        self: Arc<Self>,
        service: Service,
        operation: String,
        arguments: String,
    ) -> BoxFuture<'static, Result<String>>;
}

/// Why a request got no response, as the guest hears it.
#[derive(Debug)]
pub enum RequestError {
    Denied,
    Failed(String),
}
