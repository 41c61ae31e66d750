import assert from "node:assert/strict";
import { test } from "node:test";

import { serve } from "toolcell-sdk/testing";

import tools from "./index.ts";

const issue = { number: 7, title: "It leaks", state: "open", html_url: "https://github.com/acme/pipes/issues/7" };

test("leaves out pull requests, and the fields that a model does not need", async (t) => {
  t.after(
    serve(() =>
      Response.json([
        { ...issue, node_id: "x" },
        { ...issue, number: 8, pull_request: {} },
      ]),
    ),
  );
  const [part] = await tools.call("list", { repo: "acme/pipes" });
  assert.deepEqual(JSON.parse(part?.text ?? ""), { issues: [issue], more: false });
});

test("says that a rate limit passes", async (t) => {
  t.after(serve(() => new Response("slow down", { status: 429 })));
  await assert.rejects(tools.call("create", { repo: "acme/pipes", title: "x" }), { kind: "http_429", retryable: true });
});
