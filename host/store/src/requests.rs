//! The journal of write requests, which keeps each from being sent twice.
//!
//! A row is `sent` from just before its request leaves. It becomes `answered` with the response, or
//! `resolved` by an operator. `diverged` is an answered row that a retry failed to match.

use serde::{Deserialize, Serialize};
use toolcell_core::{Digest, Result};

use crate::audit::Entry;
use crate::database::sql;
use crate::{Lock, Row, Statement, Store, json, now};

/// The `n`-th write request of a key, or of a call that has none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// The key, or what stands for one.
    pub owner: Digest,
    /// Counts from 0.
    pub n: u32,
}

/// The response to a write request, as it is kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Response {
    /// The HTTP status.
    pub status: u16,
    /// Their bytes are kept as Latin-1.
    pub headers: Vec<(String, String)>,
    /// Why the body is not whole, if it is not.
    pub broken: Option<String>,
    /// With secrets scrubbed from it.
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// A write request in the journal.
#[derive(Clone, Debug, Serialize)]
pub struct Request {
    /// Its place there.
    #[serde(skip)]
    pub slot: Slot,
    /// Of its method, URL and body.
    #[serde(skip)]
    pub fingerprint: Digest,
    /// The call that sent it.
    pub call_id: String,
    /// The run that the call is part of.
    pub run_id: Option<String>,
    /// The tool's name.
    pub tool: String,
    /// The HTTP method.
    pub method: String,
    /// Without any secret.
    pub url: String,
    /// What has become of it.
    pub state: State,
    /// When it was sent or resolved, in milliseconds since 1970.
    pub time: i64,
}

/// What has become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It may have left, and no response is recorded.
    Sent,
    /// Its response is recorded.
    Answered,
    /// It was answered, and a retry would send something else.
    Diverged,
    /// An operator said that it happened; its response serves a request of the same kind in its slot.
    Resolved,
}

fn request(row: &Row) -> Result<Request> {
    Ok(Request {
        slot: Slot { owner: row.digest(0)?, n: row.int(1)?.try_into().unwrap_or(u32::MAX) },
        call_id: row.text(2)?.into(),
        run_id: row.maybe(3, Row::text)?.map(Into::into),
        tool: row.text(4)?.into(),
        fingerprint: row.digest(5)?,
        method: row.text(6)?.into(),
        url: row.text(7)?.into(),
        state: match row.text(8)? {
            "answered" => State::Answered,
            "diverged" => State::Diverged,
            "resolved" => State::Resolved,
            _ => State::Sent,
        },
        time: row.int(9)?,
    })
}

/// The owner of the journal of a call that has no key.
pub fn keyless(call_id: &str) -> Digest {
    Digest::of_parts(&[b"call", call_id.as_bytes()])
}

/// Journals a request that `call` is about to send. It goes into the transaction that records the intent.
pub fn intend(slot: Slot, call: &Entry, fingerprint: Digest, method: &str, url: &str) -> Statement {
    sql!(
        "INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'sent', NULL, NULL, $10, $11)
         ON CONFLICT (owner, n) DO UPDATE SET call_id = $4, time = $10",
        slot.owner,
        slot.n,
        &call.project,
        &call.call_id,
        call.run_id.as_ref(),
        &call.tool,
        fingerprint,
        method,
        url,
        now(),
        &call.caller
    )
}

/// Records the response to a request.
pub fn answer(slot: Slot, response: &Response) -> Result<Statement> {
    Ok(sql!(
        "UPDATE requests SET state = 'answered', head = $3, body = $4 WHERE owner = $1 AND n = $2",
        slot.owner,
        slot.n,
        json(response)?,
        response.body.clone()
    ))
}

/// Settles a request as having happened. A response that was recorded stays.
pub fn resolve(slot: Slot, response: &Response) -> Result<Statement> {
    Ok(sql!(
        "UPDATE requests SET state = 'resolved', head = COALESCE(head, $3), body = COALESCE(body, $4), time = $5
         WHERE owner = $1 AND n = $2",
        slot.owner,
        slot.n,
        json(response)?,
        response.body.clone(),
        now()
    ))
}

/// Notes whether the latest attempt's request differed from the one that was answered.
pub fn diverge(slot: Slot, differs: bool) -> Statement {
    sql!(
        "UPDATE requests SET state = $3 WHERE owner = $1 AND n = $2 AND state IN ('answered', 'diverged')",
        slot.owner,
        slot.n,
        if differs { "diverged" } else { "answered" }
    )
}

/// Frees a slot whose request did not happen.
pub fn forget(slot: Slot) -> Statement {
    sql!("DELETE FROM requests WHERE owner = $1 AND n = $2", slot.owner, slot.n)
}

impl Store {
    /// Held while a call has effects under way. It tells a request in flight from one in doubt.
    pub async fn lock_call(&self, call_id: &str) -> Result<Lock> {
        self.lock(&format!("call {call_id}")).await
    }

    /// The requests journaled under a key, in order.
    pub async fn requests_of(&self, owner: Digest) -> Result<Vec<Request>> {
        let select = sql!(
            "SELECT owner, n, call_id, run_id, tool, fingerprint, method, url, state, time FROM requests
             WHERE owner = $1 ORDER BY n",
            owner
        );
        self.query(select).await?.iter().map(request).collect()
    }

