//! The ceiling bounds every config.
