//! The access that the user has agreed to, for each config file.

use toolcell_core::Result;
use toolcell_core::access::Access;

use crate::database::sql;
use crate::{Store, json};

impl Store {
    /// What the config at this path is trusted with.
    pub async fn trusted(&self, config: &str) -> Result<Option<Access>> {
        self.local()
            .query_one(sql!("SELECT access FROM trust WHERE config = $1", config))
            .await?
            .map(|row| row.json(0))
            .transpose()
    }

    /// Trusts the config at this path with `access`, in place of what it had.
    pub async fn trust(&self, config: &str, access: &Access) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO trust VALUES ($1, $2) ON CONFLICT (config) DO UPDATE SET access = $2",
            config,
            json(access)?
        );
        self.local().apply(vec![upsert]).await.map(drop)
    }

    /// Withdraws trust from the config at this path.
    pub async fn distrust(&self, config: &str) -> Result<()> {
        self.local().apply(vec![sql!("DELETE FROM trust WHERE config = $1", config)]).await.map(drop)
    }
}