    /// The requests of a call, with those of its earlier attempts, or of a run.
    pub async fn requests_by(&self, owner: &crate::runs::Owner, id: &str) -> Result<Vec<Request>> {
        let select = sql!(
            "SELECT DISTINCT owner, n, call_id, run_id, tool, fingerprint, method, url, state, time FROM (
                 SELECT * FROM requests WHERE run_id = $2 AND caller = $4
                 UNION ALL SELECT * FROM requests WHERE call_id = $2 OR owner = $3
                 UNION ALL SELECT requests.* FROM keys JOIN requests ON owner = id WHERE succeeded_as = $2
             ) AS found WHERE project = $1 AND $4 IN (caller, 'local')
             ORDER BY time, n",
            &owner.project,
            id,
            keyless(id),
            &owner.caller
        );
        self.query(select).await?.iter().map(request).collect()
    }

    /// The recorded response, if there is one.
    pub async fn response_of(&self, slot: Slot) -> Result<Option<Response>> {
        let select = sql!(
            "SELECT head, body FROM requests WHERE owner = $1 AND n = $2 AND head IS NOT NULL",
            slot.owner,
            slot.n
        );
        let row = self.query_one(select).await?;
        let response = |row: Row| {
            Ok(match row.maybe(1, Row::blob)? {
                Some(body) => Response { body: body.into(), ..row.json(0)? },
                None => Response { broken: Some("the recorded response is no longer kept".into()), ..row.json(0)? },
            })
        };
        row.map(response).transpose()
    }

    /// Sets the journal of a call with no key aside under `same_call`, for as long as its question waits.
    pub async fn set_aside(&self, owner: Digest, same_call: Digest, approval_id: &str) -> Result<()> {
        // An identical call may have left a journal there, which this one replaces.
        let mut batch = self.in_turn(&same_call.to_string());
        batch.extend([
            sql!("UPDATE requests SET owner = $2 WHERE owner = $1", same_call, keyless(&crate::new_id())),
            sql!("UPDATE requests SET owner = $2 WHERE owner = $1", owner, same_call).guard(),
            sql!("UPDATE approvals SET key = $2 WHERE id = $1", approval_id, same_call),
        ]);
        self.apply(batch).await.map(drop)
    }

    /// Gives `owner` the journal that was [set aside](Self::set_aside), unless another call has taken it.
    pub async fn take_over(&self, same_call: Digest, owner: Digest) -> Result<Vec<Request>> {
        let update = sql!(
            "UPDATE requests SET owner = $2
             WHERE owner = $1 AND EXISTS (SELECT 1 FROM approvals WHERE key = $1 AND expires > $3)
             RETURNING owner, n, call_id, run_id, tool, fingerprint, method, url, state, time",
            same_call,
            owner,
            now()
        );
        self.query(update).await?.iter().map(request).collect()
    }

    /// A project's requests that wait for an operator.
    pub async fn in_doubt(&self, project: &str) -> Result<Vec<Request>> {
        self.abandoned(sql!(
            "SELECT owner, n, call_id, run_id, tool, fingerprint, method, url, state, time FROM requests
             WHERE project = $1 AND state IN ('sent', 'diverged') ORDER BY time",
            project
        ))
        .await
    }

    /// The unanswered requests, under any key, that are identical to a new one.
    pub async fn twins_in_doubt(&self, project: &str, fingerprint: Digest) -> Result<Vec<Request>> {
        self.abandoned(sql!(
            "SELECT owner, n, call_id, run_id, tool, fingerprint, method, url, state, time FROM requests
             WHERE project = $1 AND fingerprint = $2 AND state = 'sent'",
            project,
            fingerprint
        ))
        .await
    }

    /// Those of the selected requests whose call is no longer running.
    async fn abandoned(&self, select: Statement) -> Result<Vec<Request>> {
        let mut ended = vec![];
        for row in self.query(select.clone()).await? {
            let call_id = row.text(2)?;
            if !self.is_locked(&format!("call {call_id}")).await? {
                ended.push(call_id.to_owned());
            }
        }
        if ended.is_empty() {
            return Ok(vec![]);
        }
        // A call may have got its answer and ended between the query and the look at its lock.
        let now: Vec<_> = self.query(select).await?.iter().map(request).collect::<Result<_>>()?;
        Ok(now.into_iter().filter(|request| ended.contains(&request.call_id)).collect())
    }

    /// Deletes a project's settled requests from before `time`. One that a retry may still need loses only
    /// the body of its response.
    pub async fn collect_requests(&self, project: &str, time: i64) -> Result<usize> {
        let delete = sql!(
            "DELETE FROM requests WHERE project = $1 AND time < $2 AND state != 'sent'
             AND NOT EXISTS (SELECT 1 FROM keys WHERE id = owner AND succeeded_as IS NULL)
             AND NOT EXISTS (SELECT 1 FROM approvals WHERE key = owner) RETURNING 1",
            project,
            time
        );
        let empty = sql!(
            "UPDATE requests SET body = NULL WHERE project = $1 AND time < $2 AND length(body) > 0 RETURNING 1",
            project,
            time
        );
        Ok(self.query(delete).await?.len() + self.query(empty).await?.len())
    }
}
