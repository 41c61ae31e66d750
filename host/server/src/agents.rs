//! The agents, by the names that the protocols give them.

use toolcell_core::text::clip;
use toolcell_core::{Code, Error};

use crate::http::{ApiResult, App};

/// Stands for `[agent]`.
pub const MAIN: &str = "toolcell";

/// Those of `[agents]`.
pub fn names(_app: &App) -> Vec<String> {
    vec![]
}

/// The name, if it is one of `[agents]`.
pub fn find(app: &App, name: &str) -> Option<String> {
    names(app).into_iter().find(|own| own == name)
}

/// `None` is `[agent]`.
pub fn require(app: &App, name: &str) -> ApiResult<Option<String>> {
    let error = || Error::new(Code::NotFound, format!("there is no agent `{}`", clip(name, 100)));
    match find(app, name) {
        None if name != MAIN => Err(error().hint("`GET /v1/models` lists them").into()),
        found => Ok(found),
    }
}

/// The operator's description, if it may be `shown`.
pub fn description(_app: &App, _agent: Option<&str>, _shown: bool) -> String {
    "An agent whose tools run in a sandbox.".into()
}
