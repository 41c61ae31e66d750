//! Sessions. A session is the runs that share its name, so it stores no message of its own, and a
//! writer only ever adds a row: two of them cannot lose a turn.

use serde::Serialize;
use toolcell_core::Result;

use crate::database::sql;
use crate::runs::{Owner, RunRef};
use crate::{Row, Statement, Store};

/// A session in brief.
#[derive(Clone, Debug, Serialize)]
pub struct Session {
    /// What its owner calls it.
    pub name: String,
    /// The runs in its history.
    pub turns: i64,
    /// When a run of it was last at work, in milliseconds since 1970.
    pub updated: i64,
    /// The number of its newest run, which orders those with the same `updated`.
    pub newest: i64,
}

pub(crate) const JOIN: &str = "UPDATE runs SET turn = 1 + (
        SELECT COALESCE(MAX(other.turn), 0) FROM runs AS other
        WHERE other.project = runs.project AND other.caller = runs.caller AND other.session = runs.session
    ) WHERE number = $1 AND session IS NOT NULL AND turn IS NULL";

/// Makes a run the newest turn of its session, unless it has had a place there before.
pub fn join(run: i64) -> Statement {
    Statement { sql: JOIN, ..sql!("", run) }
}

impl Store {
    /// The most recently used first.
    pub async fn sessions(&self, owner: &Owner) -> Result<Vec<Session>> {
        self.sessions_before(owner, (i64::MAX, i64::MAX), u32::MAX).await
    }

    /// A page of them, from after the session with this `updated` and `newest`.
    pub async fn sessions_before(
        &self,
        owner: &Owner,
        (updated, newest): (i64, i64),
        limit: u32,
    ) -> Result<Vec<Session>> {
        if let Some(redis) = self.relay() {
            return Box::pin(redis.sessions(owner, (updated, newest), limit)).await;
        }
        let select = sql!(
            "SELECT session, COUNT(NULLIF(turn, 0)), MAX(time), MAX(number) FROM runs
             WHERE project = $1 AND caller = $2 AND session IS NOT NULL GROUP BY session
             HAVING MAX(time) < $3 OR (MAX(time) = $3 AND MAX(number) < $4) ORDER BY 3 DESC, 4 DESC LIMIT $5",
            &owner.project,
            &owner.caller,
            updated,
            newest,
            limit
        );
        let session = |row: &Row| {
            Ok(Session { name: row.text(0)?.into(), turns: row.int(1)?, updated: row.int(2)?, newest: row.int(3)? })
        };
        self.query(select).await?.iter().map(session).collect()
    }

    /// The runs that make up a session's history, the newest first.
    pub async fn turns(&self, owner: &Owner, session: &str, limit: u32) -> Result<Vec<RunRef>> {
        if let Some(redis) = self.relay() {
            return Box::pin(redis.turns(owner, session, limit)).await;
        }
        let select = sql!(
            "SELECT number, id FROM runs WHERE project = $1 AND caller = $2 AND session = $3 AND turn > 0
             ORDER BY turn DESC, number DESC LIMIT $4",
            &owner.project,
            &owner.caller,
            session,
            limit
        );
        self.query(select).await?.iter().map(RunRef::read).collect()
    }

    /// Every run that was started in a session, the newest first, and whether it was taken back.
    pub async fn session_runs(&self, owner: &Owner, session: &str) -> Result<Vec<(RunRef, bool)>> {
        if let Some(redis) = self.relay() {
            return Box::pin(redis.session_runs(owner, session)).await;
        }
        let select = sql!(
            "SELECT number, id, turn FROM runs WHERE project = $1 AND caller = $2 AND session = $3 ORDER BY number DESC",
            &owner.project,
            &owner.caller,
            session
        );
        let run = |row: &Row| Ok((RunRef::read(row)?, row.maybe(2, Row::int)? == Some(0)));
        self.query(select).await?.iter().map(run).collect()
    }

    /// Takes a run out of its session's history for good. Its journal stays.
    pub async fn take_back(&self, run: i64) -> Result<()> {
        if let Some(redis) = self.relay() {
            Box::pin(redis.take_back(run)).await?;
        }
        self.apply(vec![sql!("UPDATE runs SET turn = 0 WHERE number = $1", run)]).await.map(drop)
    }
}
