//! Runs each toolcell call in a fresh WebAssembly cell.
