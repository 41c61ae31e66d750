//! The tools of a request.

use std::sync::Arc;

use toolcell_core::ToolInfo;

/// A list of tools. Build it once per run: it keeps each provider's form of the list.
#[derive(Debug, Default)]
pub struct Tools {
    list: Vec<Arc<ToolInfo>>,
}

impl Tools {
    /// Keeps the order, which the prompt cache depends on.
    pub fn new(tools: impl IntoIterator<Item = Arc<ToolInfo>>) -> Self {
        Self { list: tools.into_iter().collect() }
    }

    /// The empty list.
    pub fn none() -> &'static Self {
        static NONE: Tools = Tools { list: Vec::new() };
        &NONE
    }

    /// The tools as they were given.
    pub fn list(&self) -> &[Arc<ToolInfo>] {
        &self.list
    }
}
