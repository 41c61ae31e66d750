"""Prints its URL, then takes OTLP over HTTP and prints each span as a line of JSON, decoded with the official types."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for group in request.resource_spans:
            for span in (span for scope in group.scope_spans for span in scope.spans):
                pairs = [*group.resource.attributes, *span.attributes]
                fields = {pair.key: next(iter(MessageToDict(pair.value).values())) for pair in pairs}
                ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                print(json.dumps({"name": span.name, "whole": str(span), **ids, **fields}), flush=True)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Collector)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
