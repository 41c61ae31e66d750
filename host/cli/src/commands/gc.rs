//! `toolcell gc`

use toolcell_core::Result;
use toolcell_core::config::Size;

use crate::Exit;
use crate::context::Context;

pub async fn run(context: &Context) -> Result<Exit> {
    let gone = context.gate().await?.collect().await?;
    context.output.success(&gone, || {
        let toolcell_gate::Collected { undo, results, requests, arguments, runs, cache_bytes } = gone;
        format!(
            "Deleted the undo data of {undo} calls, {results} stored results, {requests} stored responses, \
             the arguments of {arguments} records, {runs} runs and {} of compiled code.",
            Size(cache_bytes)
        )
    })
}
