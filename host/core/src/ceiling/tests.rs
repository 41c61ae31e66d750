//! Tests of what a ceiling reads and decides.
