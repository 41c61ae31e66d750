
-- What replicas leave for one another for a short while, such as MCP sessions.
CREATE TABLE notes (name BYTEA PRIMARY KEY, value TEXT NOT NULL, expires BIGINT NOT NULL);
CREATE INDEX notes_by_expiry ON notes (expires);
