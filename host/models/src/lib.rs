//! Model provider adapters of toolcell, behind one trait.
