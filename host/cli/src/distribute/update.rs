//! `toolcell update`

use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_core::config::{Oci, Source};
use toolcell_core::lock::{Listed, Lock, Pinned};
use toolcell_core::oci::Reference;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use toolcell_registry::{Known, Shelf};

use super::changes::{Changes, Kind, beyond};
use super::grant::Grant;
use super::session::{Candidate, Network, Session, warn};
use super::{add, document, review};
use crate::Exit;
use crate::context::Context;
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// The sections to update [default: all that come from a registry]
    names: Vec<String>,
    /// Move one section to this reference, such as another tag
    #[arg(long, value_name = "REF")]
    to: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Let `--yes` accept wider access too
    #[arg(long)]
    accept_wider: bool,
    /// Let `--yes` accept another publisher too
    #[arg(long)]
    accept_publisher: bool,
    #[command(flatten)]
    network: Network,
}

struct Update<'a> {
    name: &'a str,
    old: Option<&'a Arc<Pinned>>,
    new: Candidate,
    changes: Changes,
    grant: Grant,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let session = Session::open(context, args.network).await?;
    let (project, to) = (&session.project, args.to.as_deref().map(add::parse).transpose()?);
    let sections = chosen(&session, &args.names)?;
    if to.is_some() && args.names.len() != 1 {
        return Err(Error::config("`--to` is for one section").hint("write `toolcell update NAME --to REF`"));
    }
    let (markets, mut updates) = (session.markets().await?, vec![]);
    for (name, oci) in sections {
        updates.extend(Update::find(&session, &markets, name, oci, to.as_ref()).await?);
    }
    updates.iter().for_each(|update| note(update.describe()));
    let is_applied = !updates.is_empty() && !args.dry_run;
    if is_applied {
        if context.globals.yes {
            check_accepted(&updates, &args)?;
        }
        let consent = review::consent(context, "Apply it?", updates.iter().any(|it| it.grant.has_more())).await?;
        for Update { name, grant, .. } in &mut updates {
            grant.settle(name, &consent).await;
        }
        project.edit(&session.store, |text, lock| updates.iter().try_for_each(|it| it.apply(text, lock))).await?;
    }
    let fields = json!({"applied": is_applied, "updates": updates.iter().map(Update::to_json).collect::<Vec<_>>()});
    context.output.success(fields, || {
        let names = updates.iter().map(|update| format!("`{}`", update.name)).collect::<Vec<_>>().join(", ");
        match is_applied {
            _ if updates.is_empty() => "Everything is up to date.".into(),
            false => format!("Would update {names}."),
            true if project.root().join(Shelf::VENDOR).exists() => {
                format!("Updated {names}. Run `toolcell vendor` again.")
            }
            true => format!("Updated {names}."),
        }
    })
}

/// The sections on a registry: those that are named, or all.
pub fn chosen<'a>(session: &'a Session, names: &[String]) -> Result<Vec<(&'a str, &'a Oci)>> {
    let config = &session.project.config;
    for name in names {
        let section = config.tools.get(name).ok_or_else(|| add::no_such_section(name, config.tools.keys()))?;
        if !matches!(section.source, Source::Oci(_)) {
            let error = Error::config(format!("`{name}` comes from {}, not from a registry", section.source));
            return Err(error.hint("only an `oci://` source has versions; `toolcell pin` reviews a remote server"));
        }
    }
    Ok(config.artifacts().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name)).collect())
}

fn check_accepted(updates: &[Update], args: &Args) -> Result<()> {
    let (mut points, mut flags) = (vec![], vec![]);
    for Update { name, changes, .. } in updates {
        for change in changes.0.iter().filter(|change| change.wider) {
            let (is_accepted, flag) = match change.kind {
                Kind::Publisher => (args.accept_publisher, "`--accept-publisher`"),
                _ => (args.accept_wider, "`--accept-wider`"),
            };
            points.extend((!is_accepted).then(|| format!("`{name}`: {}", change.summary)));
            flags.extend((!is_accepted && !flags.contains(&flag)).then_some(flag));
        }
    }
    if points.is_empty() {
        return Ok(());
    }
    let points = clip(&points.join("; "), 2000).into_owned();
    Err(Error::new(Code::Unconfirmed, format!("`--yes` does not accept wider access or another publisher: {points}"))
        .hint(format!("nothing was changed; review it at a terminal without `--yes`, or add {}", flags.join(" and "))))
}

