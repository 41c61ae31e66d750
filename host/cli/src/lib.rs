//! The toolcell command line.
