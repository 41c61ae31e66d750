//! What every request passes before it is routed: Host, Origin, identity, limits. A route cannot opt out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{self as names, HeaderValue};
use http::request::Parts;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};
use toolcell_core::config::server::Limits;
use toolcell_core::{Code, Error};
use tower::ServiceExt;

use super::auth::Refusal;
use super::extract::header;
use super::limits::{Permit, Weight};
use super::lobby::Seat;
use super::origin::{check_host, check_origin};
use super::unread::Unread;
use super::{ApiError, ApiResult, App, sign_in};

/// All that can be read with no token: the probes, and the documents that tell a client how to get one.
pub const OPEN: &[&str] = &[
    "/healthz",
    "/readyz",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/agent-card.json",
    "/.well-known/agent.json",
];

/// How many bodies of the largest size may be in memory, for one caller and for all.
const BODIES: (u64, u64) = (16, 64);
/// A smaller answer fits in the socket's buffer, so it waits for no reader.
const LARGE_ANSWER: u64 = 64 << 10;
/// A body earns a second beyond the timeout for this many bytes, so a slow line will do and a trickle will not.
const BYTES_A_SECOND: f64 = 32_768.0;

pub async fn enter(app: App, router: Router, peer: IpAddr, seat: Arc<Seat>, request: Request<Incoming>) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut shared_with = None;
    let mut response = match admit(&app, peer, &seat, &mut parts, body, &mut shared_with).await {
        Ok(Admitted::Answered(response)) => response,
        Ok(Admitted::Open) => route(router, parts, Bytes::new()).await,
        Ok(Admitted::Caller { body, place, bytes }) => {
            let held = (place, app.0.work.token());
            route(router, parts, body).await.map(|body| match body.size_hint().exact() {
                Some(size) if size <= LARGE_ANSWER => body,
                // It counts as a request, and as its caller's bytes, until it has been read.
                Some(size) => Body::new(Unread { body, held: Some((held, bytes[0].beside(size))) }),
                // A stream counts as a request until it ends.
                None => Body::new(body.map_frame(move |frame| {
                    let _held = &held;
                    frame
                })),
            })
        }
        Err(failure) => refuse(&app, &parts, failure),
    };
    let headers = response.headers_mut();
    for (name, value) in [
        (names::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (names::CACHE_CONTROL, "no-store"),
        (names::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if let Some(origin) = shared_with {
        headers.insert(names::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(names::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        headers.append(names::VARY, HeaderValue::from_static("origin"));
    }
    response
}

enum Admitted {
    Answered(Response),
    Open,
    Caller { body: Bytes, place: Permit, bytes: Arc<Weight> },
}

async fn route(router: Router, parts: Parts, body: Bytes) -> Response {
    let Ok(response) = router.oneshot(Request::from_parts(parts, Body::from(body))).await;
    response
}

async fn admit(
    app: &App,
    peer: IpAddr,
    seat: &Seat,
    parts: &mut Parts,
    body: Incoming,
    shared_with: &mut Option<HeaderValue>,
) -> ApiResult<Admitted> {
    let version = app.version();
    let (auth, gate) = (&version.auth, version.host.gate());
    let config = &gate.project().config.server;
    let host = check_host(config, app.address().ip(), header(&parts.headers, "host")?.unwrap_or_default())?;
    if let Some(origin) = header(&parts.headers, "origin")?
        && check_origin(config, &host, origin)?
    {
        *shared_with = parts.headers.get(names::ORIGIN).cloned();
        if parts.method == Method::OPTIONS {
            return Ok(Admitted::Answered(preflight(parts)));
        }
    }

    let (path, reads) = (parts.uri.path(), matches!(parts.method, Method::GET | Method::HEAD));
    let caller = auth.caller(config, peer, &parts.headers).await;
    if reads && (OPEN.contains(&path) || sign_in::has_pass(app, path, &parts.headers)) {
        caller.map(|caller| parts.extensions.insert(caller)).ok();
        return Ok(Admitted::Open);
    }
    let mut caller = caller?;
    seat.take_place(&app.0.usage.connections, config.limits.connections.get())?;
    if app.stopping().is_cancelled() && !reads && !path.ends_with("/cancel") {
        return Err(ApiError::unavailable("the server is stopping"));
    }
    let (place, own) = app.0.usage.request(&caller, &config.limits, gate.store().redis()).await?;
    let mut bytes = [own, app.0.usage.bytes.empty()];
    let body = {
        let _work = app.0.work.token();
        read(body, &config.limits, &mut bytes).await?
    };
    // A body can take minutes. The rights of one config must not meet the policy of the next.
    let now = app.version();
    if !Arc::ptr_eq(&version, &now) {
        caller = Box::pin(now.auth.caller(&now.host.gate().project().config.server, peer, &parts.headers)).await?;
    }
    let bytes = Arc::new(bytes);
    (caller.yes, caller.weight) = (app.says_yes(), Arc::downgrade(&bytes));
    parts.extensions.insert(caller);
    Ok(Admitted::Caller { body, place, bytes })
}

/// A browser asks this, with no token, before it lets a page of another site send one.
fn preflight(parts: &Parts) -> Response {
    let allowed = [(names::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"), (names::ACCESS_CONTROL_MAX_AGE, "600")];
    let asked = parts.headers.get(names::ACCESS_CONTROL_REQUEST_HEADERS);
    let headers = asked.map(|asked| [(names::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())]);
    (StatusCode::NO_CONTENT, allowed, headers, ()).into_response()
}

async fn read(mut body: Incoming, limits: &Limits, [own, all]: &mut Weight) -> ApiResult<Bytes> {
    let (limit, began, mut whole) = (limits.body.0, Instant::now(), Vec::new());
    // A small limit on one body must not become a limit on the number of requests.
    let unit = limit.max(Limits::default().body.0);
    let mut take_own = |size| {
        let full = || ApiError::too_many("the caller has too many large requests or unread answers".into(), "body");
        own.grow(size, unit.saturating_mul(BODIES.0)).then_some(()).ok_or_else(full)
    };
    take_own(0)?;
    loop {
        if (whole.len() as u64).saturating_add(body.size_hint().lower()) > limit {
            let error = Error::new(Code::Limit, format!("the body is larger than {}", limits.body))
                .hint("send less, or raise `body` in [server.limits]");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        if body.is_end_stream() {
            return Ok(whole.into());
        }
        let earned = began + Duration::from_secs_f64(whole.len() as f64 / BYTES_A_SECOND);
        let frame = timeout_at(earned.min(Instant::now()) + limits.timeout.0, body.frame()).await.map_err(|_| {
            let error = Error::new(Code::Timeout, "the body came too slowly").hint("send it again");
            ApiError::new(StatusCode::REQUEST_TIMEOUT, error)
        })?;
        let Some(frame) = frame else { return Ok(whole.into()) };
        let frame = frame.map_err(|cause| ApiError::bad(format!("cannot read the body: {cause}"), "send it again"))?;
        let Ok(data) = frame.into_data() else { continue };
        let size = data.len() as u64;
        take_own(size)?;
        if !all.grow(size, unit.saturating_mul(BODIES.1)) {
            return Err(ApiError::unavailable("the server has too many large requests going on"));
        }
        whole.extend_from_slice(&data);
    }
}

fn refuse(app: &App, parts: &Parts, failure: ApiError) -> Response {
    app.count_refusal(failure.status);
    if failure.status != StatusCode::UNAUTHORIZED {
        return failure.into_response();
    }
    let mut challenge = String::from("Bearer realm=\"toolcell\"");
    if failure.error != ApiError::from(Refusal::Anonymous).error {
        challenge += ", error=\"invalid_token\"";
    }
    if app.gate().project().config.server.oidc.is_some() {
        let resource = if parts.uri.path() == "/mcp" { "/mcp" } else { "" };
        let url = format!("{}/.well-known/oauth-protected-resource{resource}", app.base_url(&parts.headers));
        challenge += &format!(", resource_metadata=\"{url}\"");
    }
    let page = (parts.method == Method::GET && sign_in::PAGES.contains(&parts.uri.path())).then(sign_in::page);
    let body = page.unwrap_or_else(|| failure.into_response());
    (StatusCode::UNAUTHORIZED, [(names::WWW_AUTHENTICATE, challenge)], body).into_response()
}
