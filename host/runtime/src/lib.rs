//! From a project to its agents: the one wiring that every front end uses.
