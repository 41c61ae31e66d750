//! The web console's files. They hold no data: the pages read that from the API, as their caller.

use axum::routing::get;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, REFERRER_POLICY};
use utoipa_axum::router::OpenApiRouter;

use crate::http::App;

/// Nothing inline and nothing from elsewhere. With no Trusted Types policy, no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

/// Each file's path, media type and text.
macro_rules! files {
    ($($kind:literal: $($name:literal)+;)+) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../console/", $name))),)+)+]
    };
}

pub(crate) fn routes() -> OpenApiRouter<App> {
    let index = ("/", "text/html; charset=utf-8", include_str!("../console/index.html"));
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css" "pages.css";
        "text/javascript; charset=utf-8":
            "main.js" "api.js" "dom.js" "format.js" "widgets.js" "markdown.js"
            "call.js" "question.js" "turn.js" "schema-form.js"
            "pages/chat.js" "pages/approvals.js" "pages/runs.js" "pages/tools.js"
            "pages/topology.js" "pages/record.js" "pages/memory.js" "pages/evals.js";
    };
    files.into_iter().chain([index]).fold(OpenApiRouter::new(), |routes, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
            (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        ];
        routes.route(path, get(async move || (headers, text)))
    })
}
