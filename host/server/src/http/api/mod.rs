//! The REST API. Each handler's comment and attribute are its entry in the OpenAPI document.

mod agents;
mod approvals;
mod audit;
mod events;
mod memory;
mod runs;
mod server;
mod sessions;
pub mod shapes;
mod timeline;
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
        .routes(routes!(timeline::run_timeline))
        .routes(routes!(agents::list_agents))
        .routes(routes!(agents::topology))
        .routes(routes!(undo::undo))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(sessions::list_sessions))
        .routes(routes!(sessions::get_session, sessions::delete_session))
        .routes(routes!(audit::search_record))
        .routes(routes!(audit::verify_record))
        .routes(routes!(audit::list_evals))
        .routes(routes!(audit::get_eval))
        .routes(routes!(memory::list_memories, memory::remember))
        .routes(routes!(memory::recall))
        .routes(routes!(memory::memory_timeline))
        .routes(routes!(memory::rollback))
        .routes(routes!(memory::forget))
}