impl<'a> Update<'a> {
    /// `None` when the section is up to date.
    async fn find(
        session: &'a Session,
        markets: &[Known],
        name: &'a str,
        oci: &Oci,
        to: Option<&Reference>,
    ) -> Result<Option<Self>> {
        // The entry counts even if the source has been edited, so that an edit is no way around the review.
        let old = session.project.config.lock.tools.get(name);
        let listed = oci.pinned.as_ref().and_then(|pinned| pinned.listing.as_ref()).filter(|_| to.is_none());
        let new = match listed {
            None => session.examine(to.unwrap_or(&oci.reference), None, old.map(Arc::as_ref)).await?,
            Some(listed) => {
                let market = markets.iter().find(|market| market.name == listed.marketplace);
                let Some((market, tool)) = market.and_then(|it| Some((it, it.index.listing(&listed.name)?))) else {
                    // A revoked tool is left out of the index too, and is anything but up to date.
                    let digests: Vec<_> = old.iter().flat_map(|old| [old.digest, old.component]).collect();
                    session.admission().markets.check(&digests).await.map_err(|error| match error.code {
                        Code::Denied => error.at(format_args!("`{name}`")).hint(format!(
                            "no other version is listed; run `toolcell remove {name}`, or `toolcell update {name} --to REF`"
                        )),
                        _ => error,
                    })?;
                    let Listed { marketplace, .. } = listed;
                    warn(&format!("`{name}` stays as it is: `{marketplace}` no longer lists it; `--to REF` moves it"));
                    return Ok(None);
                };
                let mut new = session.examine(&tool.reference, Some(tool.digest), old.map(Arc::as_ref)).await?;
                new.pinned.listing = Some(Listed { serial: market.index.serial, ..listed.clone() });
                new
            }
        };
        let is_same = |old: &Arc<Pinned>| **old == Pinned { listing: old.listing.clone(), ..new.pinned.clone() };
        if oci.pinned.as_ref().is_some_and(is_same) {
            return Ok(None);
        }
        session.check_ceilings(name, &new.pinned)?;
        let changes = old.map(|old| Changes::between(old, &new.pinned)).unwrap_or_default();
        // Only what is new is proposed: the user has had their say on the rest.
        let asked = new.pinned.declaration.capabilities.as_ref();
        let gained =
            asked.zip(old.and_then(|old| old.declaration.capabilities.as_ref())).map(|(new, old)| beyond(new, old));
        let grant = Grant::propose(&gained.unwrap_or_default(), &new.pinned.source, session.project.root());
        Ok(Some(Self { name, old, new, changes, grant }))
    }

    fn describe(&self) -> String {
        if self.old.is_none() {
            return review::describe(&self.new) + &format!("\nIt gets what [tools.{}] grants already.\n", self.name);
        }
        let is_quiet = self.grant.granted.is_empty() && self.grant.withheld.is_empty();
        let grant = if is_quiet { String::new() } else { self.grant.describe(self.name) };
        review::heading(&self.new) + &self.changes.describe() + &grant
    }

    fn apply(&self, text: &mut String, lock: &mut Lock) -> Result<()> {
        if lock.tools.insert(self.name.into(), self.new.pinned.clone().into()).as_ref() != self.old {
            return Err(add::changed_meanwhile(self.name));
        }
        document::update(text, self.name, &self.new.pinned.source, &self.grant.granted)
    }

    fn to_json(&self) -> Value {
        let Self { name, old, new, changes, grant } = self;
        let digest = |pinned: &Pinned| format!("sha256:{}", pinned.digest);
        json!({
            "name": name, "source": new.pinned.source, "from": old.map(|old| digest(old)), "to": digest(&new.pinned),
            "changes": changes, "granted": grant.granted, "withheld": grant.withheld,
        })
    }
}
