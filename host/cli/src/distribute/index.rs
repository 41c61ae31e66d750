//! `toolcell index build`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_core::lock::{Declaration, Pinned};
use toolcell_core::oci::{Reference, parse_digest};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Digest, Error, Result};
use toolcell_registry::index::{self, Index, Listing, Offer, Revocation};
use toolcell_registry::{files, page};

use super::changes::named_lists;
use super::session::{Network, Session, warn};
use super::{publish, review};
use crate::Exit;
use crate::commands::read_input;
use crate::context::Context;
use crate::output::timestamp;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a signed index and its page from a list of references
    Build(Args),
    /// Fetch the configured marketplaces' indexes, and with them their revocations
    Refresh(Network),
}

#[derive(clap::Args)]
pub struct Args {
    /// Files with one reference a line, - for stdin, or references themselves
    #[arg(value_name = "LIST", required_unless_present = "revoke")]
    lists: Vec<String>,
    /// The folder to write, and to take the last serial and revocations from
    #[arg(short, long, visible_alias = "output", value_name = "FOLDER", default_value = "marketplace")]
    out: PathBuf,
    /// Sign it with this private key: a file, or env://VARIABLE
    #[arg(long, value_name = "KEY")]
    sign_key: Option<String>,
    /// The page's heading [default: the last build's]
    #[arg(long)]
    title: Option<String>,
    /// Revoke a digest for good. With no list, the other tools stay as they are
    #[arg(long, value_name = "DIGEST [REASON]")]
    revoke: Vec<String>,
    #[command(flatten)]
    network: Network,
}

/// What the lists say.
#[derive(Default)]
struct Wanted {
    tools: BTreeMap<String, Reference>,
    revoked: BTreeMap<Digest, String>,
}

pub async fn build(context: &Context, args: Args) -> Result<Exit> {
    let (Wanted { tools: wanted, mut revoked }, last) = (Wanted::read(&args)?, last_build(&args.out)?);
    let key = publish::signing_key(args.sign_key.as_deref()).await?;
    let session = Session::open(context, args.network).await?;
    let earlier = last.as_ref().map_or(&[][..], |last| &last.tools);
    let mut tools = if args.lists.is_empty() { earlier.to_vec() } else { vec![] };
    for (name, reference) in wanted {
        tools.push(listing(name, session.examine(&reference, None, None).await?.pinned));
    }
    for Revocation { digest, reason } in last.iter().flat_map(|last| &last.revoked) {
        revoked.entry(*digest).or_insert_with(|| reason.clone());
    }
    // The same code must not come back under another manifest.
    for tool in tools.iter().chain(earlier) {
        let Some(reason) = revoked.get(&tool.digest).cloned() else { continue };
        revoked.entry(tool.component).or_insert(reason);
    }
    for tool in tools.extract_if(.., |tool| revoked.contains_key(&tool.component)) {
        warn(&format!("`{}` is left out, since {} is revoked", tool.name, tool.reference));
    }

    let now = toolcell_store::now();
    let index = Index {
        format: index::FORMAT.into(),
        title: args.title.or(last.as_ref().map(|last| last.title.clone())).unwrap_or("Tool marketplace".into()),
        // The time keeps it growing where the last build is not at hand.
        serial: now.max(last.map_or(0, |last| last.serial.saturating_add(1))),
        built: timestamp(now),
        tools,
        revoked: revoked.into_iter().map(|(digest, reason)| Revocation { digest, reason }).collect(),
    };
    let text = format!("{:#}\n", json!(index));
    if text.len() as u64 > index::MAX_BYTES {
        return Err(Error::config("the index would be larger than 32 MiB").hint("split it into several marketplaces"));
    }
    let signature = key.as_ref().map(|key| key.sign_file(text.as_bytes())).transpose()?;
    let page = page::render(&index, key.as_ref().map(|key| key.public_pem()).as_deref());
    files::write(&args.out.join("index.html"), page.as_bytes())?;
    files::write(&args.out.join(index::FILE_NAME), text.as_bytes())?;
    match &signature {
        Some(signature) => files::write(&args.out.join(index::SIGNATURE_NAME), signature.as_bytes())?,
        None => warn("nobody can use the index until it is signed: pass `--sign-key`, or run `cosign sign-blob` on it"),
    }
    let (folder, tools, revoked) = (args.out.to_string_lossy(), index.tools.len(), index.revoked.len());
    let fields = json!({"folder": folder, "serial": index.serial, "signed": signature.is_some(), "tools": tools, "revoked": revoked});
    context.output.success(fields, || {
        format!("Wrote {} ({tools} listed, {revoked} revoked). Host its files anywhere.", one_line(&folder))
    })
}

