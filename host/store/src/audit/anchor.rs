//! A head of the chain that was kept elsewhere.

use std::str::FromStr;

use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Digest, Error, Result};

use super::Head;
use crate::Store;
use crate::database::sql;

/// Written `RECORDS:HASH`, or as the hash alone.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    /// The record's place, if it was given.
    pub seq: Option<i64>,
    /// The record's hash.
    pub hash: Digest,
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Anchor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let anchor = || match text.split_once(':') {
            Some((seq, hash)) => {
                Some(Self { seq: Some(seq.parse().ok().filter(|seq| *seq >= 0)?), hash: hash.parse().ok()? })
            }
            None => Some(Self { seq: None, hash: text.parse().ok()? }),
        };
        anchor().ok_or_else(|| {
            Error::config(format!("`{}` is not a head of the chain", one_line(&clip(text, 100))))
                .hint("give what `toolcell audit head` printed, or a file that holds it")
        })
    }
}

impl Store {
    /// Verifies the whole chain, and that it still goes through `anchor`. Records after that are expected.
    pub async fn verify_against(&self, anchor: &Anchor) -> Result<Head> {
        let head = self.verify().await?;
        let select = match anchor.seq {
            Some(seq) => {
                sql!("SELECT 1 FROM audit WHERE seq = $1 AND seq <= $2 AND hash = $3", seq, head.seq, anchor.hash)
            }
            None => sql!("SELECT 1 FROM audit WHERE seq <= $1 AND hash = $2 LIMIT 1", head.seq, anchor.hash),
        };
        // Every chain starts from the head of the empty one.
        let is_start = anchor.hash == Head::default().hash && anchor.seq.unwrap_or_default() == 0;
        let cause = match anchor.seq {
            _ if is_start || self.query_one(select).await?.is_some() => return Ok(head),
            Some(seq) if seq > head.seq => {
                format!("was truncated: it has {} records, and the given head was record {seq}", head.seq)
            }
            Some(seq) => format!("was rebuilt: record {seq} does not have the given head's hash"),
            None => "was truncated or rebuilt: no record has the given head's hash".into(),
        };
        Err(Error::new(Code::Tampered, format!("the audit chain {cause}"))
            .hint("check that the head came from this state folder; if so, compare the store with a backup"))
    }
}
