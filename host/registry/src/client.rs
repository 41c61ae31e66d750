//! One repository on a registry, by the OCI distribution API.

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, LINK, LOCATION};
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use toolcell_core::oci::Reference;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Result};
use url::Url;

use crate::layout::{ACCEPTED, Descriptor, Document, MAX_MANIFEST};
use crate::login::Login;
use crate::transport::{Request, Transport, faulty, is_loopback, refused, too_large};

const MAX_ERROR: u64 = 64 << 10;
const MAX_REFERRER_PAGES: usize = 10;

pub struct Client<'a> {
    transport: &'a Transport,
    pub reference: &'a Reference,
    /// `pull`, or `pull,push`.
    actions: &'static str,
    root: OnceCell<Url>,
    login: OnceCell<Login>,
    authorization: Mutex<Option<HeaderValue>>,
}

impl<'a> Client<'a> {
    pub fn new(transport: &'a Transport, reference: &'a Reference, actions: &'static str) -> Self {
        let (root, login, authorization) = Default::default();
        Self { transport, reference, actions, root, login, authorization }
    }

    /// The registry's `/v2/`. On loopback it is plain HTTP, unless the server objects to that.
    async fn root(&self) -> Result<&Url> {
        let host =
            if self.reference.registry == "docker.io" { "registry-1.docker.io" } else { &self.reference.registry };
        let at = |scheme: &str| {
            Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|cause| Error::config(cause.to_string()))
        };
        let find = || async {
            let (plain, secure) = (at("http")?, at("https")?);
            if !is_loopback(&plain) {
                return Ok(if self.transport.plain_http { plain } else { secure });
            }
            let probe = async |url: &Url| self.transport.send(url, Request::new(Method::GET, url.clone())).await;
            match probe(&plain).await {
                Ok(response) if response.status() != StatusCode::BAD_REQUEST => Ok(plain),
                Ok(_) => Ok(secure),
                Err(error) if error.message.ends_with("does not answer") => Err(error),
                Err(error) => probe(&secure).await.map(|_| secure.clone()).map_err(|_| error),
            }
        };
        self.root.get_or_try_init(find).await
    }

    async fn request(&self, method: Method, path: &str) -> Result<Request> {
        let root = self.root().await?;
        let url = root.join(&format!("{}/{path}", self.reference.repository)).map_err(|cause| faulty(root, cause))?;
        Ok(Request::new(method, url))
    }

    /// Sends the request, and again with a login if the registry itself asks for one.
    async fn send(&self, request: Request) -> Result<Response> {
        let root = self.root().await?;
        let attempt = |mut request: Request| {
            let authorization = self.authorization.lock().clone().filter(|_| request.url.origin() == root.origin());
            request.headers.extend(authorization.map(|value| (AUTHORIZATION, value)));
            self.transport.send(root, request)
        };
        let response = attempt(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != root.origin() {
            return Ok(response);
        }
        let scope = format!("repository:{}:{}", self.reference.repository, self.actions);
        let answer = self.login().await.answer(self.transport, root, response.headers(), &scope).await?;
        *self.authorization.lock() = Some(answer);
        attempt(request).await
    }

    async fn login(&self) -> &Login {
        self.login.get_or_init(|| Login::find(&self.reference.registry)).await
    }

    async fn succeeded(&self, response: Response) -> Result<Response> {
        let (status, url) = (response.status(), response.url().clone());
        if status.is_success() {
            return Ok(response);
        }
        let body = self.transport.body(response, "the error", MAX_ERROR).await.unwrap_or_default();
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let detail = said["errors"][0]["message"].as_str().map(|text| format!(" (it says: {})", clip(text, 200)));
        let detail = detail.unwrap_or_default();
        Err(match status.as_u16() {
            401 | 403 if url.origin() == self.root().await?.origin() => self.login().await.denial(&detail),
            _ => refused(&url, status, &detail),
        })
    }

    /// The manifest or index under a tag or digest, if there is one.
    pub async fn manifest(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let request = self.request(Method::GET, &format!("manifests/{name}")).await?;
        let response = self.send(request.header(ACCEPT, ACCEPTED)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.transport.body(self.succeeded(response).await?, "the manifest", MAX_MANIFEST).await.map(Some)
    }

    pub async fn manifest_at(&self, digest: Digest) -> Result<Vec<u8>> {
        let name = format!("sha256:{digest}");
        checked(self.manifest(&name).await?.ok_or_else(|| self.missing(&name))?, digest, "manifest")
    }

    pub fn missing(&self, name: &str) -> Error {
        let Reference { registry, repository, .. } = self.reference;
        Error::new(Code::NotFound, format!("{registry} has no `{name}` in `{repository}`"))
            .hint("check the reference; a private repository may look like this until you log in")
    }

    /// A layer of at most `cap` bytes. With a `label`, its progress is shown.
    pub async fn blob(&self, layer: &Descriptor, cap: u64, label: Option<&str>) -> Result<Vec<u8>> {
        let (digest, size) = (layer.digest()?, layer.size);
        if size > cap {
            return Err(too_large("the layer", cap));
        }
        let response = self.send(self.request(Method::GET, &format!("blobs/sha256:{digest}")).await?).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(self.missing(&layer.digest));
        }
        let watch = |done| self.transport.progress.iter().zip(label).for_each(|(show, label)| show(label, done, size));
        match self.transport.watched_body(self.succeeded(response).await?, "the layer", size, watch).await {
            Err(error) if error.code == Code::Limit => {
                Err(tampered("layer", digest, "it is longer than its manifest says"))
            }
            bytes => checked(bytes?, digest, "layer"),
        }
    }

    /// What refers to `digest`, or `None` if the registry has no referrers API.
    pub async fn referrers(&self, digest: Digest) -> Result<Option<Vec<Descriptor>>> {
        let mut request = self.request(Method::GET, &format!("referrers/sha256:{digest}")).await?;
        let mut found = vec![];
        for _ in 0..MAX_REFERRER_PAGES {
            let response = self.send(request.clone()).await?;
            if response.status().is_client_error() || response.status() == StatusCode::NOT_IMPLEMENTED {
                return Ok(None);
            }
            let link = response.headers().get(LINK).and_then(|link| link.to_str().ok());
            let next = link.and_then(|link| request.url.join(link.split_once('<')?.1.split_once('>')?.0).ok());
            let page =
                self.transport.body(self.succeeded(response).await?, "the list of referrers", MAX_MANIFEST).await?;
            let Ok(page) = Document::parse(&page) else { return Ok(None) };
            found.extend(page.manifests.into_iter().flatten());
            let Some(next) = next else { break };
            request.url = next;
        }
        Ok(Some(found))
    }

    /// Uploads a layer, unless the registry has it.
    pub async fn put_blob(&self, bytes: Bytes) -> Result<()> {
        let digest = format!("sha256:{}", Digest::of(&bytes));
        if self.send(self.request(Method::HEAD, &format!("blobs/{digest}")).await?).await?.status().is_success() {
            return Ok(());
        }
        let begun = self.succeeded(self.send(self.request(Method::POST, "blobs/uploads/").await?).await?).await?;
        let location = begun.headers().get(LOCATION).and_then(|place| begun.url().join(place.to_str().ok()?).ok());
        let mut url = location.ok_or_else(|| faulty(begun.url(), "it does not say where to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &digest);
        let request = Request { body: Some(bytes), ..Request::new(Method::PUT, url) };
        self.succeeded(self.send(request.header(CONTENT_TYPE, "application/octet-stream")).await?).await.map(drop)
    }

    pub async fn put_manifest(&self, name: &str, media_type: &'static str, bytes: &[u8]) -> Result<()> {
        let request = self.request(Method::PUT, &format!("manifests/{name}")).await?;
        let request = Request { body: Some(Bytes::copy_from_slice(bytes)), ..request };
        self.succeeded(self.send(request.header(CONTENT_TYPE, media_type)).await?).await.map(drop)
    }
}

fn checked(bytes: Vec<u8>, digest: Digest, what: &str) -> Result<Vec<u8>> {
    match Digest::of(&bytes) {
        actual if actual == digest => Ok(bytes),
        actual => Err(tampered(what, digest, &format!("it has sha256:{actual}"))),
    }
}

fn tampered(what: &str, digest: Digest, how: &str) -> Error {
    Error::new(Code::Tampered, format!("the {what} that was sent does not match its digest sha256:{digest}: {how}"))
        .hint("it was damaged or tampered with, and nothing was kept; tell whoever runs the registry")
}
