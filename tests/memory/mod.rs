//! Memories, and rolling them back.
