//! One statement in its transaction, up to the commit.
//!
//! `SET ROLE` alone confines nobody, since any query can undo it with `set_config`. So a caller's statement runs, from
//! its planning to its last row, inside a `SECURITY DEFINER` function that the caller's role owns. There the server
//! refuses every change of role.

use std::ops::ControlFlow;

use postgres_protocol::Oid;
use tokio::time::Instant;
use toolcell_core::Result;
use toolcell_core::text::clip;

use super::values::{self, Type};
use super::wire::{Fault, Row, Shape};
use super::{Session, WATCH_CLIENT, explain};
use crate::{Bounds, Column, Database, Rows, Statement, forbidden, params, read_only};

const TEXT: Oid = 25;
const TYPES: &str = "
    SELECT t.oid, format_type(t.oid, NULL), e.oid FROM pg_type t
    LEFT JOIN pg_type e ON e.typarray = t.oid AND e.oid = t.typelem AND e.typdelim = ',' WHERE t.oid = ANY ($1)";

pub struct Transaction<'a> {
    pub database: &'a Database,
    pub statement: &'a Statement,
    pub role: Option<&'a str>,
    pub bounds: &'a Bounds,
}

impl Transaction<'_> {
    pub(super) async fn begin(&self, session: &mut Session) -> Result<(), Fault> {
        // As the caller, it becomes read-only once its function exists.
        let mode = if self.statement.write || self.role.is_some() { "READ WRITE" } else { "READ ONLY" };
        let left = self.bounds.deadline.saturating_duration_since(Instant::now()).as_millis();
        let (left, watch) = (left.clamp(1, i32::MAX as u128), if session.watches_client { WATCH_CLIENT } else { "" });
        // After its first query, the server does not let a transaction become writable.
        let sql = format!(
            "BEGIN {mode}; SET LOCAL statement_timeout = {left}; {watch}
             SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 3; SELECT"
        );
        session.wire.batch(&sql).await?;
        if let Some(schema) = &self.database.config.schema {
            session
                .wire
                .ask("SELECT set_config('search_path', quote_ident($1) || ', public', true)", &[schema])
                .await?;
        }
        Ok(())
    }

    pub(super) async fn run(&self, session: &mut Session) -> Result<Rows> {
        let (failed, write) = (|fault| explain(self.database, fault), self.statement.write);
        let (mut sql, values) = params::numbered(&self.statement.sql, &self.statement.params)?;
        if let Some(role) = self.role {
            self.become_role(session, role).await?;
        }
        let shape = session.wire.describe(&sql).await.map_err(failed)?;
        // This leaves out DO, COPY, SET, LISTEN and PREPARE TRANSACTION, which a read-only transaction allows.
        if shape.columns.is_none() && !write {
            return Err(read_only());
        }
        if shape.params.len() != values.len() {
            return Err(params::wrong_count(shape.params.len(), values.len()));
        }
        let (inputs, outputs) = types(session, &shape).await.map_err(failed)?;
        let mut bound: Vec<_> = inputs.iter().zip(values).map(|(kind, value)| (kind.oid, kind.write(value))).collect();
        if self.role.is_some() {
            let call = self.confine(session, &sql, &inputs, shape.columns.is_some()).await?;
            bound.push((TEXT, Some(std::mem::replace(&mut sql, call))));
        }

        let names = shape.columns.into_iter().flatten().map(|(name, _)| name);
        let columns = names.zip(&outputs).map(|(name, kind)| Column { name, kind: Some(kind.name.clone()) });
        let (mut rows, mut counted) = (Rows::new(columns.collect()), None);
        let take = |row: Option<Row>| {
            let row = match (row, self.role) {
                (Some(row), Some(_)) => match row.into_iter().flatten().next().unwrap_or_default() {
                    record if record.starts_with('(') => Some(values::record(&record)),
                    count => {
                        counted = count.parse().ok();
                        return ControlFlow::Continue(());
                    }
                },
                (row, _) => row,
            };
            let is_last = rows.row_count == self.bounds.rows;
            rows.truncated |= row.is_none();
            let cells = outputs.iter().zip(row.iter().flatten()).map(|(kind, text)| kind.read(text.as_deref()));
            let is_kept = rows.push(cells, self.bounds);
            if is_kept || is_last || write { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // Bytes come in hex, and a record doubles its quotes.
        let caps = (if write { 0 } else { self.bounds.rows + 1 }, 4 * self.bounds.bytes + (16 << 10));
        let count = session.wire.execute(&sql, &bound, caps, take).await.map_err(failed)?;
        rows.changed = if self.role.is_some() { counted } else { count }.filter(|_| write);
        Ok(rows)
    }

    async fn become_role(&self, session: &mut Session, role: &str) -> Result<()> {
        // A name is looked up first, since the server cuts a long one short and takes `none` for the login.
        const BECOME: &str = "
            SELECT pg_catalog.set_config('role', rolname, true) FROM pg_roles
            WHERE rolname::text = $1::text AND rolname != session_user AND rolname !~ '^pg_'
                AND pg_has_role(session_user, oid, 'MEMBER')";
        let became = session.wire.ask(BECOME, &[role]).await.map_err(|fault| explain(self.database, fault))?;
        if became.is_empty() {
            let cause = format!("`{}` is not a role that `{}` can act as", clip(role, 100), self.database.name);
            return Err(forbidden(&cause).hint("create the role, and GRANT it to the connection's login"));
        }
        Ok(())
    }

    /// Makes the function, and gives the query that calls it with the parameters and then the statement's text.
    /// It returns each row as the text of a record, and then a count.
    async fn confine(&self, session: &mut Session, sql: &str, inputs: &[Type], has_rows: bool) -> Result<String> {
        let write = self.statement.write;
        // Otherwise it could define a deferred trigger, which would run at the commit, outside the function.
        if write && let Err(fault) = session.wire.describe(&format!("PREPARE toolcell AS {sql}")).await {
            return Err(match fault {
                Fault::Refused { is_fatal: false, .. } => {
                    forbidden("as the caller, a statement can only be SELECT, INSERT, UPDATE, DELETE or MERGE")
                }
                fault => explain(self.database, fault),
            });
        }
        let markers = |count: usize| (1..=count).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
        let using = if inputs.is_empty() { String::new() } else { format!("USING {}", markers(inputs.len())) };
        let (execute, cap) = (format!("EXECUTE ${} {using}", inputs.len() + 1), self.bounds.rows + 1);
        let work = match (has_rows, write) {
            (true, _) => format!(
                "FOR r IN {execute} LOOP
                    n := n + 1;
                    IF n <= {cap} THEN RETURN NEXT pg_catalog.format('%s', r); END IF;
                    EXIT WHEN n >= {cap} AND NOT {write};
                 END LOOP;"
            ),
            (false, _) => format!("{execute}; GET DIAGNOSTICS n = ROW_COUNT;"),
        };
        let signature: String = inputs.iter().map(|kind| format!("{}, ", kind.name)).collect();
        let create = format!(
            "CREATE FUNCTION pg_temp.toolcell({signature}text) RETURNS SETOF text LANGUAGE plpgsql SECURITY DEFINER AS $$
             DECLARE r record; n bigint := 0;
             BEGIN {work} SET CONSTRAINTS ALL IMMEDIATE; RETURN NEXT n; END $$;
             {}",
            if write { "" } else { "SET TRANSACTION READ ONLY" }
        );
        session.wire.batch(&create).await.map_err(|fault| match fault {
            Fault::Refused { state, text, .. } if state == "42501" => {
                self.database.unusable(&text, "a caller's role needs TEMPORARY on the database, and USAGE on plpgsql")
            }
            fault => explain(self.database, fault),
        })?;
        Ok(format!("SELECT * FROM pg_temp.toolcell({})", markers(inputs.len() + 1)))
    }
}

/// The types of a statement's parameters, and of its columns.
async fn types(session: &mut Session, shape: &Shape) -> Result<(Vec<Type>, Vec<Type>), Fault> {
    /// Types from here on are the users' own, whose names depend on the role's search path.
    const FIRST_OWN: Oid = 16384;
    let outputs: Vec<_> = shape.columns.iter().flatten().map(|(_, oid)| *oid).collect();
    session.types.retain(|oid, _| *oid < FIRST_OWN);
    let unknown = shape.params.iter().chain(&outputs).filter(|oid| !session.types.contains_key(oid));
    let unknown = unknown.map(Oid::to_string).collect::<Vec<_>>().join(",");
    if !unknown.is_empty() {
        for row in session.wire.ask(TYPES, &[&format!("{{{unknown}}}")]).await? {
            if let Ok([oid, name, element]) = <[String; 3]>::try_from(row) {
                let oid = oid.parse().unwrap_or_default();
                session.types.insert(oid, Type { oid, name, element: element.parse().ok() });
            }
        }
    }
    let of = |oids: &[Oid]| oids.iter().map(|oid| session.types.get(oid).cloned().unwrap_or_default()).collect();
    Ok((of(&shape.params), of(&outputs)))
}
