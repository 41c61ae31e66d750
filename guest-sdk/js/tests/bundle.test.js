import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";

import { bundle } from "../build/bundle.js";
import { BUNDLE, frames, readable } from "../src/stack.js";

/** @param {string} source */
async function bundled(source) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "bundle-")));
  try {
    fs.writeFileSync(path.join(folder, "index.ts"), source);
    return await bundle(folder, "index.ts", {});
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

test("a missing module is named with its place", async () => {
  await assert.rejects(bundled('\nexport * from "node:net";'), /a cell has no `node:net`.*index.ts:2.*node:fs/s);
  await assert.rejects(
    bundled('import { open } from "fs/promises"; open();'),
    /a cell's `node:fs\/promises` has no `open`/,
  );
  await assert.rejects(bundled('export * from "not-installed";'), /`not-installed`.*npm install/s);
});

test("a place in the bundle leads back to its source", async () => {
  const { code, lines } = await bundled("type T = 1;\n\nexport default () => [0]\n  .map(String)\n  .marker();");
  const row = code.split("\n").findIndex((line) => line.includes(".marker"));
  const column = code.split("\n")[row]?.indexOf("marker") ?? 0;
  const stack = `inner@${BUNDLE}:${row + 1}:${column + 1}\nglue@initializer.js:${row + 1}:1\n`;
  assert.equal(readable(frames(stack, lines)), "\n    at inner (index.ts:5)");
});

test("Unicode properties are spelt out in patterns alone", async () => {
  const { code } = await bundled(String.raw`export default [/^\p{Lu}$/u, "\\p{Ll}"];`);
  const [pattern, text] = eval(/index_default = (.*);/.exec(code)?.[1] ?? "");
  assert.deepEqual(
    [pattern.source.includes("p{"), pattern.test("É"), pattern.test("é"), text],
    [false, true, false, "\\p{Ll}"],
  );
});