/// One that cannot be read stops the build, which would otherwise drop its revocations.
fn last_build(folder: &Path) -> Result<Option<Index>> {
    let file = folder.join(index::FILE_NAME);
    let read = || files::read(&file, index::MAX_BYTES).map_err(|cause| Error::config(cause.to_string()));
    let last = file.exists().then(|| Index::parse(&read()?)).transpose();
    last.map_err(|error| error.at(file.display()).hint("restore that file, or build into another folder"))
}

fn listing(name: String, Pinned { source, digest, component, publisher, declaration, .. }: Pinned) -> Listing {
    let brief = |text: &str| clip(text.trim(), 2000).into_owned();
    let offers = declaration.tools.iter().map(|(name, tool)| Offer {
        name: name.replace('-', "_"),
        effect: tool.effect,
        description: brief(&tool.description),
    });
    let tools: Vec<_> = offers.collect();
    let only = tools.first().filter(|_| tools.len() == 1).map(|tool| &tool.description);
    Listing {
        name,
        reference: source,
        digest,
        component,
        version: declaration.version.as_deref().map(|version| clip(version, 40).into()),
        description: declaration.description.as_ref().or(only).map(|text| brief(text)).unwrap_or_default(),
        publisher: publisher.map(|publisher| publisher.name),
        asks: review::asks(&declaration).iter().map(|ask| brief(ask)).collect(),
        kinds: kinds(&declaration),
        tools,
    }
}

fn kinds(declaration: &Declaration) -> Vec<String> {
    let Some(asked) = &declaration.capabilities else { return vec!["undeclared".into()] };
    let (lists, has_none) = (
        json!(asked),
        [asked.read.is_empty(), asked.write.is_empty(), asked.http.is_empty(), asked.secrets.is_empty()],
    );
    let named =
        named_lists(&lists).map(|(key, names)| (if key == "env" { "variables" } else { key }, names.is_empty()));
    let all = ["reads files", "writes files", "network", "secrets"].into_iter().zip(has_none).chain(named);
    all.filter(|(_, has_none)| !has_none).map(|(kind, _)| kind.replace('_', " ")).collect()
}

impl Wanted {
    fn read(args: &Args) -> Result<Self> {
        const FORMS: &str = "a line is `REF`, `NAME = REF` or `revoke sha256:… REASON`, and `#` starts a comment";
        let mut wanted = Self::default();
        for list in &args.lists {
            let is_reference = !Path::new(list).exists() && list.parse::<Reference>().is_ok();
            let text = if is_reference { list.clone() } else { read_input(list)? };
            for (number, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
                let place = if is_reference { String::new() } else { format!("{list}:{}: ", number + 1) };
                wanted.line(line.trim()).map_err(|cause| Error::config(format!("{place}{cause}")).hint(FORMS))?;
            }
        }
        for entry in &args.revoke {
            wanted
                .revoke(entry)
                .map_err(|cause| Error::config(cause).hint("`toolcell.lock` and the page show digests"))?;
        }
        // It would take every tool off the marketplace.
        if wanted.tools.is_empty() && wanted.revoked.is_empty() {
            return Err(Error::config("the list is empty").hint(FORMS));
        }
        Ok(wanted)
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        if let Some((_, rest)) =
            line.split_once(char::is_whitespace).filter(|(word, _)| word.eq_ignore_ascii_case("revoke"))
        {
            return self.revoke(rest);
        }
        let line = line.split('#').next().unwrap_or_default();
        if line.is_empty() {
            return Ok(());
        }
        let (name, reference) = line.split_once('=').map_or((None, line), |(name, rest)| (Some(name.trim()), rest));
        let reference: Reference = reference.trim().trim_matches(['"', '\'']).parse()?;
        let name = name.or(reference.repository.rsplit('/').next()).unwrap_or_default().to_lowercase();
        if !index::is_name(&name) {
            return Err(format!("`{}` is not 1 to 64 letters, digits, `.`, `_` and `-`", clip(&name, 100)));
        }
        match self.tools.insert(name.clone(), reference.clone()) {
            Some(other) if other != reference => Err(format!("both {other} and {reference} would be called `{name}`")),
            _ => Ok(()),
        }
    }

    fn revoke(&mut self, entry: &str) -> Result<(), String> {
        let (digest, reason) = entry.trim().split_once(char::is_whitespace).unwrap_or((entry.trim(), ""));
        self.revoked.insert(parse_digest(digest.rsplit('@').next().unwrap_or_default())?, reason.trim().into());
        Ok(())
    }
}
