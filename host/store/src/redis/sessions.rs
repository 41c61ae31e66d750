//! Sessions for replicas that each have a store of their own.
//!
//! A run stays in the store of the machine that drove it, so nobody else can resume it. Redis has a copy of its journal
//! under a negative number, and for each session a sorted set of those numbers. A turn's score is its place, as a
//! time. Writers only add to the set, so two of them lose no turn.

use std::collections::{BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use serde_json::Value;
use toolcell_core::{Digest, Result};

use super::Redis;
use super::cache::REPLIES;
use super::client::{command, script};
use crate::database::sql;
use crate::runs::{Owner, RunRef};
use crate::sessions::Session;
use crate::traces::Marks;
use crate::{Row, json};

/// The scores of turns that have no place. They stay, so that the machine that has the run does not share it again.
const TAKEN_BACK: i64 = 0;
const DELETED: i64 = -1;

/// A run of a session, of any machine.
struct Turn {
    run: RunRef,
    /// `None` until it has joined the history.
    place: Option<i64>,
    time: i64,
}

/// A turn, as Redis names it.
struct Shared {
    caller: String,
    session: String,
    number: i64,
}

impl Redis {
    pub(crate) async fn sessions(&self, owner: &Owner, before: (i64, i64), limit: u32) -> Result<Vec<Session>> {
        let mut names = self.session_names(&owner.caller).await?;
        let own = sql!(
            "SELECT DISTINCT session FROM runs WHERE project = $1 AND caller = $2 AND session IS NOT NULL",
            &owner.project,
            &owner.caller
        );
        for row in self.store.query(own).await? {
            names.insert(row.text(0)?.into());
        }
        let mut sessions = vec![];
        for name in names {
            let all = self.gather(owner, &name).await?;
            let turns = all.iter().filter(|turn| turn.place > Some(TAKEN_BACK)).count() as i64;
            let last = all.iter().map(|turn| (turn.time, turn.run.number)).max().filter(|last| *last < before);
            sessions.extend(last.map(|(updated, newest)| Session { name, turns, updated, newest }));
        }
        sessions.sort_by_key(|session| std::cmp::Reverse((session.updated, session.newest)));
        sessions.truncate(limit as usize);
        Ok(sessions)
    }

    pub(crate) async fn turns(&self, owner: &Owner, session: &str, limit: u32) -> Result<Vec<RunRef>> {
        let all = self.gather(owner, session).await?.into_iter().filter(|turn| turn.place > Some(TAKEN_BACK));
        Ok(all.take(limit as usize).map(|turn| turn.run).collect())
    }

    pub(crate) async fn session_runs(&self, owner: &Owner, session: &str) -> Result<Vec<(RunRef, bool)>> {
        let all = self.gather(owner, session).await?.into_iter();
        Ok(all.map(|turn| (turn.run, turn.place == Some(TAKEN_BACK))).collect())
    }

    /// The events of another machine's run, or none if it has been deleted.
    pub(crate) async fn events<T: DeserializeOwned>(&self, number: i64, seq: u64) -> Result<Vec<T>> {
        let events: Option<String> = self.client.ask(command("HGET", (self.turn_key(number), "events"))).await?;
        let events = serde_json::from_str::<Vec<T>>(events.as_deref().unwrap_or("[]"));
        Ok(events.map_err(|_| self.client.damaged())?.into_iter().skip(seq as usize).collect())
    }

    pub(crate) async fn take_back(&self, run: i64) -> Result<()> {
        self.withdraw(run, TAKEN_BACK).await
    }

    /// Cached replies do not say which run they are of, so all go.
    pub(crate) async fn delete_run(&self, run: i64) -> Result<()> {
        self.clear(&[REPLIES]).await?;
        self.withdraw(run, DELETED).await
    }

    /// Makes a run of this store the newest turn of its session, or renews its copy.
    pub(super) async fn share_run(&self, run: i64) -> Result<()> {
        match self.locate(run).await? {
            Some(shared) => self.share(run, &shared, None).await,
            None => Ok(()),
        }
    }

    pub(super) async fn blot_turns(&self, caller: &str, marks: &Marks) -> Result<()> {
        for session in self.session_names(caller).await? {
            for number in self.places(caller, &session).await?.into_keys() {
                let mut events: Vec<Value> = self.events(number, 0).await?;
                let before = json(&events)?;
                events.iter_mut().filter(|it| marks.are_in(&it.to_string())).for_each(|it| marks.blot(it, false));
                let after = json(&events)?;
                if after != before {
                    let replace = script(include_str!("scripts/blot.lua"), &[self.turn_key(number)], after);
                    self.client.ask::<()>(replace).await?;
                }
            }
        }
        Ok(())
    }

    /// The session's runs, the newest first, once this store and Redis have each learnt what the other knows.
    async fn gather(&self, owner: &Owner, session: &str) -> Result<Vec<Turn>> {
        let own = sql!(
            "SELECT number, id, turn, time FROM runs WHERE project = $1 AND caller = $2 AND session = $3
             ORDER BY turn, number",
            &owner.project,
            &owner.caller,
            session
        );
        // Redis is read first, so that no run of this store can be there and not here.
        let mut places = self.places(&owner.caller, session).await?;
        let (mut turns, mut last) = (vec![], 0);
        for row in self.store.query(own).await? {
            let (run, turn, time) = (RunRef::read(&row)?, row.maybe(2, Row::int)?, row.int(3)?);
            let number = self.shared_number(&run);
            let place = match (places.remove(&number), turn) {
                (Some(DELETED), _) => {
                    if let Some(_lock) = self.store.lock_run(owner, &run.id).await? {
                        self.store.delete_run(run.number).await?;
                    }
                    continue;
                }
                (Some(TAKEN_BACK), Some(1..)) => {
                    self.store.take_back(run.number).await?;
                    Some(TAKEN_BACK)
                }
                // Redis was away, has been flushed, or is new to the project.
                (None, Some(1..)) => {
                    let shared = Shared { caller: owner.caller.clone(), session: session.into(), number };
                    let place = Some(time.max(last + 1));
                    self.share(run.number, &shared, place).await?;
                    place
                }
                (place, turn) => place.or(turn),
            };
            last = last.max(place.unwrap_or(0));
            turns.push(Turn { run, place, time });
        }

        let others: Vec<_> = places.into_iter().filter(|(_, place)| *place != DELETED).collect();
        let heads =
            Vec::from_iter(others.iter().map(|(number, _)| command("HMGET", (self.turn_key(*number), "id", "time"))));
        let heads: Vec<(Option<String>, Option<i64>)> = self.client.ask_all(heads).await?;
        turns.extend(others.into_iter().zip(heads).filter_map(|((number, place), (id, time))| {
            Some(Turn { run: RunRef { number, id: id? }, place: Some(place), time: time? })
        }));
        let when = |turn: &Turn| turn.place.filter(|place| *place != TAKEN_BACK).unwrap_or(turn.time);
        turns.sort_by_key(|turn| std::cmp::Reverse((when(turn), turn.time)));
        Ok(turns)
    }

    async fn session_names(&self, caller: &str) -> Result<BTreeSet<String>> {
        self.client.ask(command("SMEMBERS", self.key_of("sessions", &[caller]))).await
    }

    async fn places(&self, caller: &str, session: &str) -> Result<HashMap<i64, i64>> {
        self.client.ask(command("ZRANGE", (self.key_of("session", &[caller, session]), 0, -1, "WITHSCORES"))).await
    }

    /// With no `place`, a turn that is new goes last.
    async fn share(&self, run: i64, shared: &Shared, place: Option<i64>) -> Result<()> {
        let Some(row) = self.store.query_one(sql!("SELECT id, time FROM runs WHERE number = $1", run)).await? else {
            return Ok(());
        };
        let events = self.store.query(sql!("SELECT event FROM run_events WHERE run = $1 ORDER BY seq", run)).await?;
        let events = format!("[{}]", events.iter().map(|row| row.text(0)).collect::<Result<Vec<_>>>()?.join(","));
        let turn =
            (shared.number, &shared.session, place.unwrap_or(0), &shared.caller, row.text(0)?, row.int(1)?, events);
        let share = script(include_str!("scripts/share.lua"), &self.turn_keys(shared), turn);
        self.client.ask(share).await
    }

    async fn withdraw(&self, run: i64, score: i64) -> Result<()> {
        let Some(shared) = self.locate(run).await? else { return Ok(()) };
        let arguments = (shared.number, &shared.session, score);
        self.client.ask(script(include_str!("scripts/withdraw.lua"), &self.turn_keys(&shared), arguments)).await
    }

    /// `None` for a run that is no turn of a session.
    async fn locate(&self, run: i64) -> Result<Option<Shared>> {
        if run < 0 {
            let (caller, session): (Option<String>, Option<String>) =
                self.client.ask(command("HMGET", (self.turn_key(run), "caller", "session"))).await?;
            return Ok(caller.zip(session).map(|(caller, session)| Shared { caller, session, number: run }));
        }
        let select = sql!("SELECT number, id, caller, session FROM runs WHERE number = $1 AND turn IS NOT NULL", run);
        let Some(row) = self.store.query_one(select).await? else { return Ok(None) };
        let number = self.shared_number(&RunRef::read(&row)?);
        Ok(Some(Shared { caller: row.text(2)?.into(), session: row.text(3)?.into(), number }))
    }

    fn shared_number(&self, run: &RunRef) -> i64 {
        let Digest(bytes) = Digest::of_parts(&[&self.origin.0, &run.number.to_le_bytes(), run.id.as_bytes()]);
        i64::from_le_bytes(bytes.as_chunks().0[0]) | i64::MIN
    }

    fn turn_key(&self, number: i64) -> String {
        self.key(&format!("turn:{number:x}"))
    }

    fn turn_keys(&self, Shared { caller, session, number }: &Shared) -> [String; 3] {
        [self.key_of("sessions", &[caller]), self.key_of("session", &[caller, session]), self.turn_key(*number)]
    }
}
