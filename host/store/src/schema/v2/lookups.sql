-- So that an undo, the requests in doubt and a page of runs cost the same however many there have been.
CREATE INDEX commits_by_run ON commits (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX requests_by_run ON requests (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX requests_by_call ON requests (call_id);
CREATE INDEX keys_by_call ON keys (succeeded_as) WHERE succeeded_as IS NOT NULL;
CREATE INDEX doubted_requests ON requests (project, time) WHERE state IN ('sent', 'diverged');
CREATE INDEX runs_in_order ON runs (project, caller, number);
