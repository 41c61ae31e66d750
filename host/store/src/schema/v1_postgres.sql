-- One row. `project` is the id that replicas share, wherever each has the project's folder.
CREATE TABLE store (version BIGINT NOT NULL, project TEXT);
INSERT INTO store VALUES (0, NULL);

-- Records on their way into `audit`. Replicas only add rows here, so none waits for another.
CREATE TABLE audit_inbox (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, entry TEXT NOT NULL, salt BYTEA, arguments TEXT
);

-- No lock outlives the server, so none is logged.
CREATE UNLOGGED TABLE locks (name TEXT COLLATE "C" PRIMARY KEY, holder BIGINT NOT NULL, token BIGINT NOT NULL);

-- Fails unless the lock is still held, and keeps anybody from taking it until the transaction ends.
CREATE PROCEDURE hold(wanted TEXT, own BIGINT) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM locks WHERE name = wanted AND token = own AND NOT pg_try_advisory_xact_lock_shared(holder) FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'the lock was lost' USING ERRCODE = 'TC001';
    END IF;
END $$;
