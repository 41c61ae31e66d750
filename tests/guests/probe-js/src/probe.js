// Tools that try the JavaScript runtime. Node can run them too, and gives the answers to compare with.

import fs from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";

import { tool } from "toolcell-sdk";
import * as z from "zod";

const { random } = Math;
const site = z.object({ base: z.string() });

/** Runs each step, and notes what it gave or the code that it threw. @param {Record<string, () => unknown>} steps */
async function outcomes(steps) {
  /** @type {Record<string, unknown>} */
  const seen = {};
  for (const [name, step] of Object.entries(steps)) {
    try {
      seen[name] = (await step()) ?? null;
    } catch (/** @type {any} */ error) {
      seen[name] = `threw ${typeof error.code === "string" ? error.code : error.name}`;
    }
  }
  return seen;
}

export const files = tool({
  description: "Use each file function under `out`.",
  run: () =>
    outcomes({
      mkdir: () =>
        [fs.mkdirSync("out/a/b/", { recursive: true }), fs.mkdirSync("out/a", { recursive: true })].map(Boolean),
      mkdirTwice: () => fs.mkdirSync("out/a"),
      write: () => fs.writeFileSync(path.join("out", "a", "é.txt"), "\uFEFFone ✓"),
      append: () => fs.promises.appendFile("out/a/é.txt", Buffer.from(" two")),
      exclusive: () => fs.writeFileSync("out/a/é.txt", "", { flag: "wx" }),
      text: () => readFile("out/a/é.txt", "utf8"),
      bytes: () => [fs.readFileSync("out/a/é.txt").toString(), fs.readFileSync("out/a/é.txt", { encoding: "base64" })],
      large: () => (
        fs.writeFileSync("out/large", "abc".repeat(1e6)),
        fs.readFileSync("out/large", "utf8") === "abc".repeat(1e6)
      ),
      shorten: () => (fs.writeFileSync("out/large", ""), fs.readFileSync("out/large").length),
      copy: () => fs.copyFileSync("out/a/é.txt", "out/a/b/copy"),
      rename: () => fs.renameSync("out/large", "out/kept"),
      list: () => fs.readdirSync("out", { recursive: true }).sort(),
      types: () => fs.readdirSync("out/a", { withFileTypes: true }).map((entry) => [entry.name, entry.isDirectory()]),
      stat: () => [fs.statSync("out/a/b/copy").size, fs.statSync("out/none", { throwIfNoEntry: false }) ?? null],
      exists: () => [fs.existsSync("out/kept"), fs.existsSync("out/large"), fs.existsSync("")],
      missing: () => fs.readFileSync("out/none"),
      readFolder: () => fs.readFileSync("out/a"),
      listFile: () => fs.readdirSync("out/kept"),
      full: () => fs.rmdirSync("out/a"),
      remove: () => [
        fs.rmSync("out/a", { recursive: true }),
        fs.rmSync("out/a", { force: true }),
        fs.readdirSync("out"),
      ],
      many: () => Array.from({ length: 1100 }, () => fs.readFileSync("out/kept")).length,
    }),
});

export const web = tool({
  description: "Use `fetch` in each way on the test's server.",
  input: site,
  run({ base }) {
    /** @param {string} route @param {RequestInit} [init] */
    const ask = async (route, init) => summary(await fetch(base + route, init));
    /** @param {Response} response */
    const summary = async (response) => [response.status, response.url, response.redirected, await response.text()];
    return outcomes({
      plain: () => ask("/echo?a=1#part"),
      follow: () => ask("/302"),
      manual: () => ask("/302", { redirect: "manual" }),
      manualRequest: async () => summary(await fetch(new Request(`${base}/302`, { redirect: "manual" }))),
      refuse: () => ask("/302", { redirect: "error" }),
      loop: () => ask("/loop"),
      seeOther: () => ask("/303", { method: "POST", body: "sent" }),
      keepBody: () => ask("/307", { method: "put", body: new URLSearchParams({ a: "b c" }) }),
      request: async () => summary(await fetch(new Request(`${base}/echo`, { method: "POST", body: "é" }))),
      large: async () => (await (await fetch(`${base}/echo`, { method: "POST", body: "x".repeat(3e6) })).text()).length,
      empty: () => ask("/204"),
      head: () => ask("/echo", { method: "HEAD" }),
      clone: async () => summary((await fetch(new URL("/302", base))).clone()),
      cookies: async () => (await fetch(`${base}/echo`)).headers.getSetCookie(),
      together: () => Promise.all([ask("/echo?1"), ask("/echo?2")]),
      timeout: () => ask("/silent", { signal: AbortSignal.timeout(50) }),
      async chunks() {
        let size = 0;
        for await (const chunk of (await fetch(`${base}/echo`)).body ?? []) size += chunk.length;
        return size;
      },
    });
  },
});

export const fresh = tool({
  description: "Return what must be new in each call.",
  effect: "read",
  input: z.object({ id: z.uuid().default(() => crypto.randomUUID()), email: z.email().optional() }),
  run: ({ id }) => ({ id, random: random(), now: Date.now(), date: new Date().getTime(), env: { ...process.env } }),
});

export const letters = tool({
  description: "Return the words of a text.",
  effect: "read",
  input: { type: "object", properties: { text: { type: "string", default: "Ünï, 2 語" } } },
  run: ({ text }) => text.match(/\p{L}+/gu),
});

function explode() {
  throw new RangeError("too far", { cause: new Error("the root of it") });
}

export const crash = tool({
  description: "Throw, in the tool itself or in a timer's callback.",
  effect: "read",
  input: z.object({ in_timer: z.boolean() }),
  async run({ in_timer }) {
    await new Promise((resolve) => setTimeout(in_timer ? explode : resolve, 1));
    explode();
  },
});
