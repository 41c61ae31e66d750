//! The way to a remote agent, which the ceilings bound as they would a remote server with one tool.

use toolcell_core::ceiling::{ASK_THE_ADMINISTRATOR, Bounds, Origin};
use toolcell_core::config::{A2a, Span};
use toolcell_core::manifest::Capabilities;
use toolcell_core::policy::Policy;
use toolcell_core::{Code, Error, Identity, Result};
use toolcell_effects::http::Grants;
use toolcell_store::Store;

use crate::Gate;
use crate::ceiling::take_rates;

/// What the ceilings leave of an agent's `a2a`.
pub struct Passage {
    /// How long a task is waited for.
    pub timeout: Span,
    bounds: Bounds,
    tool: String,
    origin: String,
    store: Store,
}

impl Gate {
    /// The requests that may go to the remote agent `name`, and its limits. Fails with `denied` if a ceiling
    /// denies it or wants a person, since nobody is asked before a remote agent is.
    pub fn passage_to(&self, name: &str, agent: &A2a, caller: Option<&Identity>) -> Result<(Grants, Passage)> {
        let (gate, mut section) = (self.current()?, agent.section.clone());
        let shared = &*gate.0;
        // As for a section, so that `fs_x` does not pass for a tool of `fs`.
        let name: String = name.to_ascii_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        let (tool, origin) = (format!("{name}_ask"), Origin::Remote(agent.card.clone()));
        let bounds = shared.ceilings.bound_section(&name, &mut section, &origin, shared.project.root())?;
        let ruling = bounds.rule(&Policy::default(), &[&tool], caller);
        let needs_a_person = |rule: &str| format!("it needs a person's yes, which a remote agent cannot get: {rule}");
        let refusal = match &ruling.verdict {
            verdict if verdict.is_denied() => Some(format!("as `{tool}`, it is denied: {}", verdict.rule())),
            verdict if verdict.is_confirmed() => Some(needs_a_person(&verdict.rule())),
            _ => ruling.holds.first().map(|hold| needs_a_person(&format!("{} does not cover `{tool}`", hold.name))),
        };
        if let Some(refusal) = refusal {
            return Err(Error::new(Code::Denied, refusal).hint(ASK_THE_ADMINISTRATOR));
        }
        let http = Grants::new(&section, &Capabilities::everything(), shared.secrets.clone(), shared.network.clone())?;
        let (origin, store) = (agent.card.origin().ascii_serialization(), gate.store().clone());
        Ok((http.under(&bounds), Passage { timeout: section.timeout, bounds, tool, origin, store }))
    }
}

impl Passage {
    /// Counts a message from `caller` against the ceilings' rates.
    pub async fn take_rates(&self, caller: &str) -> Result<()> {
        take_rates(&self.store, &self.bounds, &self.tool, || format!("{} by {caller}", self.origin)).await
    }

    /// The error for a task that has outlasted [`Self::timeout`].
    pub fn too_late(&self) -> Error {
        let error = Error::new(Code::Timeout, format!("it did not finish within {}", self.timeout));
        match self.bounds.reached().find(|(key, _)| *key == "timeout") {
            Some((key, bound)) => error.hint(format!("this is {}, which no config raises", bound.name(key))),
            None => error.hint("raise `a2a.timeout`"),
        }
    }
}
