//! What a project's config comes to, where no gate is needed.

use std::path::{Path, PathBuf};

use toolcell_core::config::SecretSource;
use toolcell_core::config::provider::{is_real_key, secret_variables};
use toolcell_core::{Error, Result};
use toolcell_effects::secrets::{Scrubber, Secrets};
use toolcell_gate::Project;
use toolcell_models::Providers;

/// The project's providers, with the keys in its environment.
pub fn providers(project: &Project) -> Providers {
    Providers::new(&project.config.providers, project.env())
}

/// Hides the tools' secrets and the providers' keys.
pub fn redactor(project: &Project, secrets: &Secrets) -> Scrubber {
    Scrubber::new(&secret_values(project, secrets))
}

/// What [`redactor`] hides.
pub(crate) fn secret_values(project: &Project, secrets: &Secrets) -> Vec<String> {
    let keys =
        secret_variables(&project.config.providers).filter(|name| project.env().get(name).is_some_and(is_real_key));
    let config = &project.config;
    let keys: Vec<_> = keys.map(|name| SecretSource::Env(name.into())).chain(config.server.secrets()).collect();
    let of_tools = config.tools.values().flat_map(|section| &section.secrets).map(|secret| &secret.from);
    of_tools
        .chain(config.connection_secrets())
        .chain(config.store.secrets())
        .chain(&config.engine.api_key)
        .chain(config.remote_agent_secrets())
        .chain(&keys)
        .filter_map(|source| secrets.read(source).ok())
        .collect()
}

/// The config's events file. Trust covers the path as it is written, so no link may lead it elsewhere.
pub fn events_file(project: &Project) -> Option<Result<PathBuf>> {
    let file = project.root().join(project.config.agent.events.as_ref()?);
    let is_link = |path: &&Path| path.starts_with(project.root()) && path.is_symlink();
    Some(match file.ancestors().find(is_link) {
        Some(link) => Err(Error::config(format!("`agent.events` goes through the link {}", link.display()))
            .hint("name the file by its real path")),
        None => Ok(file),
    })
}
