"""A small blocking HTTP client.

    page = http.get("https://example.com/search", query={"q": "a b"}).success().text()

The host follows no redirect, so this client does, and the host checks every hop. Secrets are added
by the host. In native tests, requests go to the function given to `testing.serve`.
"""

import builtins
import io
import json as _json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, Self, TypedDict, Unpack
from urllib.parse import quote, urlencode, urljoin, urlsplit, urlunsplit

from . import _host
from ._failure import Failure
from ._output import to_json

__all__ = ["MAX_BODY", "MAX_REDIRECTS", "Options", "Request", "Response", "get", "post", "request"]

MAX_REDIRECTS = 10
"""The most redirects that one request follows by default."""
MAX_BODY = 32 << 20
"""The most that `Response.bytes`, `Response.text` and `Response.json` read."""

# The only headers that follow a redirect to another origin. Any other could be a credential.
_HARMLESS = {"accept", "accept-language", "content-language", "content-type", "range", "user-agent"}
_QUOTED_BYTES = 1000
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Request:
    """One request, as it goes to the host. The method is in upper case, and header names in lower."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


class Response:
    """The response to `request`, whose body may still be on its way. Tests make their own.

    Attributes:
        url: The address that answered, after any redirects.
        headers: Names are in lower case. The values of a repeated header are joined by commas.
    """

    def __init__(
        self,
        request: Request,
        status: int = 200,
        body: builtins.bytes | str | BinaryIO = b"",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.url = request.url
        self.status = status
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        body = body.encode() if isinstance(body, str) else body
        self._body = io.BytesIO(body) if isinstance(body, builtins.bytes) else body
        self._whole: builtins.bytes | None = None

    def __repr__(self) -> str:
        return f"<{self.status} from {self.url}>"

    def header(self, name: str) -> str | None:
        """The header of that name, in any letter case."""
        return self.headers.get(name.lower())

    def success(self) -> Self:
        """Fails unless the status is 2xx, quoting the start of the body. 408, 429 and 502 to 504 are retryable."""
        if 200 <= self.status < 300:
            return self
        start = (self._whole or self.read(_QUOTED_BYTES))[:_QUOTED_BYTES]
        raise self.failure(start.decode(errors="replace"))

    def failure(self, detail: str = "") -> Failure:
        """The failure that stands for this response's status, followed by `detail`."""
        message = f"`{self.url}` answered with status {self.status}: {detail.strip()}".removesuffix(": ")
        return Failure(message, kind=f"http_{self.status}", retryable=self.status in (408, 429, 502, 503, 504))

    def read(self, size: int = -1) -> builtins.bytes:
        """The next `size` bytes of the body, or what is left of it. Empty at the end."""
        return self._body.read(size)

    def bytes(self) -> builtins.bytes:
        """The whole body. Fails past `MAX_BODY`."""
        if self._whole is None:
            # In pieces, since one read would set aside all that it may return.
            whole = bytearray()
            while len(whole) <= MAX_BODY and (piece := self.read(1 << 16)):
                whole += piece
            self._whole = builtins.bytes(whole)
        if len(self._whole) > MAX_BODY:
            raise Failure(f"the response from `{self.url}` is larger than {MAX_BODY >> 20} MiB", kind="too_large")
        return self._whole

    def text(self) -> str:
        """The whole body as UTF-8, with U+FFFD for what is not."""
        return self.bytes().decode(errors="replace")

    def json(self) -> Any:
        """The whole body, parsed as JSON."""
        try:
            return _json.loads(self.bytes())
        except ValueError as error:
            raise Failure(f"the response from `{self.url}` is not JSON: {error}", kind="bad_response") from None


class Options(TypedDict, total=False):
    """What a request can be given.

    Attributes:
        query: Parameters to add to the URL. A list repeats its name, and None leaves it out.
        json: A body to send as JSON, with its content type. It can hold whatever a result can.
        redirects: The most to follow. With 0, a redirect is returned like any response.
    """

    query: Mapping[str, object]
    headers: Mapping[str, str]
    body: bytes | str
    json: object
    redirects: int


def get(url: str, **options: Unpack[Options]) -> Response:
    """Sends a GET request."""
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    """Sends a POST request."""
    return request("POST", url, **options)


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request and waits for the head of the response. Any status is returned; see `Response.success`."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"a request has no option `{min(unknown)}`; it takes query, headers, body, json and redirects")
    headers = {name.lower(): str(value) for name, value in options.get("headers", {}).items()}
    body = options.get("body", b"")
    if "json" in options:
        body = to_json(options["json"])
        headers.setdefault("content-type", "application/json")
    query = urlencode({name: value for name, value in options.get("query", {}).items() if value is not None}, True)
    hop = Request(method.upper(), _web_url(url, query=query), headers, body.encode() if isinstance(body, str) else body)
    redirects = options.get("redirects", MAX_REDIRECTS)
    for _ in range(redirects + 1):
        response = _host.current.send(hop)
        location = response.header("location")
        if not (redirects and location and response.status in (301, 302, 303, 307, 308)):
            return response
        hop = _redirected(hop, response.status, location)
    raise Failure(f"gave up after {redirects} redirects, the last to `{hop.url}`", kind="too_many_redirects")


def _redirected(hop: Request, status: int, location: str) -> Request:
    try:
        url = _web_url(location, base=hop.url)
    except Failure as cause:
        raise Failure(f"`{hop.url}` redirects, but {cause}", kind=cause.kind) from None
    same_origin = urlsplit(url)[:2] == urlsplit(hop.url)[:2]
    headers = {name: value for name, value in hop.headers.items() if same_origin or name in _HARMLESS}
    if (status == 303 and hop.method != "HEAD") or (status in (301, 302) and hop.method == "POST"):
        return Request("GET", url, {k: v for k, v in headers.items() if not k.startswith("content-")}, b"")
    return Request(hop.method, url, headers, hop.body)


def _web_url(text: str, *, base: str = "", query: str = "") -> str:
    """The URL in ASCII, with no fragment and no default port."""
    try:
        url = urlsplit(urljoin(base, text.strip()))
        host, port = url.hostname or "", url.port
        host = f"[{host}]" if ":" in host else host if host.isascii() else host.encode("idna").decode()
    except ValueError as error:
        raise Failure(f"`{text}` is not a URL: {error}", kind="invalid_url") from None
    if "@" in url.netloc:
        message = "the URL holds a user name or password; credentials go in a header, or in a secret"
        raise Failure(message, kind="invalid_url")
    if url.scheme not in _PORTS or not host:
        raise Failure(f"`{text}` must start with `https://` or `http://` and a host", kind="invalid_url")
    authority = host if port in (None, _PORTS[url.scheme]) else f"{host}:{port}"
    query = "&".join(filter(None, [url.query, query]))
    path, query = (quote(part, safe="%/?:@!$&'()*+,;=[]") for part in (url.path or "/", query))
    return urlunsplit((url.scheme, authority, path, query, ""))
