//! `toolcell serve`: the real binary on a free port.

mod calls;
