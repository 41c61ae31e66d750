//! Every route, and the OpenAPI document that is made from them.

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::api::shapes::Failure;
use super::{ApiError, App, api, door};

#[derive(OpenApi)]
#[openapi(
    info(title = "toolcell", description = "Sandboxed tools, and the agents that use them."),
    components(schemas(Failure))
)]
struct Frame;

/// All of these are behind the door.
fn routes() -> OpenApiRouter<App> {
    let routes = OpenApiRouter::with_openapi(Frame::openapi());
    let protocols =
        [crate::mcp::http::routes(), crate::openai::routes(), crate::a2a::routes(), crate::telemetry::routes()];
    let routes = protocols.into_iter().fold(routes, OpenApiRouter::merge);
    routes.merge(api::routes()).merge(crate::console::routes())
}

pub fn router(app: App) -> Router {
    let (router, described) = routes().split_for_parts();
    let document = Bytes::from(complete(json!(described)).to_string());
    router
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], document)))
        .fallback(async |method, uri| no_route(StatusCode::NOT_FOUND, &method, &uri))
        .method_not_allowed_fallback(async |method, uri| no_route(StatusCode::METHOD_NOT_ALLOWED, &method, &uri))
        // The door has its own.
        .layer(DefaultBodyLimit::disable())
        .layer(axum::middleware::from_fn(crate::telemetry::observe))
        .with_state(app)
}

fn no_route(status: StatusCode, method: &Method, uri: &Uri) -> ApiError {
    let message = format!("there is no route `{}`", clip(&format!("{method} {}", uri.path()), 200));
    ApiError::new(status, Error::new(Code::NotFound, message).hint("`GET /openapi.json` lists them"))
}

/// Adds what the door does for every route.
fn complete(mut document: Value) -> Value {
    document["components"]["securitySchemes"] = json!({"bearer": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"bearer": []}]);
    let schema = json!({"$ref": "#/components/schemas/Failure"});
    let failure = json!({"description": "A refusal or a failure", "content": {"application/json": {"schema": schema}}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            let Some(responses) = operation.get_mut("responses").and_then(Value::as_object_mut) else { continue };
            responses.entry("default").or_insert_with(|| failure.clone());
            if door::OPEN.contains(&path.as_str()) {
                operation["security"] = json!([]);
            }
        }
    }
    document
}
