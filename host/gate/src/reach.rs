//! What a tool asks for and what it is given, for showing.

use serde::Serialize;
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Identity, Result};

use crate::Gate;

/// One section. What its tools can do is at most what is both declared and granted.
#[derive(Clone, Debug, Serialize)]
pub struct Reach {
    /// As in `[tools.NAME]`.
    pub name: String,
    /// Where its tools come from.
    pub source: String,
    /// False for a remote server.
    pub sandboxed: bool,
    /// Of the component, or of a remote server's pinned definitions.
    pub digest: String,
    /// What the component asks for.
    pub declared: Capabilities,
    /// What the section gives.
    pub granted: Grants,
    /// Its caps, under their keys in the config.
    pub limits: serde_json::Value,
}

/// A section's grants, as written. No value of a variable or a secret is among them.
#[derive(Clone, Debug, Serialize)]
pub struct Grants {
    /// Folders and files.
    pub read: Vec<String>,
    /// Includes reading.
    pub write: Vec<String>,
    /// What is hidden inside them.
    pub hide: Vec<String>,
    /// Rules.
    pub http: Vec<String>,
    /// Names.
    pub env: Vec<String>,
    /// Where each comes from, and where it is sent.
    pub secrets: Vec<String>,
    /// Namespaces.
    pub memories: Vec<String>,
    /// Connections.
    pub sql_read: Vec<String>,
    /// Includes reading.
    pub sql_write: Vec<String>,
}

impl Gate {
    /// Describes the section of a tool.
    pub async fn reach_of(&self, tool: &str, identity: Option<&Identity>) -> Result<Reach> {
        let granted = self.find(tool, identity).await?.granted.clone();
        let section = &granted.section;

        let [memory, disk, output] = [section.memory, section.disk, section.output].map(|size| size.to_string());
        Ok(Reach {
            name: granted.name.clone(),
            // A URL's query may hold a key.
            source: section.source.to_string().split('?').next().unwrap_or_default().into(),
            sandboxed: !section.source.is_remote(),
            digest: format!("sha256:{}", granted.component.digest()),
            declared: granted.component.manifest().capabilities.clone(),
            granted: Grants {
                read: section.read.clone(),
                write: section.write.clone(),
                hide: section.hide.iter().map(|glob| glob.as_str().into()).collect(),
                http: section.http.iter().map(ToString::to_string).collect(),
                env: section.env.keys().cloned().collect(),
                secrets: section.secrets.iter().map(|secret| format!("{} to {}", secret.from, secret.to)).collect(),
                memories: section.memories.clone(),
                sql_read: section.sql_read.clone(),
                sql_write: section.sql_write.clone(),
            },
            limits: serde_json::json!({
                "timeout": section.timeout.to_string(), "memory": memory, "disk": disk, "output": output,
                "requests": section.requests, "rate_limit": section.rate_limit.map(|rate| rate.to_string()),
            }),
        })
    }
}
