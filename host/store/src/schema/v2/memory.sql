-- Every version of every memory. `owner` is a digest of the project and the caller, and `seq` counts from 0 for each.
-- `body` is null for a version that forgets, and once purged. `slot` is a digest of a key, or of a triple's parts.
CREATE TABLE memory_versions (
    owner BLOB NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL, previous BIGINT, time BIGINT NOT NULL,
    change TEXT NOT NULL, run_id TEXT, operation TEXT NOT NULL, namespace TEXT NOT NULL, slot TEXT, body TEXT,
    PRIMARY KEY (owner, seq)
);
CREATE INDEX memory_versions_by_id ON memory_versions (owner, id, seq);
CREATE INDEX memory_versions_by_time ON memory_versions (owner, time, seq);
CREATE INDEX memory_versions_by_change ON memory_versions (owner, change, seq);
CREATE INDEX memory_versions_by_run ON memory_versions (owner, run_id, seq) WHERE run_id IS NOT NULL;
CREATE INDEX memory_versions_by_slot ON memory_versions (owner, slot, seq) WHERE slot IS NOT NULL;

-- The word index and the vectors. All of it can be made again from the versions.
CREATE TABLE memory_derived (owner BLOB NOT NULL, name TEXT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (owner, name));
