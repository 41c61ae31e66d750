-- An index of the audit chain that searches keep up, so that a call pays nothing for it. It can always be deleted.
-- A block is a run of records. `hash` is that of its last, and `earliest` and `latest` are times.
CREATE TABLE audit_blocks (
    first_seq BIGINT NOT NULL, last_seq BIGINT PRIMARY KEY, hash BLOB NOT NULL, earliest BIGINT NOT NULL, latest BIGINT NOT NULL
);
-- Which blocks have a record with a certain project, tool, caller, outcome or run.
CREATE TABLE audit_terms (term BIGINT NOT NULL, last_seq BIGINT NOT NULL, PRIMARY KEY (term, last_seq));
-- The latest intent of each call that had not ended by the last block.
CREATE TABLE audit_unended (call_id TEXT PRIMARY KEY, seq BIGINT NOT NULL);
