//! The one pipeline every toolcell call passes through.
