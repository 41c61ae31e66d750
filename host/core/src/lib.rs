//! Config, grants, policy and errors of toolcell. Pure: no I/O.
