//! How a browser gets the console's files, which it cannot ask for with a header.
//!
//! It trades the token for a cookie. A cookie reaches every port of its host, so this one opens the static files
//! and nothing else: the API takes none, and another site's request has nothing to ride on.

use std::sync::LazyLock;

use axum::Json;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::{CONTENT_SECURITY_POLICY, COOKIE, SET_COOKIE};
use subtle::ConstantTimeEq;
use toolcell_core::Digest;

use super::App;
use super::api::shapes::Done;

/// Where the body of a 401 is the page that asks for the token.
pub const PAGES: [&str; 2] = ["/", "/sign-in"];

const PAGE: &str = include_str!("sign_in.html");

pub fn page() -> Response {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let [script, style] = ["script", "style"].map(|tag| {
            let rest = PAGE.split_once(&format!("<{tag}>")).unwrap_or_default().1;
            BASE64_STANDARD.encode(Digest::of(rest.split_once(&format!("</{tag}>")).unwrap_or_default().0).0)
        });
        format!(
            "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; \
             img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
    });
    ([(CONTENT_SECURITY_POLICY, POLICY.as_str())], Html(PAGE)).into_response()
}

/// Its name has the port, so that two servers on one host do not replace each other's.
fn cookie(app: &App) -> String {
    format!("toolcell-console-{}={}", app.address().port(), app.0.pass)
}

/// Whether the request is for one of the console's files, and has the cookie.
pub fn has_pass(app: &App, path: &str, headers: &HeaderMap) -> bool {
    let mut given = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    (path == "/" || path.starts_with("/console/")) && {
        // Whatever its name, since another replica may listen on another port.
        let own = app.0.pass.to_string();
        given.any(|pair| {
            let value = pair.trim_ascii().rsplit(|byte| *byte == b'=').next().unwrap_or_default();
            value.ct_eq(own.as_bytes()).into()
        })
    }
}

/// Let this browser load the console
///
/// Sets a cookie that opens the console's static files. No other route takes it.
#[utoipa::path(post, path = "/v1/console/sign-in", tag = "server", responses((status = OK, body = Done)))]
pub async fn sign_in(State(app): State<App>) -> Response {
    let is_secure = app.gate().project().config.server.url.as_ref().is_some_and(|url| url.origin.starts_with("https:"));
    let cookie =
        format!("{}; Path=/; HttpOnly; SameSite=Strict{}", cookie(&app), if is_secure { "; Secure" } else { "" });
    ([(SET_COOKIE, cookie)], Json(Done { ok: true })).into_response()
}
