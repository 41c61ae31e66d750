//! Every name resolves to loopback here, and requests go only to servers that a test started.

mod ceiling;
mod connections;
mod decisions;
mod secrecy;
mod server;
mod tls;

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use toolcell_core::Env;
use toolcell_core::config::Config;
use toolcell_core::manifest::Capabilities;

use super::*;
use crate::secrets::Secrets;

const TOKEN: &str = "dummy-0123456789/+";

fn network(variables: &[(&str, &str)]) -> Network {
    let resolver: Resolver = Arc::new(|name| {
        let found = if name == "unknown.test" {
            Err(std::io::Error::other("no such name"))
        } else {
            Ok(vec![Ipv4Addr::LOCALHOST.into()])
        };
        Box::pin(async { found })
    });
    Network::with_resolver(&variables.iter().copied().collect(), resolver)
}

fn grants_with(section: &str, declared: &Capabilities, network: Network) -> Grants {
    let config = Config::parse(&format!("[tools.t]\nsource = 't.wasm'\n{section}"), "toolcell.toml").unwrap();
    let env: Env = [("TOKEN", TOKEN)].into_iter().collect();
    let secrets = Secrets::new(env, Path::new("unused"), Path::new("unused"));
    Grants::new(config.sections().next().unwrap().1, declared, secrets, network).unwrap()
}

fn grants(section: &str) -> Grants {
    grants_with(section, &Capabilities::everything(), network(&[]))
}

/// `METHOD URL`, a line for each header, and the body after an empty line.
fn request(text: &str) -> http::Request<Bytes> {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let (method, url) = lines.next().unwrap().split_once(' ').unwrap();
    let builder = http::Request::builder().method(method).uri(url);
    let builder = lines
        .map(|line| line.split_once(": ").unwrap())
        .fold(builder, |b, (name, value)| b.header(name, value.as_bytes()));
    builder.body(Bytes::copy_from_slice(body.as_bytes())).unwrap()
}

fn prepare(grants: &Grants, text: &str) -> Outgoing {
    grants.prepare(request(text), false).unwrap_or_else(|refusal| panic!("{text}: {refusal:?}"))
}

fn denial(grants: &Grants, text: &str) -> Denial {
    match grants.prepare(request(text), false) {
        Err(Refusal::Denied(denial)) => denial,
        other => panic!("{text}: {other:?}"),
    }
}

fn fatal(grants: &Grants, request: http::Request<Bytes>) -> Error {
    match grants.prepare(request, false) {
        Err(Refusal::Fatal(error)) => error,
        other => panic!("{:?}", other.map(|outgoing| outgoing.url)),
    }
}

async fn send(grants: &Grants, text: &str) -> Result<Response, SendError> {
    let outgoing = prepare(grants, text);
    let key = outgoing.is_write.then_some("host-key");
    grants.send(outgoing, key).await
}

async fn body(response: Response) -> Result<String, BodyError> {
    let pieces: Vec<Bytes> = response.body.try_collect().await?;
    Ok(String::from_utf8(pieces.concat()).unwrap())
}

async fn fetch(grants: &Grants, text: &str) -> String {
    body(send(grants, text).await.unwrap()).await.unwrap()
}
