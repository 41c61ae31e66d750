//! OpenAI's Responses API.

mod reply;
mod request;

pub use reply::Events;
pub use request::write;
