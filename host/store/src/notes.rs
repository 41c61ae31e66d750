//! Values that replicas leave for one another, until they expire. Only a [shared](Store::is_shared) store has them.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toolcell_core::{Digest, Result};

use crate::database::sql;
use crate::{Store, json, millis, now};

impl Store {
    /// Leaves a note under a name that has none.
    pub async fn leave_note(&self, name: Digest, value: &impl Serialize, lifetime: Duration) -> Result<()> {
        let insert = sql!(
            "WITH swept AS (
                 DELETE FROM notes WHERE name IN (
                     SELECT name FROM notes WHERE expires <= $3 ORDER BY expires LIMIT 16 FOR UPDATE SKIP LOCKED
                 )
             ) INSERT INTO notes VALUES ($1, $2, $3 + $4)",
            name,
            json(value)?,
            now(),
            millis(lifetime)
        );
        self.apply(vec![insert]).await.map(drop)
    }

    /// A note, and how long it has left.
    pub async fn note<T: DeserializeOwned>(&self, name: Digest) -> Result<Option<(T, Duration)>> {
        let select = sql!("SELECT value, expires - $2 FROM notes WHERE name = $1 AND expires > $2", name, now());
        let row = self.query_one(select).await?;
        row.map(|row| Ok((row.json(0)?, Duration::from_millis(row.int(1)?.unsigned_abs())))).transpose()
    }

    /// Removes a note. Of all who try, one gets it.
    pub async fn take_note<T: DeserializeOwned>(&self, name: Digest) -> Result<Option<T>> {
        let delete = sql!("DELETE FROM notes WHERE name = $1 AND expires > $2 RETURNING value", name, now());
        self.query_one(delete).await?.map(|row| row.json(0)).transpose()
    }

    /// Changes a note, with no other change lost, and gives it a new lifetime. `None` if it is gone.
    pub async fn change_note<T: Serialize + DeserializeOwned>(
        &self,
        name: Digest,
        lifetime: Duration,
        change: impl Fn(&mut T),
    ) -> Result<Option<T>> {
        loop {
            let select = sql!("SELECT value FROM notes WHERE name = $1 AND expires > $2", name, now());
            let Some(row) = self.query_one(select).await? else { return Ok(None) };
            let mut value: T = row.json(0)?;
            change(&mut value);
            let update = sql!(
                "UPDATE notes SET value = $3, expires = $4 WHERE name = $1 AND value = $2",
                name,
                row.text(0)?,
                json(&value)?,
                now() + millis(lifetime)
            );
            if self.apply(vec![update.guard()]).await? {
                return Ok(Some(value));
            }
        }
    }
}
