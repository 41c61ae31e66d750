import assert from "node:assert/strict";
import { test } from "node:test";

import { success } from "toolcell-sdk";
import { serve } from "toolcell-sdk/testing";

// `/STATUS?to=URL` redirects, and any other path shows the request.
serve(async (request) => {
  const { pathname, searchParams } = new URL(request.url);
  const location = pathname === "/loop" ? "/loop" : searchParams.get("to");
  if (location) return new Response(null, { status: Number(pathname.slice(1)) || 302, headers: { location } });
  return Response.json({ method: request.method, body: await request.text(), headers: [...request.headers.keys()] });
});

const post = { method: "POST", body: "sent", headers: { accept: "*/*", "x-key": "k" } };

test("a redirect keeps or drops the body by its status", async () => {
  for (const status of [301, 302, 303, 307, 308]) {
    const response = await fetch(`https://a.test/${status}?to=/end`, post);
    assert.deepEqual([response.clone().url, response.redirected], ["https://a.test/end", true]);
    const kept = { method: "POST", body: "sent", headers: ["accept", "content-type", "x-key"] };
    assert.deepEqual(
      await response.json(),
      status > 303 ? kept : { method: "GET", body: "", headers: ["accept", "x-key"] },
    );
  }
});

test("another origin gets no header that could be a credential", async () => {
  for (const to of ["https://b.test/", "http://a.test/", "https://a.test:8443/"]) {
    const { headers } = await (await fetch(`https://a.test/307?to=${to}`, post)).json();
    assert.deepEqual(headers, ["accept", "content-type"]);
  }
});

test("the `redirect` option is honoured", async () => {
  const url = "https://a.test/302?to=/end";
  assert.equal((await fetch(url, { redirect: "manual" })).headers.get("location"), "/end");
  assert.equal((await fetch(new Request(url, { redirect: "manual" }))).status, 302);
  await assert.rejects(fetch(url, { redirect: "error" }), { name: "TypeError", kind: "redirect" });
  await assert.rejects(fetch("https://a.test/loop"), { kind: "too_many_redirects" });
});

test("only web URLs without credentials are fetched", async () => {
  for (const url of ["a.test", "file:///a", "https://me:pw@a.test/", "https://a.test/302?to=file:///a"]) {
    await assert.rejects(fetch(url), { kind: "invalid_url" });
  }
});

test("`success` quotes a failed response", async () => {
  assert.equal((await success(fetch("https://a.test/"))).status, 200);
  await assert.rejects(success(new Response("later", { status: 503 })), {
    kind: "http_503",
    retryable: true,
    message: /503: later$/,
  });
});
