
-- The runs that workers answer for. `awaits` is null while one is due, and lists its questions while it is parked.
CREATE TABLE run_orders (
    run INTEGER NOT NULL UNIQUE, terms TEXT NOT NULL, awaits TEXT, settled INTEGER NOT NULL, time INTEGER NOT NULL,
    recheck INTEGER NOT NULL
);
