//! OpenAI's Chat Completions API, which most other servers copy.

mod reply;
mod request;

pub use reply::Chunks;
pub use request::write;
