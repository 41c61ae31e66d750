//! What `init --template` writes: a config, and sample databases for it to work on at once.

use std::path::Path;

use toolcell_core::{Error, Result};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Template {
    /// An agent that knows one database
    Data,
    /// An agent with a persona and an objective, over two databases that share a key
    Coworker,
}

const SHOP: (&str, &str) = ("shop.db", include_str!("templates/shop.sql"));
const SUPPORT: (&str, &str) = ("support.db", include_str!("templates/support.sql"));

impl Template {
    /// The config up to `[agent]`, and the lines for that table.
    pub fn config(self) -> (&'static str, &'static str) {
        let text = match self {
            Self::Data => include_str!("templates/data.toml"),
            Self::Coworker => include_str!("templates/coworker.toml"),
        };
        text.split_once("[agent]\n").unwrap_or((text, ""))
    }

    /// A question that the samples can answer.
    pub fn question(self) -> &'static str {
        match self {
            Self::Data => "Which customer has spent the most?",
            Self::Coworker => "Which of our best customers have open tickets?",
        }
    }

    /// Creates the sample databases. A file that is already there is left as it is.
    pub fn create_samples(self, folder: &Path) -> Result<()> {
        let samples: &[_] = match self {
            Self::Data => &[SHOP],
            Self::Coworker => &[SHOP, SUPPORT],
        };
        for (name, script) in samples.iter().filter(|(name, _)| folder.join(name).symlink_metadata().is_err()) {
            rusqlite::Connection::open(folder.join(name)).and_then(|file| file.execute_batch(script)).map_err(
                |cause| Error::config(format!("cannot write {name}: {cause}")).hint("run it in a folder of your own"),
            )?;
        }
        Ok(())
    }
}
