//! What runs a section's tools: a component in cells, or a remote server.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;
use toolcell_core::manifest::Manifest;
use toolcell_core::{Digest, Output, Result};
use toolcell_effects::files::View;
use toolcell_sandbox::{Component, Invocation};

use crate::flight::Flight;
use crate::remote::Remote;
use crate::requests::Attempt;

#[derive(Clone)]
pub enum Provider {
    Cell(Arc<Component>),
    Remote(Arc<Remote>),
}

/// A tool's provider, with arguments that fit the tool.
pub enum Bound {
    Cell(Arc<Component>, Invocation),
    Remote(Arc<Remote>, Value),
}

impl Provider {
    /// Of the component, or of the server's address and pinned definitions.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Cell(component) => component.digest(),
            Self::Remote(remote) => remote.digest,
        }
    }

    pub fn manifest(&self) -> &Manifest {
        match self {
            Self::Cell(component) => component.manifest(),
            Self::Remote(remote) => &remote.manifest,
        }
    }

    pub fn cell(&self) -> Option<&Arc<Component>> {
        match self {
            Self::Cell(component) => Some(component),
            Self::Remote(_) => None,
        }
    }

    /// Checks arguments, which `json` spells out, for the tool at position `tool` of the manifest.
    pub async fn bind(&self, tool: usize, arguments: &Value, json: &str) -> Result<Bound> {
        Ok(match self {
            Self::Cell(component) => Bound::Cell(component.clone(), component.bind(tool, arguments, json).await?),
            Self::Remote(remote) => {
                remote.checks[tool].arguments(&remote.manifest.tools[tool], arguments).boxed().await?;
                Bound::Remote(remote.clone(), arguments.clone())
            }
        })
    }
}

impl Bound {
    /// Makes attempt `number` of a call.
    pub async fn run(&self, flight: &Arc<Flight>, number: u32) -> Result<(Output, Option<View>)> {
        match self {
            Self::Cell(component, invocation) => Attempt::run(flight, component, invocation, number).await,
            Self::Remote(remote, arguments) => Ok((remote.call(flight, arguments).boxed().await?, None)),
        }
    }
}
