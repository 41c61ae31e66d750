//! The runs that workers answer for.
//!
//! An order changes in the same batch as its run's journal: it is due from `started` or `resumed` to `stopped`,
//! and then parked or gone. So whatever becomes of a process or a message, the store knows what is left to do.

use serde::Serialize;
use toolcell_core::Result;

use crate::database::sql;
use crate::runs::{Owner, RunRef};
use crate::{Row, Statement, Store, json, now};

/// A run that a worker is to drive, now or once a person has answered.
#[derive(Clone, Debug)]
pub struct Order {
    /// The run.
    pub run: RunRef,
    /// Whose it is.
    pub owner: Owner,
    /// The questions that it is parked on. With `None` it is due.
    pub awaits: Option<Vec<String>>,
    /// A call of the run has been taken out of doubt since it became due.
    pub settled: bool,
    /// When it became due or was parked.
    pub time: i64,
    /// Before this, nobody needs to check that it has been heard of.
    pub recheck: i64,
}

impl Order {
    fn read(row: &Row, project: &str) -> Result<Self> {
        Ok(Self {
            run: RunRef::read(row)?,
            owner: Owner { project: project.into(), caller: row.text(2)?.into() },
            awaits: row.maybe(3, Row::json)?,
            settled: row.int(4)? != 0,
            time: row.int(5)?,
            recheck: row.int(6)?,
        })
    }
}

/// Makes a run due. `terms` is what its worker must know beyond the journal.
pub fn place(owner: &Owner, id: &str, terms: &impl Serialize) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO run_orders SELECT number, $4, NULL, 0, $5, $5 FROM runs WHERE project = $1 AND caller = $2 AND id = $3
         ON CONFLICT (run) DO UPDATE SET terms = $4, awaits = NULL, settled = 0, time = $5, recheck = $5",
        &owner.project,
        &owner.caller,
        id,
        json(terms)?,
        now()
    ))
}

/// Has the run's order, if it has one, wait for these questions.
pub fn park(run: i64, approvals: &[String]) -> Result<Statement> {
    Ok(sql!("UPDATE run_orders SET awaits = $2, time = $3, recheck = $3 WHERE run = $1", run, json(&approvals)?, now()))
}

/// Ends the run's order, if it has one.
pub fn close(run: i64) -> Statement {
    sql!("DELETE FROM run_orders WHERE run = $1", run)
}

/// Ends an order that is still parked as it was read.
pub fn give_up(order: &Order) -> Statement {
    sql!("DELETE FROM run_orders WHERE run = $1 AND awaits IS NOT NULL AND time = $2", order.run.number, order.time)
}

/// Notes that a call of a run with this id is no longer in doubt.
pub fn settle(project: &str, id: &str) -> Statement {
    sql!(
        "UPDATE run_orders SET settled = 1
         WHERE EXISTS (SELECT 1 FROM runs WHERE number = run AND project = $1 AND id = $2)",
        project,
        id
    )
}

/// Puts the next check of an order off until `time`.
pub fn put_off(order: &Order, time: i64) -> Statement {
    sql!("UPDATE run_orders SET recheck = $3 WHERE run = $1 AND time = $2", order.run.number, order.time, time)
}

impl Store {
    /// A run's order, with its terms.
    pub async fn order(&self, project: &str, run: i64) -> Result<Option<(Order, serde_json::Value)>> {
        let select = sql!(
            "SELECT number, id, caller, awaits, settled, run_orders.time, recheck, terms
             FROM run_orders JOIN runs ON number = run WHERE project = $1 AND run = $2",
            project,
            run
        );
        self.query_one(select).await?.map(|row| Ok((Order::read(&row, project)?, row.json(7)?))).transpose()
    }

    /// A project's orders, or those of its runs with one id.
    pub async fn orders(&self, project: &str, id: Option<&str>) -> Result<Vec<Order>> {
        // A cross join starts from the few orders, and not from all the project's runs.
        let select = sql!(
            "SELECT number, id, caller, awaits, settled, run_orders.time, recheck FROM run_orders CROSS JOIN runs
             WHERE number = run AND project = $1 AND id = COALESCE($2, id) ORDER BY run",
            project,
            id
        );
        self.query(select).await?.iter().map(|row| Order::read(row, project)).collect()
    }

    /// Whether a worker has the run, or is to take it.
    pub async fn is_due(&self, owner: &Owner, id: &str) -> Result<bool> {
        let select = sql!(
            "SELECT run FROM runs JOIN run_orders ON run = number
             WHERE project = $1 AND caller = $2 AND id = $3 AND awaits IS NULL",
            &owner.project,
            &owner.caller,
            id
        );
        Ok(self.query_one(select).await?.is_some())
    }
}
