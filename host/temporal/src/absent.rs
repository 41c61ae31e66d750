//! What stands in for the client in a build without the SDK.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolcell_core::Result;

use crate::{Settings, Signal, Work};

/// There is none in this build.
pub enum Temporal {}

#[expect(missing_docs, reason = "the real client has them")]
impl Temporal {
    pub async fn connect(_: Settings) -> Result<Self> {
        Err(crate::not_built())
    }

    pub fn task_queue(&self) -> &str {
        match *self {}
    }

    pub async fn workers(&self) -> Result<usize> {
        match *self {}
    }

    pub async fn signal(&self, _: i64, _: Signal) -> Result<()> {
        match *self {}
    }

    pub async fn work(&self, _: Arc<dyn Work>, _: &CancellationToken) -> Result<()> {
        match *self {}
    }
}
