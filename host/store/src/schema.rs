//! The tables. A released migration never changes: add a new one.

/// One step. `both` is written for SQLite, in the words that the PostgreSQL store translates.
pub struct Migration {
    pub both: &'static str,
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

/// Entry `n` takes a store from version `n` to version `n + 1`.
pub const MIGRATIONS: &[Migration] = &[
    Migration { both: V1, sqlite: "", postgres: include_str!("schema/v1_postgres.sql") },
    Migration {
        both: V2,
        sqlite: include_str!("schema/v2/memory_sqlite.sql"),
        postgres: concat!(include_str!("schema/v2/memory_postgres.sql"), include_str!("schema/v2/notes_postgres.sql")),
    },
];

const V2: &str = concat!(
    include_str!("schema/v2/audit.sql"),
    include_str!("schema/v2/callers.sql"),
    include_str!("schema/v2/data.sql"),
    include_str!("schema/v2/distribution.sql"),
    include_str!("schema/v2/evals.sql"),
    include_str!("schema/v2/lookups.sql"),
    include_str!("schema/v2/memory.sql"),
    include_str!("schema/v2/runs.sql"),
);

const V1: &str = "
-- `hash` covers `seq`, `entry` and the hash before. `salt` and `arguments` are the deletable payload.
CREATE TABLE audit (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash BLOB NOT NULL, salt BLOB, arguments TEXT);

CREATE TABLE keys (
    id BLOB PRIMARY KEY, project TEXT NOT NULL, request BLOB NOT NULL, attempts INTEGER NOT NULL,
    succeeded_as TEXT, result TEXT, time INTEGER NOT NULL
);

CREATE TABLE requests (
    owner BLOB NOT NULL, n INTEGER NOT NULL, project TEXT NOT NULL, call_id TEXT NOT NULL, run_id TEXT,
    tool TEXT NOT NULL, fingerprint BLOB NOT NULL, method TEXT NOT NULL, url TEXT NOT NULL,
    state TEXT NOT NULL, head TEXT, body BLOB, time INTEGER NOT NULL,
    PRIMARY KEY (owner, n)
);
CREATE INDEX unanswered_requests ON requests (project, fingerprint) WHERE state = 'sent';

CREATE TABLE commits (
    seq INTEGER PRIMARY KEY, call_id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, run_id TEXT,
    state TEXT NOT NULL, intent TEXT, undone_by TEXT, time INTEGER NOT NULL
);
CREATE INDEX open_commits ON commits (seq) WHERE state = 'open';

CREATE TABLE approvals (
    id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, project TEXT NOT NULL, key BLOB, state TEXT NOT NULL,
    details TEXT NOT NULL, expires INTEGER NOT NULL
);
CREATE INDEX approvals_by_key ON approvals (key);

CREATE TABLE standing_approvals (
    project TEXT NOT NULL, caller TEXT NOT NULL, tool TEXT NOT NULL, component BLOB NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (project, caller, tool, component, kind)
);

CREATE TABLE rate_hits (name BLOB NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (name, seq));

CREATE TABLE cached_results (id BLOB PRIMARY KEY, project TEXT NOT NULL, result TEXT NOT NULL, expires INTEGER NOT NULL);

CREATE INDEX cached_results_by_expiry ON cached_results (expires);

-- `turn` orders a session. It is null until the run joins it, and 0 once the turn is taken back.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, caller TEXT NOT NULL, id TEXT NOT NULL,
    session TEXT, turn INTEGER, time INTEGER NOT NULL,
    UNIQUE (project, caller, id)
);
CREATE INDEX runs_by_session ON runs (project, caller, session, turn) WHERE session IS NOT NULL;

CREATE TABLE run_events (run INTEGER NOT NULL, seq INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, seq));

-- The response cache points at the event that holds the reply.
CREATE TABLE cached_replies (request BLOB PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL);
CREATE INDEX cached_replies_by_run ON cached_replies (run);

CREATE TABLE trust (config TEXT PRIMARY KEY, access TEXT NOT NULL);
";
