//! Publishing, installing and marketplaces.
