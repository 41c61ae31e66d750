//! The packages in `wit/memory` and `wit/sql`. Each is one function that takes JSON to the [`Host`](crate::Host).

use toolcell_core::text::clip;
use toolcell_core::{Code, Error};
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::cell::Cell;

const MAX_ARGUMENTS: usize = 16 << 20;
const MAX_OPERATION: usize = 100;

/// Something that the host keeps, and that a cell can only send requests to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Memory,
    Sql,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Failure {
    message: String,
    kind: Option<String>,
    retryable: bool,
}

impl From<Error> for Failure {
    fn from(Error { code, message, hint, retryable, .. }: Error) -> Self {
        let message = hint.map_or_else(|| message.clone(), |hint| format!("{message}; {hint}"));
        Self { message, kind: Some(code.to_string()), retryable }
    }
}

pub fn add_to_linker(linker: &mut Linker<Cell>) -> wasmtime::Result<()> {
    for (name, service) in [("toolcell:memory/host@1.0.0", Service::Memory), ("toolcell:sql/host@1.0.0", Service::Sql)]
    {
        linker.instance(name)?.func_wrap_async(
            "request",
            move |store: StoreContextMut<Cell>, (operation, arguments): (String, String)| {
                let host = store.data().host.clone();
                Box::new(async move {
                    if arguments.len() > MAX_ARGUMENTS {
                        let error = Error::new(Code::Limit, "the tool sent the host more than 16 MiB at once");
                        return Err(error.hint("ask it for less").into());
                    }
                    let reply = match host {
                        Some(host) => host.service(service, clip(&operation, MAX_OPERATION).into(), arguments).await,
                        None => Err(Error::new(Code::Denied, "nothing can be reached during `describe`")),
                    };
                    Ok((reply.map_err(Failure::from),))
                })
            },
        )?;
    }
    Ok(())
}
