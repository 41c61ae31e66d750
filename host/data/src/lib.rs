//! Database connections that toolcell holds for its tools.
