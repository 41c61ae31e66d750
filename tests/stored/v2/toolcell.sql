-- A store as version 2 wrote it, for the project `/`. Never edit it.
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, project TEXT NOT NULL, key BLOB, state TEXT NOT NULL,
    details TEXT NOT NULL, expires INTEGER NOT NULL
, caller TEXT NOT NULL DEFAULT 'local', run_id TEXT);
CREATE TABLE audit (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash BLOB NOT NULL, salt BLOB, arguments TEXT);
INSERT INTO "audit" VALUES(1,'{"time":1798919709318,"event":"call","project":"/","call_id":"c14bceedd6b5a44b","tool":"time_now","caller":"local","outcome":"ok","component":"fa99b7deeaed0a5ef84400dc5f55d77f256f0f3be468f1cf7e360cb6bc341ff6","arguments_digest":"f0ee9053e9f8d639f413d30d83c070808209d328b89a241dd54b5caddb1126c9","micros":812922}',X'437707D57304237A548982D334BABB47A4B99A484D11C1C9C171187946893503',X'330111FAC9C303B482119471FFC6A9D5','{}');
INSERT INTO "audit" VALUES(2,'{"time":1798919709333,"event":"memory","project":"/","call_id":"dca243f6a7aec25a","tool":"memory remember","caller":"local","outcome":"ok","effects":[{"kind":"memory","change":"remember","namespace":"default","id":"706edc6d4c204f64","digest":"2146c8459a8b3972a018b96a595c27037edb057333c01996ba62744872d378c8"}]}',X'19671A3F7AE1646C6AE0C6B6F45BD325FF6735EB242F23241C30F77CD30BF997',NULL,NULL);
INSERT INTO "audit" VALUES(3,'{"time":1798919709350,"event":"memory","project":"/","call_id":"d8c3e5804bdddb24","tool":"memory remember","caller":"local","outcome":"ok","effects":[{"kind":"memory","change":"update","namespace":"default","id":"706edc6d4c204f64","digest":"219ad46300d3dfe46b061ce5226f91f1ccad1ea34dc50bdcb7b0e57e5fe3c61c"}]}',X'1DD2AE9014E677DF06410DB9D2D7D5D06CA708102B42ECCC369D53AF85CA1E14',NULL,NULL);
CREATE TABLE audit_blocks (
    first_seq BIGINT NOT NULL, last_seq BIGINT PRIMARY KEY, hash BLOB NOT NULL, earliest BIGINT NOT NULL, latest BIGINT NOT NULL
);
CREATE TABLE audit_terms (term BIGINT NOT NULL, last_seq BIGINT NOT NULL, PRIMARY KEY (term, last_seq));
CREATE TABLE audit_unended (call_id TEXT PRIMARY KEY, seq BIGINT NOT NULL);
CREATE TABLE cached_replies (request BLOB PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL);
CREATE TABLE cached_results (id BLOB PRIMARY KEY, project TEXT NOT NULL, result TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY, call_id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, run_id TEXT,
    state TEXT NOT NULL, intent TEXT, undone_by TEXT, time INTEGER NOT NULL
, caller TEXT NOT NULL DEFAULT 'local', tool TEXT NOT NULL DEFAULT '');
CREATE TABLE evals (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, file TEXT NOT NULL, total INTEGER NOT NULL, passed INTEGER NOT NULL,
    result TEXT NOT NULL, time INTEGER NOT NULL
);
CREATE TABLE keys (
    id BLOB PRIMARY KEY, project TEXT NOT NULL, request BLOB NOT NULL, attempts INTEGER NOT NULL,
    succeeded_as TEXT, result TEXT, time INTEGER NOT NULL
);
INSERT INTO "keys" VALUES(X'CE9E05955CE3CEC1A42D629C251836139AC5DE03568F1933B2F52E09E76A337F','/',X'B9862C5B4EB95E7A77F283215C85AC26B2A6999ABE79BF6D58798EC7BC4B7C02',1,'c14bceedd6b5a44b','{"output":{"content":[{"type":"text","text":"2027-01-02T19:55:09+00:00 (Saturday, UTC)"}]},"denied":[],"effects":[]}',1798919709318);
CREATE TABLE market_indexes (
    signer TEXT NOT NULL, location TEXT NOT NULL, serial BIGINT NOT NULL, digest BLOB NOT NULL,
    body BLOB NOT NULL, signature BLOB NOT NULL,
    PRIMARY KEY (signer, location)
);
CREATE TABLE memory_derived (owner BLOB NOT NULL, name TEXT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (owner, name));
CREATE TABLE memory_versions (
    owner BLOB NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL, previous BIGINT, time BIGINT NOT NULL,
    change TEXT NOT NULL, run_id TEXT, operation TEXT NOT NULL, namespace TEXT NOT NULL, slot TEXT, body TEXT,
    PRIMARY KEY (owner, seq)
);
INSERT INTO "memory_versions" VALUES(X'1FA09329FBD7DCF2EB93C2DF0EC9EE98',0,'706edc6d4c204f64',NULL,1798919709333,'dca243f6a7aec25a',NULL,'remember','default','a176af52461d92f8a289e893d8e77a32','{"salt":"16d0cb3a73dae5dc97af3909a26b979c","item":{"kind":"memory","id":"706edc6d4c204f64","namespace":"default","text":"The launch is on Tuesday","tags":[],"importance":5,"key":"launch","created":1798919709332,"updated":1798919709332}}');
INSERT INTO "memory_versions" VALUES(X'1FA09329FBD7DCF2EB93C2DF0EC9EE98',1,'706edc6d4c204f64',0,1798919709350,'d8c3e5804bdddb24',NULL,'update','default','a176af52461d92f8a289e893d8e77a32','{"salt":"1451d6b4ac40f0e648122bb24077f7ed","item":{"kind":"memory","id":"706edc6d4c204f64","namespace":"default","text":"The launch is on Wednesday","tags":[],"importance":5,"key":"launch","created":1798919709332,"updated":1798919709346}}');
CREATE TABLE rate_hits (name BLOB NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (name, seq));
CREATE TABLE requests (
    owner BLOB NOT NULL, n INTEGER NOT NULL, project TEXT NOT NULL, call_id TEXT NOT NULL, run_id TEXT,
    tool TEXT NOT NULL, fingerprint BLOB NOT NULL, method TEXT NOT NULL, url TEXT NOT NULL,
    state TEXT NOT NULL, head TEXT, body BLOB, time INTEGER NOT NULL, caller TEXT NOT NULL DEFAULT 'local',
    PRIMARY KEY (owner, n)
);
CREATE TABLE revocations (signer TEXT NOT NULL, digest BLOB NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (signer, digest));
CREATE TABLE run_events (run INTEGER NOT NULL, seq INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, seq));
INSERT INTO "run_events" VALUES(1,0,'{"seq":0,"at":1798919711070,"elapsed_ms":0,"type":"started","format":2,"nonce":"875be1b1c88d8a4e","prompt":[{"type":"text","text":"Store this."}],"metadata":{"standalone":false},"overrides":{"model":"ollama/m"}}');
INSERT INTO "run_events" VALUES(1,1,'{"seq":1,"at":1798919711071,"elapsed_ms":0,"type":"configured","models":["ollama/m"],"system":null,"settings":{},"tools":[{"name":"fs_read","description":"Read a text file, or look at an image. A long file comes in pages, and a last line in [brackets]\nsays how to get the next.","input_schema":{"type":"object","additionalProperties":false,"properties":{"path":{"type":"string","description":"From the project''s folder, such as `src/main.rs`."},"offset":{"type":"integer","minimum":0,"description":"The first line to return, counting from 1.","default":1},"limit":{"type":"integer","minimum":1,"description":"The most lines to return.","default":2000},"column":{"type":["integer","null"],"minimum":0,"description":"Bytes to skip in the first line, to continue a very long one."}},"required":["path"]},"effect":"read","network":false,"sandboxed":true},{"name":"fs_list","description":"List what is in a folder, by name. A folder''s name ends in `/`.","input_schema":{"type":"object","additionalProperties":false,"properties":{"path":{"type":"string","default":"."},"offset":{"type":"integer","minimum":0,"description":"Results to skip.","default":0}}},"effect":"read","network":false,"sandboxed":true},{"name":"fs_glob","description":"Find files by name. Leaves out what .gitignore covers.","input_schema":{"type":"object","additionalProperties":false,"properties":{"pattern":{"type":"string","description":"Such as `**/*.rs` or `src/*.{js,ts}`. `*` stays within a folder, `**` goes to any depth."},"path":{"type":"string","description":"The folder that the pattern starts in.","default":"."},"include_ignored":{"type":"boolean","description":"Also find what .gitignore covers.","default":false},"offset":{"type":"integer","minimum":0,"description":"Results to skip.","default":0}},"required":["pattern"]},"effect":"read","network":false,"sandboxed":true},{"name":"fs_search","description":"Search the text of files with a regular expression. Gives `path:line:text` for each matching line.\nLeaves out binary files and what .gitignore covers.","input_schema":{"type":"object","additionalProperties":false,"properties":{"pattern":{"type":"string","description":"A regular expression, as for ripgrep."},"path":{"type":"string","description":"A folder or a file.","default":"."},"glob":{"type":["string","null"],"description":"Only files like this, such as `*.rs` or `src/**/*.ts`. With `!` in front, all others."},"ignore_case":{"type":"boolean","default":false},"context":{"type":"integer","minimum":0,"description":"Lines to show before and after each match, up to 20.","default":0},"include_ignored":{"type":"boolean","description":"Also search what .gitignore covers.","default":false},"offset":{"type":"integer","minimum":0,"description":"Matches to skip.","default":0},"limit":{"type":"integer","minimum":1,"description":"The most matches to return.","default":100}},"required":["pattern"]},"effect":"read","network":false,"sandboxed":true},{"name":"time_now","description":"Get the current date and time.","input_schema":{"type":"object","additionalProperties":false,"properties":{"timezone":{"type":["string","null"],"description":"An IANA name such as `Europe/Paris`, or an offset such as `+05:30`. UTC if left out."}}},"effect":"read","network":false,"sandboxed":true},{"name":"time_convert","description":"Convert a time from one time zone to another.","input_schema":{"type":"object","additionalProperties":false,"properties":{"time":{"type":"string","description":"Such as `2030-03-01T14:30`, `2030-03-01T14:30:00Z`, or `14:30` for today."},"from":{"type":["string","null"],"description":"The zone that `time` is in, such as `America/New_York`. Not needed if `time` has an offset."},"to":{"type":"string","description":"The zone to convert to."}},"required":["time","to"]},"effect":"read","network":false,"sandboxed":true}]}');
INSERT INTO "run_events" VALUES(1,2,'{"seq":2,"at":1798919711071,"elapsed_ms":0,"type":"requested","estimated_tokens":807}');
INSERT INTO "run_events" VALUES(1,3,'{"seq":3,"at":1798919711072,"elapsed_ms":1,"type":"replied","reply":{"model":"ollama/m","turn":{"blocks":[{"type":"text","text":"It is stored."}],"origin":{"model":"ollama/m","api":"openai-chat"}},"stop":"end","usage":null,"cost":0.0},"estimated":{"usage":{"input_tokens":807,"output_tokens":4,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":0.0}}');
INSERT INTO "run_events" VALUES(1,4,'{"seq":4,"at":1798919711072,"elapsed_ms":1,"type":"evaluated","verdict":"answer"}');
INSERT INTO "run_events" VALUES(1,5,'{"seq":5,"at":1798919711072,"elapsed_ms":1,"type":"stopped","status":"completed"}');
CREATE TABLE run_orders (
    run INTEGER NOT NULL UNIQUE, terms TEXT NOT NULL, awaits TEXT, settled INTEGER NOT NULL, time INTEGER NOT NULL,
    recheck INTEGER NOT NULL
);
CREATE TABLE run_stops (run INTEGER NOT NULL UNIQUE, expires INTEGER NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, caller TEXT NOT NULL, id TEXT NOT NULL,
    session TEXT, turn INTEGER, time INTEGER NOT NULL,
    UNIQUE (project, caller, id)
);
INSERT INTO "runs" VALUES(1,'/','local','r',NULL,NULL,1798919711072);
CREATE TABLE server_secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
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
CREATE INDEX waiting_approvals ON approvals (project, state, caller, run_id, expires, id);
CREATE INDEX evals_by_time ON evals (project, time);
CREATE INDEX commits_by_run ON commits (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX requests_by_run ON requests (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX requests_by_call ON requests (call_id);
CREATE INDEX keys_by_call ON keys (succeeded_as) WHERE succeeded_as IS NOT NULL;
CREATE INDEX doubted_requests ON requests (project, time) WHERE state IN ('sent', 'diverged');
CREATE INDEX runs_in_order ON runs (project, caller, number);
CREATE INDEX memory_versions_by_id ON memory_versions (owner, id, seq);
CREATE INDEX memory_versions_by_time ON memory_versions (owner, time, seq);
CREATE INDEX memory_versions_by_change ON memory_versions (owner, change, seq);
CREATE INDEX memory_versions_by_run ON memory_versions (owner, run_id, seq) WHERE run_id IS NOT NULL;
CREATE INDEX memory_versions_by_slot ON memory_versions (owner, slot, seq) WHERE slot IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
PRAGMA user_version = 2;
