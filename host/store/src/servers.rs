//! What the servers that share a store tell each other.

use std::time::Duration;

use toolcell_core::{Digest, Error, Result};

use crate::database::sql;
use crate::{Row, Store, millis, now, random};

impl Store {
    /// A random value that is the same for every server. The first to ask makes it.
    pub async fn server_secret(&self, name: &str) -> Result<Digest> {
        self.server_value(name, Digest(random())).await
    }

    /// The value under `name`, which becomes `first` if there is none.
    pub(crate) async fn server_value(&self, name: &str, first: Digest) -> Result<Digest> {
        self.apply(vec![sql!("INSERT INTO server_secrets VALUES ($1, $2) ON CONFLICT DO NOTHING", name, first)])
            .await?;
        let row = self.query_one(sql!("SELECT value FROM server_secrets WHERE name = $1", name)).await?;
        row.ok_or_else(|| Error::storage("read a server's secret", "it is gone"))?.digest(0)
    }

    /// Asks whichever server drives the run to stop it. The wish lapses after `patience`.
    pub async fn wish_stop(&self, run: i64, patience: Duration) -> Result<()> {
        let lapsed = sql!("DELETE FROM run_stops WHERE expires <= $1", now());
        let wish = sql!(
            "INSERT INTO run_stops VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET expires = $2",
            run,
            now() + millis(patience)
        );
        self.apply(vec![lapsed, wish]).await.map(drop)
    }

    /// Takes the wish back, so that it cannot stop a resume.
    pub async fn forget_stop(&self, run: i64) -> Result<()> {
        self.apply(vec![sql!("DELETE FROM run_stops WHERE run = $1", run)]).await.map(drop)
    }

    /// The caller and the id of each run that somebody wants stopped.
    pub async fn wished_stops(&self, project: &str) -> Result<Vec<(String, String)>> {
        // A cross join starts from the few wishes, and not from all the project's runs.
        let select = sql!(
            "SELECT caller, id FROM run_stops CROSS JOIN runs WHERE number = run AND project = $1 AND expires > $2",
            project,
            now()
        );
        self.query(select).await?.iter().map(|row: &Row| Ok((row.text(0)?.into(), row.text(1)?.into()))).collect()
    }
}
