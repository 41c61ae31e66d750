"""One server on loopback that stands in for a model, an embedding provider, a web API and an OCI registry."""

import hashlib
import json
import random
import re
import threading
import time
from functools import cache
from io import BufferedReader
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import cast

from clients import Json, read_message

# A text's vector has a stretch for each of its first words.
STRETCHES, STRETCH = 12, 32


def script(steps: int = 0, words: int = 0, delay_ms: int = 0) -> str:
    """A prompt that has the model call `kit_echo` so many times, and then say so many words before `answer`."""
    return f"script {steps} {words} {delay_ms}"


def answer(questions: int = 1) -> str:
    """What the model ends with, when it was sent so many messages of the user's."""
    return f"seen {questions}."


def reply(body: bytes) -> bytes:
    """The request is searched and not parsed, so that a long transcript costs the model little."""
    *_, found = re.finditer(rb"script (\d+) (\d+) (\d+)", body)
    steps, words, delay_ms = map(int, found.groups())
    done = body.count(b'"role":"tool"', found.end())
    if delay_ms:
        time.sleep(delay_ms / 1000)
    deltas: list[Json]
    if done < steps:
        function = {"name": "kit_echo", "arguments": json.dumps({"text": f"step {done}"})}
        deltas = [{"tool_calls": [{"index": 0, "id": f"call_{done}", "type": "function", "function": function}]}]
    else:
        deltas = [{"content": "word "}] * words + [{"content": answer(body.count(b'"role":"user"'))}]
    chunks: list[Json] = [
        *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if done < steps else "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
    ]
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]).encode()


@cache
def stretch(word: str) -> str:
    return ",".join(map(str, random.Random(word).choices(range(-9, 10), k=STRETCH)))


def embeddings(body: bytes) -> bytes:
    vectors = (",".join(map(stretch, (text.split() * STRETCHES)[:STRETCHES])) for text in json.loads(body)["input"])
    rows = ",".join(f'{{"index":{n},"embedding":[{vector}]}}' for n, vector in enumerate(vectors))
    return f'{{"data":[{rows}]}}'.encode()


class Handler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            while (message := read_message(cast(BufferedReader, self.rfile)))[0]:
                method, target, _ = message[0].decode().split()
                status, header, body = cast(Mock, self.server).route(method, target.partition("?")[0], message[1])
                head = f"HTTP/1.1 {status} -\r\n{header}\r\ncontent-length: {len(body)}\r\n\r\n".encode()
                self.wfile.write(head if method == "HEAD" else head + body)
        except ConnectionError:
            pass


class Mock(ThreadingTCPServer):
    """It serves until the program ends."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.provider = f'[providers.mock]\napi = "openai-chat"\nbase_url = "http://{self.host}/v1"\n'
        self.pushed: dict[str, bytes] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def route(self, method: str, path: str, body: bytes) -> tuple[int, str, bytes]:
        """The status, one header and the body."""
        text, last = "content-type: text/plain", path.rpartition("/")[2]
        if path == "/v1/chat/completions":
            return 200, "content-type: text/event-stream", reply(body)
        if path == "/v1/embeddings":
            return 200, "content-type: application/json", embeddings(body)
        if path.startswith("/api/"):
            return 200, text, body or b"x" * int(last)
        if method == "POST":
            return 202, "location: /v2/upload", b""
        name = last if last.startswith("sha256:") else path
        if method == "PUT":
            self.pushed[name] = self.pushed[f"sha256:{hashlib.sha256(body).hexdigest()}"] = body
            return 201, text, b""
        if "/referrers/" in path or name not in self.pushed:
            return 404, text, b""
        return 200, "content-type: application/vnd.oci.image.manifest.v1+json", self.pushed[name]
