//! WASI 0.2 as a cell sees it: wasmtime's clocks, randomness and streams, with our files and HTTP.

mod config;
mod file_streams;
pub mod filesystem;
pub mod http;
pub mod output;

use std::time::Duration;

use toolcell_core::Denial;
use wasmtime::StoreContextMut;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::{filesystem as fs, sockets};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::random::Deterministic;
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use self::output::Voice;
use crate::cell::{Cell, Time};
use crate::command::Input;

/// In one request, which is served without a pause.
const MAX_RANDOM_BYTES: u64 = 4 << 20;

/// What a preview 1 module asks, once it is rewritten, for the room that its cell has.
pub const ROOM: &str = "toolcell:module/memory";

pub fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Cell>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    crate::sdk::add_to_linker(&mut linker)?;
    crate::services::add_to_linker(&mut linker)?;
    config::add_to_linker(&mut linker)?;
    linker.instance(ROOM)?.func_wrap("room", |store: StoreContextMut<Cell>, ()| Ok((store.data().limiter.room(),)))?;
    linker.allow_shadowing(true);
    fs::types::add_to_linker::<_, HasSelf<Cell>>(&mut linker, |cell| cell)?;
    fs::preopens::add_to_linker::<_, HasSelf<Cell>>(&mut linker, |cell| cell)?;
    sockets::tcp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, |cell| refused(cell, "tcp"))?;
    sockets::udp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, |cell| refused(cell, "udp"))?;
    sockets::ip_name_lookup::add_to_linker::<_, WasiSockets>(&mut linker, |cell| refused(cell, "name lookup"))?;
    Ok(linker)
}

/// The context refuses every socket. This puts the attempt on the record.
fn refused<'a>(cell: &'a mut Cell, what: &str) -> WasiSocketsCtxView<'a> {
    // These three cannot fill the list, and whatever else does ends the call.
    let _ = cell.denials.push(Denial::new("socket", what, "raw sockets are never allowed; use wasi:http", None));
    cell.sockets()
}

fn builder(env: &[(String, String)], voice: &Voice) -> WasiCtxBuilder {
    let mut builder = WasiCtx::builder();
    builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(MAX_RANDOM_BYTES);
    builder.envs(env).stdout(voice.stdout()).stderr(voice.stderr());
    builder
}

pub fn command_context(env: &[(String, String)], voice: &Voice, input: &Input) -> WasiCtx {
    builder(env, voice).args(&input.argv).stdin(MemoryInputPipe::new(input.stdin.clone())).initial_cwd("/").build()
}

pub fn context(env: &[(String, String)], voice: &Voice, time: Time) -> WasiCtx {
    let mut builder = builder(env, voice);
    if time == Time::Frozen {
        let fixed = || Deterministic::new((1..=251).collect());
        builder.wall_clock(Frozen).monotonic_clock(Frozen);
        builder.secure_random(fixed()).insecure_random(fixed()).insecure_random_seed(1);
    }
    builder.build()
}

impl WasiView for Cell {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

struct Frozen;

impl HostWallClock for Frozen {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Frozen {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}
