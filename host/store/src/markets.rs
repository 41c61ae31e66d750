//! The newest index of each marketplace, and what any index has revoked.

use toolcell_core::{Digest, Result};

use crate::Store;
use crate::database::sql;

/// A marketplace, whatever a project calls it.
pub struct Place {
    /// Who signs its index.
    pub signer: String,
    /// Where that is fetched from.
    pub location: String,
}

/// An index whose signature has been checked.
pub struct StoredIndex {
    /// Grows with each new index.
    pub serial: i64,
    /// Of the index.
    pub digest: Digest,
    /// As it was signed.
    pub index: Vec<u8>,
    /// Over the index.
    pub signature: Vec<u8>,
}

impl Store {
    /// The serial and the digest of the stored index.
    pub async fn index_head(&self, Place { signer, location }: &Place) -> Result<Option<(i64, Digest)>> {
        let head =
            sql!("SELECT serial, digest FROM market_indexes WHERE signer = $1 AND location = $2", signer, location);
        self.local().query_one(head).await?.map(|row| Ok((row.int(0)?, row.digest(1)?))).transpose()
    }

    /// The index that was last accepted from a marketplace.
    pub async fn index(&self, Place { signer, location }: &Place) -> Result<Option<StoredIndex>> {
        let whole = sql!(
            "SELECT serial, digest, body, signature FROM market_indexes WHERE signer = $1 AND location = $2",
            signer,
            location
        );
        let Some(row) = self.local().query_one(whole).await? else { return Ok(None) };
        let (index, signature) = (row.blob(2)?.into(), row.blob(3)?.into());
        Ok(Some(StoredIndex { serial: row.int(0)?, digest: row.digest(1)?, index, signature }))
    }

    /// Stores an index with its revocations, unless the stored one has the same serial or a higher.
    pub async fn keep_index(&self, place: &Place, new: StoredIndex, revoked: Vec<(Digest, String)>) -> Result<()> {
        let newer = sql!(
            "INSERT INTO market_indexes VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (signer, location)
             DO UPDATE SET serial = $3, digest = $4, body = $5, signature = $6 WHERE market_indexes.serial < $3",
            &place.signer,
            &place.location,
            new.serial,
            new.digest,
            new.index,
            new.signature
        );
        let revocations = revoked.into_iter().map(|(digest, reason)| {
            sql!("INSERT INTO revocations VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", &place.signer, digest, reason)
        });
        self.local().apply([newer.guard()].into_iter().chain(revocations).collect()).await.map(drop)
    }

    /// Why `signer` revoked `digest`, if it did.
    pub async fn revocation(&self, signer: &str, digest: Digest) -> Result<Option<String>> {
        let reason = sql!("SELECT reason FROM revocations WHERE signer = $1 AND digest = $2", signer, digest);
        self.local().query_one(reason).await?.map(|row| row.text(0).map(Into::into)).transpose()
    }

    /// The serial of every stored index. They change whenever a revocation arrives.
    pub async fn index_serials(&self) -> Result<Vec<i64>> {
        let rows = self.local().query(sql!("SELECT serial FROM market_indexes ORDER BY signer, location")).await?;
        rows.iter().map(|row| row.int(0)).collect()
    }
}
