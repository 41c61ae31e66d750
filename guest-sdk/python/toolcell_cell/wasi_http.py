"""One exchange over `wasi:http`."""

import contextlib
import io
from typing import Any
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams, types

from toolcell_sdk import Failure
from toolcell_sdk.http import Request, Response

# The most that `blocking-write-and-flush` takes.
_WRITE_SIZE = 4096
_STANDARD_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# The host gives every other cause in words.
_CAUSES: dict[type, tuple[str, bool, str]] = {
    types.ErrorCode_HttpRequestDenied: ("denied", False, "toolcell did not allow it; only the user can grant access"),
    types.ErrorCode_ConnectionTerminated: ("connection", True, "the response was cut short"),
    types.ErrorCode_HttpResponseIncomplete: ("connection", True, "the response was cut short"),
}


def send(request: Request) -> Response:
    outgoing = _head(request)
    body = outgoing.body()
    try:
        pending = outgoing_handler.handle(outgoing, None)
    except Err as error:
        raise _explain(request, error.value) from None
    with pending:
        # A host that refuses the request stops reading. Its reason comes with the response.
        with contextlib.suppress(Err):
            with body.write() as stream:
                for start in range(0, len(request.body), _WRITE_SIZE):
                    stream.blocking_write_and_flush(request.body[start : start + _WRITE_SIZE])
            types.OutgoingBody.finish(body, None)
        with pending.subscribe() as ready:
            ready.block()
        answer = pending.get()
    outcome = answer.value if answer else None
    if not isinstance(outcome, Ok):
        raise _explain(request, outcome and outcome.value)
    with outcome.value as incoming:
        headers: dict[str, str] = {}
        with incoming.headers() as fields:
            for name, value in fields.entries():
                text = value.decode(errors="replace")
                headers[name] = f"{headers[name]}, {text}" if name in headers else text
        return Response(request, incoming.status(), io.BufferedReader(_Body(request, incoming.consume())), headers)


def _head(request: Request) -> types.OutgoingRequest:
    fields, url = types.Fields(), urlsplit(request.url)
    for name, value in request.headers.items():
        try:
            # The host works out the length, and the headers that it forbids, from the request itself.
            if name != "content-length":
                fields.append(name, value.encode())
        except Err as error:
            if isinstance(error.value, types.HeaderError_InvalidSyntax):
                message = f"the header `{name}` has a character that HTTP does not allow"
                raise Failure(message, kind="invalid_request") from None
    outgoing = types.OutgoingRequest(fields)
    try:
        if request.method in _STANDARD_METHODS:
            outgoing.set_method(getattr(types, f"Method_{request.method.title()}")())
        else:
            outgoing.set_method(types.Method_Other(request.method))
        outgoing.set_scheme(types.Scheme_Https() if url.scheme == "https" else types.Scheme_Http())
        outgoing.set_authority(url.netloc)
        outgoing.set_path_with_query(f"{url.path}?{url.query}" if url.query else url.path)
    except Err:
        message = f"`{request.method} {request.url}` has a character that HTTP does not allow"
        raise Failure(message, kind="invalid_request") from None
    return outgoing


class _Body(io.RawIOBase):
    def __init__(self, request: Request, body: types.IncomingBody) -> None:
        self._request = request
        # The stream must be dropped before its parent, and the stack unwinds in that order.
        self._handles = contextlib.ExitStack()
        self._stream = self._handles.enter_context(self._handles.enter_context(body).stream())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        try:
            while not data:
                data = self._stream.blocking_read(len(buffer))
        except Err as error:
            if isinstance(error.value, streams.StreamError_LastOperationFailed):
                code = types.http_error_code(error.value.value) or types.ErrorCode_HttpResponseIncomplete()
                raise _explain(self._request, code) from None
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._handles.close()
        super().close()


def _explain(request: Request, code: object) -> Failure:
    words = code.value if isinstance(code, types.ErrorCode_InternalError) else None
    kind, retryable, cause = _CAUSES.get(type(code), ("http", False, words or repr(code).removeprefix("ErrorCode_")))
    return Failure(f"`{request.method} {request.url}` failed: {cause}", kind=kind, retryable=retryable)
