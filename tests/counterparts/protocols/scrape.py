"""Reads `/metrics` with Prometheus's own parsers, the first of which is strict. Arguments: the URL and a token."""

import sys

import httpx
from prometheus_client import parser as classic
from prometheus_client.openmetrics import parser as strict

text = httpx.get(f"{sys.argv[1]}/metrics", headers={"Authorization": f"Bearer {sys.argv[2]}"}).text
for parser in (strict, classic):
    names = {sample.name for family in parser.text_string_to_metric_families(text) for sample in family.samples}
    assert {"toolcell_tool_calls_total", "toolcell_runs_total", "toolcell_active_runs"} <= names, names
