-- `result` is the whole result as JSON, with its own `format`.
CREATE TABLE evals (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, file TEXT NOT NULL, total INTEGER NOT NULL, passed INTEGER NOT NULL,
    result TEXT NOT NULL, time INTEGER NOT NULL
);
CREATE INDEX evals_by_time ON evals (project, time);
