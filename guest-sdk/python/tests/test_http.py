"""The HTTP client, against a function that stands in for the network."""

import unittest

from toolcell_sdk import Failure, http, testing
from toolcell_sdk.http import Request, Response


class HttpTest(unittest.TestCase):
    def serve(self, *answers: tuple[int, str]) -> list[Request]:
        """Answers in turn, with the text as both body and location. The last answer repeats."""
        seen: list[Request] = []

        def server(request: Request) -> Response:
            status, text = answers[min(len(seen), len(answers) - 1)]
            seen.append(request)
            return Response(request, status, text, {"Location": text})

        self.addCleanup(testing.reset)
        testing.serve(server)
        return seen

    def failure(self, url: str) -> Failure:
        with self.assertRaises(Failure) as caught:
            http.get(url).success().json()
        return caught.exception

    def test_a_request_is_encoded(self) -> None:
        seen = self.serve((200, '{"a": 1}'))
        response = http.post("HTTPS://Bücher.test:443/a b/%41?x=1#y", query={"q": ["&", 2], "no": None}, json=["é"])
        url = "https://xn--bcher-kva.test/a%20b/%41?x=1&q=%26&q=2"
        self.assertEqual(seen, [Request("POST", url, {"content-type": "application/json"}, '["é"]'.encode())])
        self.assertEqual((response.json(), response.text()), ({"a": 1}, '{"a": 1}'))

    def test_credentials_do_not_follow_a_redirect_to_another_origin(self) -> None:
        seen = self.serve((307, "/b"), (307, "https://a.test:8443/c"), (303, "d"), (200, ""))
        response = http.post("https://a.test/a", headers={"X-Key": "k", "Accept": "*/*"}, json=1)
        self.assertEqual(response.url, "https://a.test:8443/d")
        hops = [(hop.method, sorted(hop.headers), hop.body) for hop in seen[1:]]
        kept = ["accept", "content-type"]
        self.assertEqual(hops, [("POST", [*kept, "x-key"], b"1"), ("POST", kept, b"1"), ("GET", ["accept"], b"")])

    def test_redirects_are_limited(self) -> None:
        seen = self.serve((302, "/again"))
        self.assertEqual((self.failure("http://a.test").kind, len(seen)), ("too_many_redirects", 11))
        self.assertEqual(http.get("http://a.test", redirects=0).status, 302)

    def test_only_web_addresses_are_followed(self) -> None:
        seen = self.serve((302, "file:///notes"))
        for url in ("a.test", "http://", "http://a.test:port", "http://me:hunter2@a.test", "http://a.test"):
            failure = self.failure(url)
            self.assertEqual((failure.kind, "hunter2" in failure.message), ("invalid_url", False))
        self.assertEqual(len(seen), 1)

    def test_failures_have_a_kind(self) -> None:
        self.serve((429, "slow down"), (404, ""), (200, "<html>"), (200, " " * (http.MAX_BODY + 1)))
        failures = [self.failure("http://a.test") for _ in range(4)]
        kinds = [("http_429", True), ("http_404", False), ("bad_response", False), ("too_large", False)]
        self.assertEqual([(failure.kind, failure.retryable) for failure in failures], kinds)
        self.assertEqual(failures[0].message, "`http://a.test/` answered with status 429: slow down")
