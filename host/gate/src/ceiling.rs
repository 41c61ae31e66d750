//! Keeps every gate under the ceilings as they are now, however long ago it was opened.

use toolcell_core::ceiling::{Bounds, Ceilings, Origin};
use toolcell_core::config::{Section, Source};
use toolcell_core::http_rule::HttpRule;
use toolcell_core::{Code, Digest, Error, Result};
use toolcell_effects::files;
use toolcell_store::Store;

use crate::catalog::{Granted, Sections};
use crate::flight::Flight;
use crate::{Gate, Project};

impl Project {
    /// Where a source really is. `digest` is that of its component, once it has been read.
    pub fn origin(&self, source: &Source, digest: Option<Digest>) -> Origin {
        match source {
            Source::Builtin(name) => Origin::Builtin(name.clone()),
            Source::Oci(oci) => Origin::Oci(oci.reference.to_string(), digest),
            Source::Remote(url) => Origin::Remote(url.clone()),
            Source::File(path) => Origin::File(files::real_path(&self.root().join(path)), digest),
        }
    }
}

impl Gate {
    /// This gate, or one in its place if a ceiling has changed. Fails while a ceiling cannot be read.
    pub(crate) fn current(&self) -> Result<Self> {
        let (now, old) = (Ceilings::current()?, &*self.0);
        if now == old.ceilings {
            return Ok(self.clone());
        }
        let mut successor = old.successor.lock();
        if let Some(gate) = successor.as_ref().filter(|gate| gate.0.ceilings == now) {
            return Ok(gate.clone());
        }
        let sections = Sections::following(&old.project, Some(successor.as_ref().unwrap_or(self)))?;
        Ok(successor.insert(self.with(old.project.clone(), old.network.clone(), sections)?).clone())
    }

    /// Refuses a section whose source may not even be read.
    pub(crate) fn check_source(&self, section: &Section) -> Result<()> {
        let project = self.project();
        if self.0.ceilings.bounds_sources() {
            self.0.ceilings.check_source(&project.origin(&section.source, None), project.root())?;
        }
        Ok(())
    }

    /// Lowers a section's limits, and gives the bounds on the rest of it.
    pub(crate) fn bound(&self, name: &str, section: &mut Section, component: Digest) -> Result<Bounds> {
        if self.0.ceilings.iter().next().is_none() {
            return Ok(Bounds::default());
        }
        let origin = self.project().origin(&section.source, Some(component));
        self.0.ceilings.bound_section(name, section, &origin, self.project().root())
    }
}

impl Gate {
    /// What the ceilings take from the config, in plain words, each with its section.
    pub async fn taken_by_ceilings(&self) -> Vec<(String, String)> {
        let (mut taken, Ok(gate)) = (vec![], self.current()) else { return vec![] };
        for (name, written) in gate.project().config.sections() {
            let tools = gate.section(name).await.unwrap_or_default();
            let mut lines: Vec<_> = tools.first().map(|tool| grants_taken(&tool.granted, written)).unwrap_or_default();
            for tool in tools.iter().filter(|tool| tool.verdict.source().ceiling.is_some()) {
                let what = if tool.verdict.is_denied() { "is denied" } else { "always needs a person" };
                lines.push(format!("`{}` {what}: {}", tool.info.name, tool.verdict.rule()));
            }
            lines.extend(
                tools
                    .iter()
                    .flat_map(|tool| &tool.holds)
                    .map(|hold| format!("answers in advance are bounded by {}", hold.name)),
            );
            lines.sort();
            lines.dedup();
            taken.extend(lines.into_iter().map(|line| (name.to_owned(), line)));
        }
        taken
    }
}

fn grants_taken(granted: &Granted, written: &Section) -> Vec<String> {
    let mut lines: Vec<_> =
        granted.bounds.reached().map(|(key, bound)| format!("it is limited by {}", bound.name(key))).collect();
    lines.extend(granted.files.beyond_ceilings());
    for bound in granted.bounds.iter() {
        let is_beyond =
            |rule: &&HttpRule| bound.http.as_ref().is_some_and(|all| !all.iter().any(|most| most.covers(rule)));
        let rules = written.http.iter().filter(is_beyond);
        lines.extend(rules.map(|rule| format!("some or all of `{rule}` is {}", bound.outside("http"))));
    }
    lines.extend(granted.http.secrets_beyond_ceilings());
    lines
}

impl Flight {
    /// A ceiling's rate is for each caller and function of a source, so that no second section or project doubles it.
    pub async fn take_ceiling_rates(&self) -> Result<()> {
        let (granted, index, caller) = (&self.tool.granted, self.tool.index, &self.entry.caller);
        let counted = || format!("{} {index} by {caller}", granted.component.digest());
        take_rates(self.store(), &granted.bounds, &self.entry.tool, counted).await
    }
}

/// Counts a call of `tool` against each rate of `bounds`. Calls for which `counted` is the same share a count.
pub(crate) async fn take_rates(store: &Store, bounds: &Bounds, tool: &str, counted: impl Fn() -> String) -> Result<()> {
    for (rate, bound) in bounds.iter().filter_map(|bound| Some((bound.rate_limit?, bound))) {
        let name = format!("{rate} at {} for {}", bound.place("rate_limit"), counted());
        if let Some(wait) = store.take_rate(&name, rate).await? {
            let message = format!("`{tool}` is limited to {rate} by {}", bound.name("rate_limit"));
            let hint = format!("try again in {:.1} s", wait.as_secs_f32().max(0.1));
            return Err(Error { retryable: true, ..Error::new(Code::RateLimited, message).hint(hint) });
        }
    }
    Ok(())
}
