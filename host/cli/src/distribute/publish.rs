//! `toolcell publish` and `toolcell keygen`

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use toolcell_core::command::{CommandManifest, section};
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::{Home, Kind, Source};
use toolcell_registry::{SigningKey, Upload, publish};

use super::add;
use super::session::{Network, warn};
use crate::Exit;
use crate::commands::read_input;
use crate::context::{Context, compiler};
use crate::terminal::Terminal;

const PASSWORD: &str = "COSIGN_PASSWORD";

#[derive(clap::Args)]
pub struct Args {
    /// The tool's .wasm file
    file: PathBuf,
    /// Where to push it, such as ghcr.io/acme/tool:1.0
    #[arg(value_name = "REF")]
    reference: String,
    /// Sign it with this private key: a file, or env://VARIABLE
    #[arg(long, value_name = "KEY")]
    sign_key: Option<String>,
    #[command(flatten)]
    network: Network,
}

pub async fn run(context: &Context, Args { file, reference, sign_key, network }: Args) -> Result<Exit> {
    let (reference, source) = (add::parse(&reference)?, Source::File(file.clone()));
    let key = signing_key(sign_key.as_deref()).await?;
    // Nothing is published that does not load.
    let component = Home::find()?.sandbox(compiler())?.load(source.clone()).await?;
    let mut wasm = source.read()?.into_owned();
    if let Some(beside) =
        CommandManifest::beside(&file).filter(|path| component.kind() == Kind::Command && path.exists())
    {
        wasm = section::embed(&wasm, &read_input(&beside.to_string_lossy())?)?;
    }
    let upload = Upload { wasm, declaration: &component.declaration(), imports: component.imports() };
    let digest = publish(&network.transport(), &reference, upload, key.as_ref()).await?;
    let signer = key.map(|key| key.id());
    let fields = json!({"reference": reference, "digest": format!("sha256:{digest}"), "signed": signer.is_some(), "signer": signer});
    context.output.success(fields, || {
        let signed =
            signer.map_or("It is not signed; `--sign-key` does that.".into(), |id| format!("Signed with the {id}."));
        format!("Published {}\n{signed}", reference.at(digest))
    })
}

pub async fn signing_key(name: Option<&str>) -> Result<Option<SigningKey>> {
    let Some(name) = name else { return Ok(None) };
    let text = match name.strip_prefix("env://") {
        // It is not repeated.
        _ if name.contains("PRIVATE KEY") => {
            return Err(
                Error::config("`--sign-key` names a key, and does not hold it").hint("give a file, or env://VARIABLE")
            );
        }
        Some(variable) => std::env::var(variable)
            .map_err(|_| Error::config(format!("`{variable}` is not set")).hint("set it to the key's text"))?,
        None => read_input(name)?,
    };
    let password =
        if SigningKey::is_encrypted(&text) { password(&["Password of the key: "]).await? } else { String::new() };
    SigningKey::parse(&text, &password).map(Some).map_err(|error| error.at(name))
}

/// From the variable, or typed at each prompt. With nobody to ask it is empty.
async fn password(prompts: &[&str]) -> Result<String> {
    let (given, mut typed) = (std::env::var(PASSWORD).ok(), vec![]);
    let Some(terminal) = Terminal::open().filter(|_| given.is_none()) else { return Ok(given.unwrap_or_default()) };
    for prompt in prompts {
        let line = terminal.hidden_line(prompt).await;
        typed.push(line.ok_or_else(|| Error::new(Code::Cancelled, "no password was typed").hint("run it again"))?);
    }
    typed.dedup();
    typed.pop().filter(|_| typed.is_empty()).ok_or_else(|| Error::config("the passwords differ").hint("run it again"))
}

pub async fn keygen(context: &Context, name: &str) -> Result<Exit> {
    let [private, public] = ["key", "pub"].map(|extension| format!("{}.{extension}", name.trim_end_matches(".key")));
    let (key, password) = (SigningKey::generate()?, password(&["Password for the new key: ", "Again: "]).await?);
    let create = |path: &str, mode: u32, text: String| {
        toolcell_core::file::create(path.as_ref(), mode, text.as_bytes())
            .map_err(|cause| Error::unwritable(path, &cause, "give another name; no key is ever replaced"))
    };
    create(&private, 0o600, key.encrypted_pem(&password)?)?;
    create(&public, 0o644, key.public_pem()).inspect_err(|_| _ = fs::remove_file(&private))?;
    if password.is_empty() {
        warn(&format!("the key has no password; set `{PASSWORD}` to give a new one any"));
    }
    context.output.success(json!({"private": private, "public": public, "signer": key.id()}), || {
        let (private, public) = (one_line(&private), one_line(&public));
        format!("Wrote {private}. Keep it secret, and outside any folder that a tool may read.\nWrote {public}, for your users.")
    })
}
