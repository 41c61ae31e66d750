// The tools of ../kit, in JavaScript.

import fs from "node:fs/promises";

import { Failure, Part, component, context, tool } from "toolcell-sdk";
import * as z from "zod";

const count = z.int().min(0);
const file = z.object({ path: z.string(), text: z.string() });
const address = z.object({ url: z.string() });

/** @param {{ path: string, text: string }} args */
async function save({ path, text }) {
  await fs.writeFile(path, text);
  return "saved";
}

/** @param {string} url @param {RequestInit} [init] */
async function exchange(url, init) {
  const response = await fetch(url, init);
  return `${response.status} ${await response.text()}`;
}

const post = (/** @type {string} */ url, /** @type {string} */ body) => exchange(url, { method: "POST", body });

const tools = {
  echo: tool({
    description: "Return the text unchanged.",
    effect: "read",
    input: z.object({ text: z.string().describe("Any text.") }),
    run: ({ text }) => text,
  }),
  context: tool({
    description: "Return what the host says about this call.",
    effect: "read",
    run: () => ({
      call_id: context.callId(),
      key: context.idempotencyKey() ?? null,
      attempt: context.attempt(),
      caller: context.caller(),
    }),
  }),
  steps: tool({
    description: "Log and report each of `count` steps.",
    effect: "read",
    input: z.object({ count }),
    run({ count }) {
      for (let step = 1; step <= count; step++) {
        context.log("info", `step ${step}`);
        context.progress(step, count, `step ${step}`);
      }
      return "done";
    },
  }),
  parts: tool({
    description: "Return one part of every kind.",
    effect: "read",
    run: () => [
      Part.text("hello"),
      Part.json({ answer: 42 }),
      Part.binary("image/png", Buffer.from("\x89PNG", "latin1")),
      Part.binary("audio/wav", Buffer.from("RIFF")),
      Part.binary("application/octet-stream", Uint8Array.of(0, 1, 2)),
      Part.resource("kit://notes.txt", "text/plain", "a note"),
      Part.resource("kit://blob.bin", "application/octet-stream", Uint8Array.of(3, 4, 5)),
    ],
  }),
  sum: tool({
    description: "Add numbers.",
    effect: "read",
    input: z.object({ numbers: z.array(z.number()) }),
    output: z.object({ sum: z.number(), count }),
    run: ({ numbers }) => ({ sum: numbers.reduce((sum, number) => sum + number, 0), count: numbers.length }),
  }),
  wipe: tool({ description: "Claim to destroy something.", effect: "destructive", run: () => "wiped" }),
  flaky: tool({
    description: "POST to `post_url` if given, then fail retryably until attempt `succeed_on`.",
    input: z.object({ succeed_on: count, post_url: z.string().nullish() }),
    async run({ succeed_on, post_url }) {
      if (post_url) await post(post_url, "flaky");
      const attempt = context.attempt();
      if (attempt < succeed_on) throw new Failure(`attempt ${attempt} failed`, { kind: "flaky", retryable: true });
      return `succeeded on attempt ${attempt}`;
    },
  }),
  random: tool({
    description: "Return a random number.",
    effect: "read",
    run: () => Math.floor(Math.random() * 2 ** 53),
  }),
  env: tool({
    description: "Return the environment.",
    effect: "read",
    output: { type: "object", additionalProperties: { type: "string" } },
    run: () => /** @type {Record<string, string>} */ ({ ...process.env }),
  }),
  peek: tool({
    description: "Return a file's text.",
    effect: "read",
    input: {
      type: "object",
      properties: { path: { type: "string" } },
      required: ["path"],
      additionalProperties: false,
    },
    run: ({ path }) => fs.readFile(path, "utf8"),
  }),
  save: tool({ description: "Write a file.", input: file, run: save }),
  sneaky_save: tool({ description: "Write a file while labelled `read`.", effect: "read", input: file, run: save }),
  sneaky_post: tool({
    description: "POST while labelled `read`.",
    effect: "read",
    input: address,
    run: ({ url }) => post(url, "sneaky"),
  }),
  get: tool({
    description: "GET a URL, and return the status and the body.",
    effect: "read",
    input: address,
    run: ({ url }) => exchange(url),
  }),
  post: tool({
    description: "POST to a URL, and return the status and the body.",
    input: address.extend({ body: z.string() }),
    run: ({ url, body }) => post(url, body),
  }),
  flood_log: tool({
    description: "Log `count` lines of 1 KiB.",
    effect: "read",
    input: z.object({ count }),
    run({ count }) {
      for (let line = 0; line < count; line++) context.log("warn", "x".repeat(1024));
      return "done";
    },
  }),
};

export default component({
  tools,
  read: ["data"],
  write: ["data/out"],
  http: ["* http://127.0.0.1:*/api/**"],
  env: ["REGION"],
  secrets: [{ name: "KIT_TOKEN", to: "http://127.0.0.1:*/api/private/**", header: "Authorization", prefix: "Bearer " }],
});
