import assert from "node:assert/strict";
import { test } from "node:test";

import { Failure, Part, component, context, tool } from "toolcell-sdk";
import { setCall, takeLogs, takeProgress } from "toolcell-sdk/testing";
import * as z from "zod";
import * as mini from "zod/mini";

import { explain } from "../src/failure.js";

/** A component of one tool, `t`. @param {object} fields */
const one = (fields) => component({ tools: { t: { description: "", run: (args) => args, ...fields } } });
/** @param {object} input @returns {any} */
const schemaOf = (input) => one({ input }).manifest().tools[0]?.input_schema;
/** @param {unknown} value */
const partsOf = async (value) => (await one({ run: () => value }).call("t")).map((part) => ({ ...part }));

test("the manifest lists the tools and their needs", () => {
  const input = z.object({ count: z.int().default(3).describe("How many.") });
  const tools = component({ tools: { take: tool({ description: "Take.", input, run: () => {} }) }, read: ["data"] });
  const properties = { count: { type: "integer", default: 3, description: "How many." } };
  assert.deepEqual(tools.manifest(), {
    tools: [
      {
        name: "take",
        description: "Take.",
        effect: "write",
        input_schema: { type: "object", properties, additionalProperties: false },
      },
    ],
    capabilities: { read: ["data"] },
  });
});

test("a schema keeps only the patterns that the host reads as zod does", () => {
  const fields = {
    plain: z.string().regex(/^a+$/),
    flag: z.string().regex(/^a$/i),
    ahead: z.string().regex(/^(?!a)/),
    email: z.email(),
  };
  const { properties } = schemaOf(z.object(fields));
  assert.deepEqual(
    Object.keys(fields).filter((name) => properties[name].pattern),
    ["plain"],
  );
});

test("unions of objects and loose objects can be the input", () => {
  assert.equal(schemaOf(z.union([z.object({ a: z.string() }), z.object({ b: z.string() })])).type, "object");
  assert.notEqual(schemaOf(z.looseObject({ a: z.string() })).additionalProperties, false);
});

test("zod converts and checks the arguments", async () => {
  const tools = one({
    input: z.object({
      list: z.array(
        z
          .string()
          .trim()
          .refine(async (text) => text !== "", "is blank"),
      ),
    }),
  });
  assert.equal((await tools.call("t", { list: [" a "] }))[0]?.text, '{"list":["a"]}');
  await assert.rejects(tools.call("t", { list: ["a", " "] }), {
    kind: "invalid_arguments",
    message: /`list.1`: is blank/,
  });
  await assert.rejects(tools.call("toString"), { kind: "unknown_tool" });
});

test("a plain schema's defaults are filled in", async () => {
  const tools = one({ input: { type: "object", properties: { a: { default: 1 }, b: { default: 2 } } } });
  assert.equal((await tools.call("t", { b: 0 }))[0]?.text, '{"a":1,"b":0}');
});

test("each kind of value has its parts", async () => {
  const text = (/** @type {string} */ text) => ({ type: "text", text });
  assert.deepEqual(await partsOf(undefined), []);
  for (const [value, shown] of [
    ["", ""],
    [0, "0"],
    [2n, "2"],
    [false, "false"],
    [null, "null"],
    [[], "[]"],
    [["a"], '["a"]'],
  ]) {
    assert.deepEqual(await partsOf(value), [text(String(shown))]);
  }
  assert.deepEqual(await partsOf([{ a: {} }, Part.text("b")]), [{ type: "json", text: '{"a":{}}' }, text("b")]);
  assert.deepEqual((await partsOf(Buffer.from("abc").subarray(1)))[0]?.data, Uint8Array.of(98, 99));
  await assert.rejects(partsOf({ seen: new Set([1]) }), /`seen` in the result is a Set/);
});

test("an output schema strips and checks the result", async () => {
  const output = z.object({ a: z.number() });
  const parts = await one({ output, run: () => [{ a: 1, secret: 2 }, Part.text("more")] }).call("t");
  assert.deepEqual(
    parts.map((part) => part.text),
    ['{"a":1}', "more"],
  );
  await assert.rejects(one({ output, run: () => ({}) }).call("t"), { kind: "invalid_output", message: /`a`/ });
});

test("a mistake in a declaration is named", () => {
  assert.throws(() => one({ efect: "read" }), /unknown key `efect`/);
  assert.throws(() => one({ run: undefined }), /the tool `t` needs/);
  assert.throws(() => one({ input: { name: z.string() } }), /`input` of the tool `t`: it must describe an object/);
  assert.throws(() => one({ input: z.object({ when: z.date() }) }), /`input` of the tool `t`: Date/);
  assert.throws(() => one({ input: mini.object({}) }), /zod\/mini/);
  assert.throws(() => component(/** @type {any} */ ({ tools: [] })), /tools: \{ greet \}/);
});

test("only an unexpected error shows a stack", () => {
  const trace = () => " at here";
  const failure = new Failure("busy", { kind: "busy", retryable: true, cause: new Error("locked") });
  assert.deepEqual(explain(failure, trace), { message: "busy: locked", kind: "busy", retryable: true });
  const missing = Object.assign(new Error("gone"), { code: "ENOENT" });
  missing.cause = missing;
  assert.deepEqual(explain(missing, trace), { message: "Error: gone at here", kind: "not_found", retryable: false });
  assert.deepEqual(
    [{ a: 1 }, undefined].map((thrown) => explain(thrown, trace).message),
    ['{"a":1}', "undefined"],
  );
});

test("a test stands in for the host", () => {
  setCall({ attempt: 2 });
  context.log("info", `attempt ${context.attempt()}`);
  context.progress(1, 2);
  assert.deepEqual([takeLogs(), takeLogs()], [[{ level: "info", message: "attempt 2" }], []]);
  assert.deepEqual(takeProgress(), [{ done: 1, total: 2, message: undefined }]);
});
