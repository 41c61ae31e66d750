//! The audit chain, keys and journals of toolcell, in SQLite.
