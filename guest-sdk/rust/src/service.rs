//! Requests to what the host keeps: memories and database connections.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
#[cfg(not(target_family = "wasm"))]
pub(crate) use crate::testing::send;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    Memory,
    Sql,
}

#[inline(always)]
pub fn request<T: DeserializeOwned>(service: Service, operation: &str, arguments: &impl Serialize) -> Result<T> {
    Ok(serde_json::from_str(&send(service, operation, &serde_json::to_string(arguments)?)?)?)
}

#[cfg(target_family = "wasm")]
mod memory {
    wit_bindgen::generate!({ path: "wit/memory", world: "imports" });
}

#[cfg(target_family = "wasm")]
mod sql {
    wit_bindgen::generate!({ path: "wit/sql", world: "imports" });
}

/// Inlined, so that a component imports only the services that it uses.
#[cfg(target_family = "wasm")]
#[inline(always)]
pub fn send(service: Service, operation: &str, arguments: &str) -> Result<String> {
    let failure = |message, kind, retryable| crate::Failure { message, kind, retryable };
    match service {
        Service::Memory => memory::toolcell::memory::host::request(operation, arguments)
            .map_err(|error| failure(error.message, error.kind, error.retryable)),
        Service::Sql => sql::toolcell::sql::host::request(operation, arguments)
            .map_err(|error| failure(error.message, error.kind, error.retryable)),
    }
}
