//! The REST API. Each handler's comment and attribute are its entry in the OpenAPI document.

mod approvals;
mod events;
mod runs;
mod server;
mod sessions;
pub mod shapes;
mod tools;
mod undo;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, sign_in};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(server::healthz))
        .routes(routes!(server::readyz))
        .routes(routes!(server::protected_resource))
        .routes(routes!(server::protected_mcp))
        .routes(routes!(server::me))
        .routes(routes!(sign_in::sign_in))
        .routes(routes!(tools::list_tools))
        .routes(routes!(tools::call_tool))
        .routes(routes!(runs::list_runs, runs::start_run))
        .routes(routes!(runs::get_run, runs::delete_run))
        .routes(routes!(runs::cancel_run))
        .routes(routes!(runs::resume_run))
        .routes(routes!(events::run_events))
        .routes(routes!(undo::undo))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(sessions::list_sessions))
        .routes(routes!(sessions::get_session, sessions::delete_session))
}
