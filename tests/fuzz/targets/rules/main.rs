//! Rules and paths.
#![no_main]

// The gate links the embedding model, and this file needs nothing of it.
#[path = "../../../../host/gate/src/dotenv.rs"]
mod dotenv;
mod files;
mod http;
mod names;
mod settings;

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|input: &[u8]| -> Corpus {
    toolcell_fuzz::dispatch(
        input,
        &[
            (b'h', http::rules),
            (b'g', names::globs),
            (b'd', names::folders),
            (b'o', names::references),
            (b'p', files::paths),
            (b'i', files::hiding),
            (b'c', settings::config),
            (b'l', settings::ceiling),
            (b'e', settings::variables),
            (b't', settings::times),
        ],
    )
});
