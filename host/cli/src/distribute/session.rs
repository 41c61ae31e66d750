//! What the commands that fetch have in common: a trusted project, its marketplaces and the network.

use std::cell::OnceCell;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use toolcell_core::ceiling::{Ceilings, Origin};
use toolcell_core::config::{Config, Size};
use toolcell_core::lock::Pinned;
use toolcell_core::oci::Reference;
use toolcell_core::text::one_line;
use toolcell_core::{Digest, Result};
use toolcell_gate::{Home, Project, Sandbox, Source};
use toolcell_registry::{Admission, Known, Shelf, Transport};
use toolcell_store::Store;

use crate::context::{Context, compiler};
use crate::output::{YELLOW, note};

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Network {
    /// Use HTTP without TLS, also beyond this machine
    #[arg(long)]
    plain_http: bool,
}

impl Network {
    pub fn transport(self) -> Transport {
        Transport::new(self.plain_http, Some(Arc::new(downloading)))
    }
}

pub struct Session {
    pub project: Project,
    pub store: Store,
    pub transport: Transport,
    pub home: Home,
    sandbox: OnceCell<Sandbox>,
}

/// An artifact that loads, as the lock would hold it.
pub struct Candidate {
    pub pinned: Pinned,
    pub has_policy: bool,
}

impl Session {
    /// An untrusted config has no say over whose signatures count, or where the user's logins go.
    pub async fn open(context: &Context, network: Network) -> Result<Self> {
        let (project, store) = (context.project().await?, context.store()?);
        Ok(Self { project, store, transport: network.transport(), home: Home::find()?, sandbox: OnceCell::new() })
    }

    pub fn admission(&self) -> Admission<'_> {
        self.project.admission(&self.home, &self.store)
    }

    pub fn sandbox(&self) -> Result<&Sandbox> {
        match self.sandbox.get() {
            Some(sandbox) => Ok(sandbox),
            None => self.home.sandbox(compiler()).map(|sandbox| self.sandbox.get_or_init(|| sandbox)),
        }
    }

    /// The newest index of each marketplace. Fetching them brings their revocations.
    pub async fn markets(&self) -> Result<Vec<Known>> {
        let known = self.admission().markets.refresh(&self.transport).await.into_iter().collect::<Result<Vec<_>>>()?;
        for Known { stale, index, .. } in &known {
            stale.iter().for_each(|it| warn(&format!("{}; the index of {} stays in force", it.message, index.built)));
        }
        Ok(known)
    }

    /// Refuses what would not load under the name `name`, before anybody is asked about it.
    pub fn check_ceilings(&self, name: &str, Pinned { source, component, .. }: &Pinned) -> Result<()> {
        let bare = Config::parse(&format!("tools.x.source = 'oci://{source}'"), "the new section")?;
        let origin = Origin::Oci(source.to_string(), Some(*component));
        let (ceilings, root) = (Ceilings::current()?, self.project.root());
        bare.tools.into_values().try_for_each(|mut it| ceilings.bound_section(name, &mut it, &origin, root).map(drop))
    }

    /// Fetches `source`, at `digest` if one is given, and loads it in an empty cell to see what it declares.
    /// Where several publishers have signed it, the one that was `reviewed` stays.
    pub async fn examine(
        &self,
        source: &Reference,
        digest: Option<Digest>,
        reviewed: Option<&Pinned>,
    ) -> Result<Candidate> {
        let admission = self.admission();
        let artifact = admission.pull(&self.transport, source, digest).await.map_err(|error| error.at(source))?;
        let file = admission.shelf.keep(&artifact)?;
        let component = self.sandbox()?.load(Source::File(file.clone())).await.map_err(|error| error.at(source))?;
        if component.digest() != artifact.component {
            return Err(Shelf::damaged(&file));
        }
        let known = reviewed.and_then(|pinned| pinned.publisher.as_ref());
        let same = artifact.publishers().find(|it| known.is_some_and(|known| known.signer == it.signer));
        let pinned = Pinned {
            source: source.clone(),
            digest: artifact.digest,
            component: artifact.component,
            publisher: same.or(artifact.publishers().next()).cloned(),
            listing: None,
            declaration: component.declaration(),
        };
        Ok(Candidate { pinned, has_policy: artifact.has_policy })
    }
}

pub fn warn(text: &str) {
    note(format_args!("{YELLOW}warning{YELLOW:#}: {}", one_line(text)));
}

/// Shows a download: as one line that is rewritten on a terminal, and elsewhere as a line for each quarter.
fn downloading(name: &str, done: u64, total: u64) {
    /// Below this, one line is enough for a log.
    const LARGE: u64 = 8 << 20;
    static SHOWN: AtomicU64 = AtomicU64::new(0);
    let (percent, is_terminal) = (done * 100 / total.max(1), io::stderr().is_terminal());
    let step = if is_terminal { percent } else { u64::from(total >= LARGE) * (percent / 25) };
    if SHOWN.swap(step, Ordering::Relaxed) == step && done > 0 {
        return;
    }
    let part = if done == 0 { String::new() } else { format!(": {percent}%") };
    let line = format!("downloading {name:.40} ({}){part}", Size(total));
    match is_terminal {
        true => _ = write!(io::stderr(), "\r{:76}\r", if done < total { &line } else { "" }),
        false => note(line),
    }
}

/// For `doctor`: each publisher and marketplace, with what was found. It uses no network.
pub async fn diagnose(project: &Project, home: &Home, store: &Store) -> Vec<(String, Result<String>)> {
    let admission = project.admission(home, store);
    let mut found: Vec<_> = admission.publishers().map(|(name, id)| (format!("publishers.{name}"), id)).collect();
    for (name, known) in project.config.marketplaces.keys().zip(admission.markets.stored().await) {
        let state = known.map(|known| match known {
            Some(Known { index, .. }) => format!("its index of {} is known", index.built),
            None => "its index has not been fetched; `toolcell index refresh` does that".into(),
        });
        found.push((format!("marketplaces.{name}"), state));
    }
    found
}
