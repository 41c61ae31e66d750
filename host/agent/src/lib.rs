//! The agent loop of toolcell.
