//! The audit chain on a store that replicas share.
//!
//! A record is committed to an inbox, with whatever goes along with it, so no call waits for the end of the
//! chain. Whoever comes next moves all that has gathered onto the chain: a writer a moment later, or any reader.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use toolcell_core::Result;

use crate::database::sql;
use crate::{Durability, Statement, Store};

/// Records gather for this long, so that one write chains many.
const DELAY: Duration = Duration::from_millis(100);
const BATCH: i64 = 2000;

impl Store {
    pub(crate) async fn post(
        &self,
        entry: &str,
        salt: Option<Vec<u8>>,
        arguments: Option<&str>,
        mut along: Vec<Statement>,
    ) -> Result<()> {
        along.push(sql!(
            "INSERT INTO audit_inbox (entry, salt, arguments) VALUES ($1, $2, $3)",
            entry,
            salt,
            arguments
        ));
        self.db.run(along, Durability::Machine).await?;
        if !self.chaining.swap(true, Ordering::AcqRel) {
            let store = self.unfenced();
            tokio::spawn(async move {
                // One replica at a time, since each would read and hash what all have written.
                let _turn = loop {
                    tokio::time::sleep(DELAY).await;
                    if let Some(turn) = store.try_lock("chain").await.transpose() {
                        break turn;
                    }
                };
                store.chaining.store(false, Ordering::Release);
                // What a failure leaves is safe where it is.
                let _ = store.chain().await;
            });
        }
        Ok(())
    }

    /// Puts every record that was written before now on the chain.
    pub(crate) async fn chain(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let _turn = self.head.lock().await;
        let newest = self.query_one(sql!("SELECT COALESCE(MAX(id), 0) FROM audit_inbox")).await?;
        let newest = newest.map_or(Ok(0), |row| row.int(0))?;
        loop {
            // In this order: if the head still stands at the write, nobody has taken these rows.
            let mut head = self.chained_head().await?;
            let waiting = sql!("SELECT id, entry FROM audit_inbox WHERE id <= $1 ORDER BY id LIMIT $2", newest, BATCH);
            let (mut places, first) = (vec![], head.seq + 1);
            for row in self.query(waiting).await? {
                head = head.then(row.text(1)?);
                places.push(json!({ "id": row.int(0)?, "seq": head.seq, "hash": head.hash.to_string() }));
            }
            if places.is_empty() {
                return Ok(());
            }
            // Whoever does not get the first place touches no other row, so that two cannot wait for each other.
            let write = sql!(
                "WITH place AS (
                     SELECT id, seq, decode(hash, 'hex') AS hash
                     FROM json_to_recordset($1::json) AS given (id BIGINT, seq BIGINT, hash TEXT)
                 ), won AS (
                     INSERT INTO audit (seq, entry, hash, salt, arguments)
                     SELECT seq, entry, hash, salt, arguments FROM place JOIN audit_inbox USING (id) WHERE seq = $2
                     ON CONFLICT DO NOTHING RETURNING seq
                 ), moved AS (
                     DELETE FROM audit_inbox USING place WHERE audit_inbox.id = place.id AND EXISTS (SELECT FROM won)
                     RETURNING seq, entry, hash, salt, arguments
                 ), rest AS (
                     INSERT INTO audit (seq, entry, hash, salt, arguments) SELECT * FROM moved WHERE seq > $2
                 ) SELECT seq FROM won",
                json!(places).to_string(),
                first
            );
            if self.query_one(write).await?.is_some() && (places.len() as i64) < BATCH {
                return Ok(());
            }
        }
    }
}
