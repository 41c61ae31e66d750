//! The server itself: probes, discovery, and who the caller is.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use serde::Serialize;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::{Code, Error};
use utoipa::ToSchema;

use super::shapes::Done;
use crate::http::caller::Source;
use crate::http::{ApiError, ApiResult, App, Caller, Role};

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "server", responses((status = OK, body = Done)))]
pub async fn healthz() -> Json<Done> {
    Json(Done { ok: true })
}

/// Whether it should be sent requests
///
/// 503 while it drains, or cannot read its store, its Redis or a ceiling.
#[utoipa::path(get, path = "/readyz", tag = "server", responses((status = OK, body = Done)))]
pub async fn readyz(State(app): State<App>) -> ApiResult<Json<Done>> {
    if app.stopping().is_cancelled() {
        return Err(ApiError::unavailable("the server is stopping"));
    }
    // Anybody can ask, so the cause and its path stay here.
    app.gate().store().head().await.map_err(|_| {
        let error = Error::new(Code::Storage, "the store cannot be read").hint("`toolcell doctor` says why");
        Error { retryable: true, ..error }
    })?;
    if let Some(redis) = app.gate().store().redis() {
        let error = Error::new(Code::Storage, "Redis cannot be used").hint("`toolcell doctor` says why");
        redis.check().await.map_err(|_| Error { retryable: true, ..error })?;
    }
    Ceilings::current().map_err(|_| ApiError::unavailable("a ceiling cannot be read"))?;
    Ok(Json(Done { ok: true }))
}

/// As RFC 9728 has it.
#[derive(Serialize, ToSchema)]
pub struct ProtectedResource {
    resource: String,
    authorization_servers: Vec<String>,
    bearer_methods_supported: Vec<&'static str>,
}

fn metadata(app: &App, headers: &HeaderMap, path: &str) -> ApiResult<Json<ProtectedResource>> {
    let issuer = app.gate().project().config.server.oidc.as_ref().map(|oidc| oidc.issuer.0.clone());
    let none = || Error::new(Code::NotFound, "this server has no issuer").hint("send its token or a key as a bearer");
    Ok(Json(ProtectedResource {
        resource: app.base_url(headers) + path,
        authorization_servers: vec![issuer.ok_or_else(none)?],
        bearer_methods_supported: vec!["header"],
    }))
}

/// Who issues tokens for the server
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource", tag = "server",
    responses((status = OK, body = ProtectedResource)))]
pub async fn protected_resource(State(app): State<App>, headers: HeaderMap) -> ApiResult<Json<ProtectedResource>> {
    metadata(&app, &headers, "")
}

/// Who issues tokens for `/mcp`
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource/mcp", tag = "server",
    responses((status = OK, body = ProtectedResource)))]
pub async fn protected_mcp(State(app): State<App>, headers: HeaderMap) -> ApiResult<Json<ProtectedResource>> {
    metadata(&app, &headers, "/mcp")
}

#[derive(Serialize, ToSchema)]
pub struct Me {
    ok: bool,
    /// The name that policy and the record use.
    user: String,
    groups: Vec<String>,
    roles: Vec<Role>,
    approves_own: bool,
    /// `token`, `key`, `oidc` or `proxy`.
    source: &'static str,
    /// The name of the project's folder.
    project: String,
    version: &'static str,
    /// What the server honours beyond the plain routes, such as `dry_run`.
    features: Vec<&'static str>,
}

/// Who the server takes the caller for
#[utoipa::path(get, path = "/v1/me", tag = "server", responses((status = OK, body = Me)))]
pub async fn me(State(app): State<App>, caller: Caller) -> Json<Me> {
    Json(Me {
        ok: true,
        user: caller.id().into(),
        groups: caller.groups().into(),
        roles: [Role::Approver, Role::Auditor].into_iter().filter(|role| caller.has(*role)).collect(),
        approves_own: caller.approves_own(),
        source: match caller.source() {
            Source::Token => "token",
            Source::Key(_) => "key",
            Source::Oidc => "oidc",
            Source::Proxy => "proxy",
        },
        project: app.gate().project().root().file_name().unwrap_or_default().to_string_lossy().into(),
        version: env!("CARGO_PKG_VERSION"),
        features: vec!["dry_run"],
    })
}
