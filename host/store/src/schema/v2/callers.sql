
-- Run ids are a caller's own, so an undo must know whose each effect is.
ALTER TABLE commits ADD COLUMN caller TEXT NOT NULL DEFAULT 'local';
ALTER TABLE requests ADD COLUMN caller TEXT NOT NULL DEFAULT 'local';
-- Policy has a say in an undo.
ALTER TABLE commits ADD COLUMN tool TEXT NOT NULL DEFAULT '';

-- So that nobody has to read another's questions, with their diffs, to find their own.
ALTER TABLE approvals ADD COLUMN caller TEXT NOT NULL DEFAULT 'local';
ALTER TABLE approvals ADD COLUMN run_id TEXT;
CREATE INDEX waiting_approvals ON approvals (project, state, caller, run_id, expires, id);

-- A wish that whichever server drives the run should stop it.
CREATE TABLE run_stops (run INTEGER NOT NULL UNIQUE, expires INTEGER NOT NULL);

CREATE TABLE server_secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
