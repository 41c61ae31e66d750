//! tests

mod prebuilt;
