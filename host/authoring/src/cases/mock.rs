//! What stands in for the network.

use std::path::Path;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use toolcell_core::Result;

use super::values::{Contents, Headers, Json, RequestLine};

/// One `[[case.http]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mock {
    pub request: RequestLine,
    /// The request changes nothing though it has a body, as an operator says with `http_reads`.
    #[serde(default)]
    pub reads: bool,
    #[serde(default)]
    status: Status,
    #[serde(default)]
    headers: Headers,
    pub body: Option<Contents>,
    pub json: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "u16")]
struct Status(StatusCode);

impl TryFrom<u16> for Status {
    type Error = &'static str;

    fn try_from(number: u16) -> Result<Self, Self::Error> {
        let status = StatusCode::from_u16(number).ok().filter(|_| (200..600).contains(&number));
        status.map(Self).ok_or("a status is between 200 and 599")
    }
}

/// A request as its destination would get it.
pub struct Sent {
    pub line: RequestLine,
    pub request: Request<Bytes>,
    pub answered: bool,
}

/// Answers the requests of one case, and keeps them.
pub struct Server {
    /// Each with whether it has been given.
    responses: Mutex<Vec<(RequestLine, Response<Bytes>, bool)>>,
    pub(super) sent: Mutex<Vec<Sent>>,
}

impl Server {
    pub(super) fn new(mocks: &[Mock], folder: &Path) -> Result<Self> {
        let responses = mocks.iter().map(|mock| {
            let body = mock.body.as_ref().map(|body| body.bytes(folder)).transpose()?.flatten().unwrap_or_default();
            let mut response = Response::new(body.into_owned().into());
            (*response.status_mut(), *response.headers_mut()) = (mock.status.0, mock.headers.0.clone());
            if let Some(Json(json)) = &mock.json {
                *response.body_mut() = json.to_string().into();
                response.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            }
            Ok((mock.request.clone(), response, false))
        });
        Ok(Self { responses: responses.collect::<Result<Vec<_>>>()?.into(), sent: Mutex::default() })
    }

    /// The responses that match are given in order, and the last one from then on.
    pub fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let line = RequestLine::try_from(format!("{} {}", request.method(), request.uri())).ok()?;
        let mut answer = None;
        for (_, response, given) in self.responses.lock().iter_mut().filter(|(own, ..)| own.matches(&line)) {
            answer = Some(response.clone());
            if !std::mem::replace(given, true) {
                break;
            }
        }
        self.sent.lock().push(Sent { line, request, answered: answer.is_some() });
        answer
    }
}
