//! The bundled `fs` tools.
//!
//! The host reports each touch of a hidden or ungranted path to the user. So these tools open
//! only what the caller named or a listing showed.

mod change;
mod edit;
mod error;
mod find;
mod page;
mod pattern;
mod read;
mod search;
mod source;
mod sys;
#[cfg(test)]
mod tests;
mod walk;

toolcell_sdk::component! {
    tools: [
        read::read, find::list, find::glob, search::search,
        change::write, edit::edit, change::r#move, change::delete,
    ],
    read: ["."],
    write: ["."],
}
