-- A store as version 1 wrote it, for the project `/`. Never edit it.
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, project TEXT NOT NULL, key BLOB, state TEXT NOT NULL,
    details TEXT NOT NULL, expires INTEGER NOT NULL
);
CREATE TABLE audit (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash BLOB NOT NULL, salt BLOB, arguments TEXT);
INSERT INTO "audit" VALUES(1,'{"time":1798904721820,"event":"call","project":"/","call_id":"46ceac09e6a7f433","tool":"time_now","caller":"local","outcome":"ok","component":"579aa0f54bb73923651dc2c4b28030ad1738f559acdaed5f6747511354ac3a81","arguments_digest":"629c3b40d8d7ccd92a8ae26379ea33e779d434f289aadb75c6530d6966632ec8","micros":1307972}',X'D23E29874190D3FBFF269F3DD652CF211D023EEB96A0CC923501258C54F3F3E4',X'4B4DDA5830DF058BFBFAFCD2E1A36C5F','{}');
INSERT INTO "audit" VALUES(2,'{"time":1798904724880,"event":"call","project":"/","call_id":"1ccc480c64706c52","tool":"fs_read","caller":"local","outcome":"tool_error","component":"71c4663c40a8698d3439591b34d855d4aff40c8f9ed283bc78e453b3ae07d0b5","arguments_digest":"9eda4cc21f5fa3a079519837c3d68a9b13f0539308cc24093917177d4055426a","micros":3033368,"denied":[{"access":"read","target":"/a","reason":"not under `read`","allow":"read = [\"/a\"]"}]}',X'0204930D4ED28804D0D2E188F061D0AC5E997B95D998603705E45EB8C659C821',X'8FE3EE98EAEFF11C49A79F01E22C06F6','{"path":"a"}');
CREATE TABLE cached_replies (request BLOB PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL);
CREATE TABLE cached_results (id BLOB PRIMARY KEY, project TEXT NOT NULL, result TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY, call_id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, run_id TEXT,
    state TEXT NOT NULL, intent TEXT, undone_by TEXT, time INTEGER NOT NULL
);
CREATE TABLE keys (
    id BLOB PRIMARY KEY, project TEXT NOT NULL, request BLOB NOT NULL, attempts INTEGER NOT NULL,
    succeeded_as TEXT, result TEXT, time INTEGER NOT NULL
);
INSERT INTO "keys" VALUES(X'CE9E05955CE3CEC1A42D629C251836139AC5DE03568F1933B2F52E09E76A337F','/',X'B9862C5B4EB95E7A77F283215C85AC26B2A6999ABE79BF6D58798EC7BC4B7C02',1,'46ceac09e6a7f433','{"output":{"content":[{"type":"text","text":"2027-01-02T15:45:21+00:00 (Saturday, UTC)"}]},"denied":[],"effects":[]}',1798904721820);
CREATE TABLE rate_hits (name BLOB NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (name, seq));
CREATE TABLE requests (
    owner BLOB NOT NULL, n INTEGER NOT NULL, project TEXT NOT NULL, call_id TEXT NOT NULL, run_id TEXT,
    tool TEXT NOT NULL, fingerprint BLOB NOT NULL, method TEXT NOT NULL, url TEXT NOT NULL,
    state TEXT NOT NULL, head TEXT, body BLOB, time INTEGER NOT NULL,
    PRIMARY KEY (owner, n)
);
CREATE TABLE run_events (run INTEGER NOT NULL, seq INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, seq));
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, caller TEXT NOT NULL, id TEXT NOT NULL,
    session TEXT, turn INTEGER, time INTEGER NOT NULL,
    UNIQUE (project, caller, id)
);
CREATE TABLE standing_approvals (
    project TEXT NOT NULL, caller TEXT NOT NULL, tool TEXT NOT NULL, component BLOB NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (project, caller, tool, component, kind)
);
CREATE TABLE trust (config TEXT PRIMARY KEY, access TEXT NOT NULL);
CREATE INDEX unanswered_requests ON requests (project, fingerprint) WHERE state = 'sent';
CREATE INDEX open_commits ON commits (seq) WHERE state = 'open';
CREATE INDEX approvals_by_key ON approvals (key);
CREATE INDEX cached_results_by_expiry ON cached_results (expires);
CREATE INDEX runs_by_session ON runs (project, caller, session, turn) WHERE session IS NOT NULL;
CREATE INDEX cached_replies_by_run ON cached_replies (run);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 1;
