//! Scores an agent against a file of cases.
