CREATE TABLE market_indexes (
    signer TEXT NOT NULL, location TEXT NOT NULL, serial BIGINT NOT NULL, digest BLOB NOT NULL,
    body BLOB NOT NULL, signature BLOB NOT NULL,
    PRIMARY KEY (signer, location)
);

-- No row is ever deleted: a later index that leaves a digest out does not bring it back.
CREATE TABLE revocations (signer TEXT NOT NULL, digest BLOB NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (signer, digest));
