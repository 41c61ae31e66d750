//! A client for MCP servers over Streamable HTTP, in revision 2026-07-28 and those with a handshake.
//!
//! Requests leave through a section's [`Grants`], so they get what a cell's do: address checks, the proxy,
//! secrets, scrubbing, and no redirects. A call is sent once, whatever becomes of it. The caller sets the deadline.

mod content;
mod definition;
mod headers;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use toolcell_core::manifest::Manifest;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Identity, Notice, Output, Result};
use toolcell_effects::http::Grants;
use url::Url;

pub use self::definition::{Definition, function_name};
pub use self::wire::Failure;
use self::wire::{Link, Session};

const STATELESS: &str = "2026-07-28";
/// Newest first.
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// Some older servers never answer a method that they do not know.
const PROBE: Duration = Duration::from_secs(5);
/// For telling a server something that it need not answer.
const COURTESY: Duration = Duration::from_secs(1);
const MAX_HANDSHAKE: u64 = 1 << 20;
/// Of all the pages of a listing together.
const MAX_LISTING: u64 = 16 << 20;
const MAX_PAGES: usize = 200;
const MAX_SESSIONS: usize = 1024;

/// One server. Each caller has a session of its own, so that none meets another's state.
pub struct Client {
    url: Url,
    sessions: Mutex<HashMap<String, Arc<OnceCell<Session>>>>,
    ids: AtomicU64,
}

/// A session that has just been seen to work, with the tools that the server lists in it.
pub struct Connection<'a> {
    link: Link<'a>,
    /// As the server gave them.
    pub tools: Vec<Value>,
}

/// A call that is ready to leave.
pub struct Prepared {
    id: u64,
    request: toolcell_effects::http::Outgoing,
}

impl Client {
    /// Touches no network.
    pub fn new(url: Url) -> Self {
        Self { url, sessions: Mutex::default(), ids: AtomicU64::new(1) }
    }

    /// Where the server is.
    pub fn url(&self) -> &Url {
        &self.url
    }

    fn link<'a>(&'a self, http: &'a Grants, identity: Option<&'a Arc<Identity>>, session: Session) -> Link<'a> {
        Link { client: self, http, identity, session }
    }

    fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    /// Lists the server's tools, in a new session if it has forgotten the last.
    pub async fn connect<'a>(
        &'a self,
        http: &'a Grants,
        caller: &str,
        identity: Option<&'a Arc<Identity>>,
    ) -> Result<Connection<'a>> {
        let mut may_be_stale = true;
        loop {
            let slot = self.slot(caller);
            may_be_stale &= slot.initialized();
            let link = self.link(http, identity, slot.get_or_try_init(|| self.open(http, identity)).await?.clone());
            match list(&link).await {
                Ok(tools) => return Ok(Connection { link, tools }),
                Err(Failure::Refused { status: 400 | 404, .. }) if std::mem::take(&mut may_be_stale) => {
                    self.sessions.lock().retain(|_, known| !Arc::ptr_eq(known, &slot));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
    }

    fn slot(&self, caller: &str) -> Arc<OnceCell<Session>> {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(caller) {
            sessions.extract_if(|_, _| true).next();
        }
        sessions.entry(caller.into()).or_default().clone()
    }

    async fn open(&self, http: &Grants, identity: Option<&Arc<Identity>>) -> Result<Session> {
        let probe = self.link(http, identity, Session { version: Some(STATELESS), id: None });
        match tokio::time::timeout(PROBE, probe.ask("server/discover", json!({}), &mut { MAX_HANDSHAKE })).await {
            Ok(Ok(found))
                if found["supportedVersions"].as_array().is_some_and(|all| all.contains(&json!(STATELESS))) =>
            {
                return Ok(probe.session);
            }
            Ok(Err(failure @ (Failure::NotSent(_) | Failure::Refused { status: 401 | 403, .. }))) => {
                return Err(failure.into());
            }
            _ => {}
        }
        let mut link = self.link(http, identity, Session::default());
        let hello = json!({"protocolVersion": WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": wire::about_us()});
        let (answer, id) = link.ask_with_session("initialize", hello, &mut { MAX_HANDSHAKE }).await?;
        let spoken = answer["protocolVersion"].as_str().unwrap_or_default();
        let version = WITH_HANDSHAKE.into_iter().find(|known| *known == spoken).ok_or_else(|| {
            Error::new(Code::ToolError, format!("the server speaks MCP `{}`", one_line(&clip(spoken, 40))))
                .hint(format!("toolcell speaks {STATELESS} and the revisions before it; upgrade toolcell"))
        })?;
        link.session = Session { version: Some(version), id };
        link.tell(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        Ok(link.session)
    }

    /// Ends every session, so that the server can free it.
    pub async fn close(&self, http: &Grants) {
        let slots = std::mem::take(&mut *self.sessions.lock());
        let open = slots.values().filter_map(|slot| slot.get()).filter(|session| session.id.is_some());
        let ending = open.map(async |session| self.link(http, None, session.clone()).end().await);
        let _ = tokio::time::timeout(COURTESY, futures::future::join_all(ending)).await;
    }
}

async fn list(link: &Link<'_>) -> Result<Vec<Value>, Failure> {
    let (mut tools, mut parameters, mut room) = (vec![], json!({}), MAX_LISTING);
    let too_many = |what: String| {
        Failure::Failed(Error::new(Code::Limit, format!("the server lists more than {what}")).hint("tell its operator"))
    };
    for _ in 0..MAX_PAGES {
        let mut page = link.ask("tools/list", parameters, &mut room).await?;
        let Some(Value::Array(more)) = page.get_mut("tools").map(Value::take) else {
            return Err(Failure::Failed(content::malformed("a listing with no `tools`")));
        };
        tools.extend(more);
        if tools.len() > Manifest::MAX_TOOLS {
            return Err(too_many(format!("{} tools", Manifest::MAX_TOOLS)));
        }
        match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => parameters = json!({ "cursor": cursor }),
            None => return Ok(tools),
        }
    }
    Err(too_many(format!("{MAX_PAGES} pages of tools")))
}

impl Connection<'_> {
    /// Makes every check that needs no network. `meta` is an object, which goes into the request's `_meta`.
    pub fn prepare(&self, tool: &Definition, arguments: &Value, mut meta: Value) -> Result<Prepared> {
        let id = self.link.client.next_id();
        meta["progressToken"] = id.into();
        let parameters = json!({"name": tool.name, "arguments": arguments, "_meta": meta});
        let headers = if self.link.is_stateless() { headers::of_call(tool, arguments) } else { vec![] };
        Ok(Prepared { id, request: self.link.request(id, "tools/call", parameters, headers)? })
    }

    /// Sends a call once, and reads at most `cap` bytes in return.
    pub async fn call(
        &self,
        call: &Prepared,
        key: Option<&str>,
        mut cap: u64,
        hear: &(dyn Fn(Notice) + Sync),
    ) -> Result<Output, Failure> {
        let (result, _) = self.link.exchange(call.id, call.request.clone(), key, &mut cap, hear).await?;
        content::output(result).map_err(Failure::Failed)
    }

    /// Tells the server that nobody waits for a call any more. Without a session, closing its stream has done so.
    pub async fn cancel(&self, call: &Prepared) {
        if !self.link.is_stateless() {
            let notice =
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call.id}});
            let _ = tokio::time::timeout(COURTESY, self.link.tell(&notice)).await;
        }
    }
}
