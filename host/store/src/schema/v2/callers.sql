
-- Run ids are a caller's own, so an undo must know whose each effect is.
ALTER TABLE commits ADD COLUMN caller TEXT NOT NULL DEFAULT 'local';
ALTER TABLE requests ADD COLUMN caller TEXT NOT NULL DEFAULT 'local';

-- A wish that whichever server drives the run should stop it.
CREATE TABLE run_stops (run INTEGER NOT NULL UNIQUE, expires INTEGER NOT NULL);

CREATE TABLE server_secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
