//! Reading a project's `.env`, and deciding which of its faults can be passed over.

use std::path::Path;

use toolcell_core::config::Config;
use toolcell_core::config::provider::Predefined;
use toolcell_core::config::store::StoreConfig;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result, file};

use crate::dotenv::{self, Dotenv};

const FORM: &str = "write NAME=value in UTF-8, with no curly quotes, its quotes closed and no ${…}";

/// The variables that it sets. No message repeats a line, which may hold a secret.
pub fn read(path: &Path) -> Result<Vec<(String, String)>> {
    if !path.is_file() {
        return Ok(vec![]);
    }
    let name = one_line(&path.to_string_lossy()).into_owned();
    let bytes = file::read(path, Config::MAX_BYTES)
        .map_err(|cause| Error::config(format!("cannot read {name}: {cause}")).hint("mend it, or move it away"))?;
    let (text, _) = file::decode_lossy(&bytes);
    let (Dotenv { pairs, unused }, lines) = (dotenv::parse(&text), text.lines().collect::<Vec<_>>());
    let is_set = |variable: &str| {
        pairs.iter().any(|(own, _)| own == variable) || std::env::var_os(variable).is_some_and(|it| !it.is_empty())
    };
    let lost: Vec<_> = addresses().filter(|variable| !is_set(variable)).collect();
    for number in &unused {
        let start = lines.get(number - 1).and_then(|line| line.split('=').next()).unwrap_or_default().replace('\0', "");
        let mut words = start.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if let Some(variable) = words.find(|word| lost.iter().any(|variable| variable == word)) {
            let cause = format!("`{variable}` cannot be read, and without it your data would go somewhere else");
            return Err(Error::config(format!("{name}:{number}: {cause}")).hint(FORM));
        }
    }
    if let [first, others @ ..] = &unused[..] {
        let others = if others.is_empty() { String::new() } else { format!(", like {} more", others.len()) };
        tracing::warn!("{name}:{first} is not used{others}: {FORM}");
    }
    Ok(pairs)
}

/// The variables that lead prompts, keys or records away from a default place.
fn addresses() -> impl Iterator<Item = &'static str> {
    let providers = Predefined::ALL.iter().filter(|provider| provider.base_url.is_some());
    let proxies = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    providers.flat_map(|provider| provider.base_url_variables).copied().chain(proxies).chain([StoreConfig::VARIABLE])
}
