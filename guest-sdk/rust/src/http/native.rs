//! Outside a cell, requests go to a function that the test supplies.

use std::cell::RefCell;

use super::{Request, Response};
use crate::{Failure, Result};

type Server = Box<dyn FnMut(&Request) -> Response>;

thread_local!(static SERVER: RefCell<Option<Server>> = RefCell::default());

/// Answers this thread's HTTP requests from now on. Each hop of a redirect is a request.
pub fn serve(server: impl FnMut(&Request) -> Response + 'static) {
    SERVER.set(Some(Box::new(server)));
}

pub fn send(request: &Request) -> Result<Response> {
    SERVER.with_borrow_mut(|server| server.as_mut().map(|server| server(request))).ok_or_else(|| {
        Failure::new("there is no network outside a cell; answer requests with `toolcell_sdk::testing::serve`")
    })
}
