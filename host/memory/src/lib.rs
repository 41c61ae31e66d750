//! Memories and triples that can be rolled back.
