//! A registry in memory, with the referrers API, that a test can make misbehave. It also serves plain files.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, Response, Uri};
use serde_json::{Value, json};
use toolcell_core::Digest;

use super::Registry;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub authorization: Option<String>,
    pub body: Bytes,
}

type Hook = Box<dyn Fn(&Request) -> Option<Response<Body>> + Send>;

#[derive(Default)]
struct State {
    /// Blobs and manifests by digest, manifests by `repository:tag`, and files by path.
    stored: HashMap<String, Vec<u8>>,
    /// By the digest of their subject.
    referrers: HashMap<String, Vec<Value>>,
    hook: Option<Hook>,
    seen: Vec<Request>,
}

pub struct Mock {
    host: String,
    state: Arc<Mutex<State>>,
    _runtime: tokio::runtime::Runtime,
}

impl Registry for Mock {
    fn host(&self) -> &str {
        &self.host
    }

    fn tamper(&self, digest: Digest, bytes: &[u8]) {
        self.put(&format!("sha256:{digest}"), bytes);
    }
}

impl Mock {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (host, state) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let handle = move |method, uri, headers: HeaderMap, body| async move {
            let authorization = headers.get("authorization").map(|value| value.to_str().unwrap().into());
            shared.lock().unwrap().answer(Request { method, uri, authorization, body })
        };
        runtime.spawn(
            axum::serve(listener, axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable()))
                .into_future(),
        );
        Self { host, state, _runtime: runtime }
    }

    /// Answers first. Where it gives `None`, the registry does.
    pub fn intercept(&self, hook: impl Fn(&Request) -> Option<Response<Body>> + Send + 'static) {
        self.state.lock().unwrap().hook = Some(Box::new(hook));
    }

    pub fn seen(&self) -> Vec<Request> {
        self.state.lock().unwrap().seen.clone()
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        self.state.lock().unwrap().stored.insert(name.into(), bytes.into());
    }

    /// Stores a blob, and gives its descriptor.
    pub fn blob(&self, media_type: &str, bytes: &[u8]) -> Value {
        self.tamper(Digest::of(bytes), bytes);
        json!({"mediaType": media_type, "digest": format!("sha256:{}", Digest::of(bytes)), "size": bytes.len()})
    }

    /// Stores a manifest or an index as `repository:tag`, and gives its descriptor.
    pub fn tag(&self, name: &str, document: Value) -> Value {
        self.put(name, document.to_string().as_bytes());
        self.blob(MANIFEST, document.to_string().as_bytes())
    }

    pub fn artifact(&self, name: &str, wasm: &[u8]) -> Value {
        self.tag(name, json!({"layers": [self.blob("application/wasm", wasm)]}))
    }

    /// Lists the referrers of one digest under another too.
    pub fn copy_referrers(&self, from: &str, to: &str) {
        let referrers = &mut self.state.lock().unwrap().referrers;
        referrers.insert(to.into(), referrers[from].clone());
    }
}

impl State {
    fn answer(&mut self, request: Request) -> Response<Body> {
        self.seen.push(request.clone());
        if let Some(response) = self.hook.as_ref().and_then(|hook| hook(&request)) {
            return response;
        }
        let (path, digest) = (request.uri.path(), format!("sha256:{}", Digest::of(&request.body)));
        let last = path.rsplit('/').next().unwrap();
        let name = match path.strip_prefix("/v2/").and_then(|path| path.split_once("/manifests/")) {
            _ if last.starts_with("sha256:") => last.into(),
            Some((repository, tag)) => format!("{repository}:{tag}"),
            None => path.to_owned(),
        };
        match request.method {
            Method::POST => reply(202, &[("location", "/v2/upload?state=1")], ""),
            Method::PUT => {
                let manifest: Value = serde_json::from_slice(&request.body).unwrap_or_default();
                if let Some(subject) = manifest["subject"]["digest"].as_str() {
                    let entry =
                        json!({"digest": digest, "size": request.body.len(), "artifactType": manifest["artifactType"]});
                    self.referrers.entry(subject.into()).or_default().push(entry);
                }
                self.stored.extend([name, digest].map(|name| (name, request.body.to_vec())));
                reply(201, &[], "")
            }
            _ if path.contains("/referrers/") => {
                reply(200, &[], json!({"manifests": self.referrers.get(last)}).to_string())
            }
            _ => self.stored.get(&name).map_or_else(|| reply(404, &[], ""), |bytes| reply(200, &[], bytes.clone())),
        }
    }
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let head =
        headers.iter().fold(Response::builder().status(status), |head, (name, value)| head.header(*name, *value));
    head.body(body.into()).unwrap()
}
