//! One exchange over `wasi:http`.

use std::io::{self, Read, Write};

use url::Position;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, HeaderError, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::streams::{InputStream, StreamError};

use super::{Request, Response};
use crate::{Failure, Result};

pub fn send(request: &Request) -> Result<Response> {
    let target = format!("{} {}", request.method, request.url);
    let broken = |()| explain(&target, ErrorCode::HttpProtocolError);
    let outgoing = head(request)?;
    let body = outgoing.body().map_err(broken)?;
    let pending = outgoing_handler::handle(outgoing, None).map_err(|code| explain(&target, code))?;
    // A host that refuses the request stops reading. Its reason comes with the response.
    let written = body.write().map_err(broken)?.write_all(&request.body);
    if written.is_ok() {
        let _ = OutgoingBody::finish(body, None);
    } else {
        drop(body);
    }
    pending.subscribe().block();
    let incoming = pending.get().unwrap_or(Err(())).map_err(broken)?.map_err(|code| explain(&target, code))?;
    let headers = incoming.headers().entries();
    let body = incoming.consume().map_err(broken)?;
    let stream = body.stream().map_err(broken)?;
    let response = Response::new(request, incoming.status(), Body { stream, _parent: body, target });
    Ok(headers
        .iter()
        .fold(response, |response, (name, value)| response.with_header(name, &String::from_utf8_lossy(value))))
}

fn head(request: &Request) -> Result<OutgoingRequest> {
    let invalid = |message: String| Failure::new(message).kind("invalid_request");
    let Request { method, url, headers, .. } = request;
    let fields = Fields::new();
    // The host works out the length, and the headers that it forbids, from the request itself.
    for (name, value) in headers.iter().filter(|(name, _)| name != "content-length") {
        if let Err(HeaderError::InvalidSyntax) = fields.append(name, value.as_bytes()) {
            return Err(invalid(format!("the header `{name}` has a character that HTTP does not allow")));
        }
    }
    let outgoing = OutgoingRequest::new(fields);
    let known = match method.as_str() {
        "GET" => Method::Get,
        "HEAD" => Method::Head,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "PATCH" => Method::Patch,
        "DELETE" => Method::Delete,
        "OPTIONS" => Method::Options,
        other => Method::Other(other.into()),
    };
    outgoing.set_method(&known).map_err(|()| invalid(format!("`{method}` is not an HTTP method")))?;
    outgoing
        .set_scheme(Some(if url.scheme() == "https" { &Scheme::Https } else { &Scheme::Http }))
        .and(outgoing.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
        .and(outgoing.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
        .map_err(|()| invalid(format!("`{url}` has a character that must be percent-encoded")))?;
    Ok(outgoing)
}

/// The stream must be dropped before its parent, so it comes first.
struct Body {
    stream: InputStream,
    _parent: IncomingBody,
    target: String,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.stream.blocking_read(buffer.len() as u64) {
                // To `Read`, 0 would mean the end.
                Ok(bytes) if bytes.is_empty() && !buffer.is_empty() => {}
                Ok(bytes) => return bytes.as_slice().read(buffer),
                Err(StreamError::Closed) => return Ok(0),
                Err(StreamError::LastOperationFailed(error)) => {
                    let code = http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete);
                    return Err(explain(&self.target, code).into());
                }
            }
        }
    }
}

fn explain(target: &str, code: ErrorCode) -> Failure {
    use ErrorCode::*;
    let (kind, retryable, cause) = match &code {
        HttpRequestDenied => ("denied", false, "toolcell did not allow it; only the user can grant access"),
        DestinationIpProhibited => ("denied", false, "the address is private, and no `http` rule names it"),
        DnsError(_) | DestinationNotFound => ("dns", false, "the host name does not resolve; check its spelling"),
        ConnectionRefused | DestinationUnavailable | DestinationIpUnroutable => {
            ("connection", true, "the server cannot be reached; check the host and port")
        }
        DnsTimeout | ConnectionTimeout | ConnectionReadTimeout | ConnectionWriteTimeout | HttpResponseTimeout => {
            ("timeout", true, "the server took too long")
        }
        ConnectionTerminated | HttpResponseIncomplete => ("connection", true, "the response was cut short"),
        TlsCertificateError => ("tls", false, "the server's certificate is not trusted"),
        TlsProtocolError | TlsAlertReceived(_) => ("tls", false, "the TLS handshake failed"),
        HttpRequestBodySize(_) => ("too_large", false, "the request is larger than toolcell allows"),
        HttpResponseBodySize(_) => ("too_large", false, "the response is larger than toolcell allows"),
        InternalError(Some(cause)) => ("http", false, cause.as_str()),
        other => ("http", false, &*format!("{other:?}")),
    };
    Failure { message: format!("`{target}` failed: {cause}"), kind: Some(kind.into()), retryable }
}
