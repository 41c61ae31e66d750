// Makes one module of the author's code, its dependencies and the SDK.

import { createRequire, isBuiltin } from "node:module";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { decode } from "@jridgewell/sourcemap-codec";
import { tokTypes, tokenizer } from "acorn";
import * as esbuild from "esbuild";
import rewritePattern from "regexpu-core";

import { BUNDLE } from "../src/stack.js";

export const SDK = fileURLToPath(new URL("..", import.meta.url));
const source = (/** @type {string} */ file) => path.join(SDK, "src", file);
const { resolve } = createRequire(import.meta.url);

/** The built-ins of Node that a cell has. @type {Record<string, string | undefined>} */
const BUILT_INS = {
  buffer: resolve("buffer/"),
  fs: source("node/fs.js"),
  "fs/promises": source("node/fs-promises.js"),
  path: resolve("path-browserify"),
  "path/posix": resolve("path-browserify"),
  process: source("node/process.js"),
};

/** A mistake in the author's project. Its message is all that they need to see. */
export class BuildError extends Error {}

/**
 * @param {string} folder The project.
 * @param {string} entry The file whose default export is the component.
 * @param {object} about What the manifest takes from package.json.
 */
export async function bundle(folder, entry, about) {
  const contents = `
    import ${JSON.stringify(source("cell/setup.js"))};
    import { serve } from ${JSON.stringify(source("cell/exports.js"))};
    import * as entry from ${JSON.stringify(path.resolve(folder, entry))};
    export const tools = await serve(Object(entry).default, ${JSON.stringify(about)});`;
  const { outputFiles, warnings } = await esbuild
    .build({
      stdin: { contents, resolveDir: SDK, sourcefile: "entry.js" },
      absWorkingDir: folder,
      outfile: BUNDLE,
      bundle: true,
      write: false,
      format: "esm",
      target: "firefox128",
      supported: { "regexp-unicode-property-escapes": true },
      // A package's build for workers needs neither Node nor a DOM.
      platform: "browser",
      conditions: ["toolcell", "worker", "module"],
      define: { "process.env.NODE_ENV": '"production"' },
      external: ["wasi:*", "toolcell:*"],
      inject: [source("node/globals.js")],
      plugins: [{ name: "built-ins", setup: offerBuiltIns }],
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "silent",
    })
    .catch(async (/** @type {esbuild.BuildFailure} */ failure) => {
      if (!failure.errors) throw failure;
      throw new BuildError(
        (await esbuild.formatMessages(failure.errors.map(reword), { kind: "error" })).join("").trimEnd(),
      );
    });
  const text = (/** @type {string} */ ending) => outputFiles.find((file) => file.path.endsWith(ending))?.text ?? "";
  const lines = linesOf(JSON.parse(text(".map")), folder);
  const code = spellOutProperties(text(".js")).replace('"<the table of lines>"', () =>
    JSON.stringify(JSON.stringify(lines)),
  );
  return { code, lines, warnings: await esbuild.formatMessages(warnings, { kind: "warning" }) };
}

/** @param {esbuild.PluginBuild} build */
function offerBuiltIns(build) {
  const filter = new RegExp(`^(node:)?(${Object.keys(BUILT_INS).join("|")})$`);
  build.onResolve({ filter }, (wanted) => ({ path: BUILT_INS[wanted.path.replace("node:", "")] }));
}

/** esbuild's own advice, to build for Node, is of no use here. @param {esbuild.Message} message @returns {esbuild.Message} */
function reword(message) {
  const absent = /^No matching export in ".*\/src\/node\/(.*)\.js" for import "(.*)"$/.exec(message.text);
  if (absent)
    return { ...message, text: `a cell's \`node:${absent[1]?.replace("-", "/")}\` has no \`${absent[2]}\``, notes: [] };
  const name = /^Could not resolve "(.*)"$/.exec(message.text)?.[1];
  if (name === undefined || /^[./]/.test(name)) return message;
  const offered = Object.keys(BUILT_INS).map((known) => `node:${known}`);
  const [text, advice] = isBuiltin(name)
    ? [
        `a cell has no \`${name}\``,
        `Of Node's modules it has ${offered.join(", ")}. Use a web API, or a package made for browsers.`,
      ]
    : [`cannot find the package \`${name}\``, "Add it with `npm install`."];
  return { ...message, text, notes: [{ text: advice, location: null }] };
}

/** @param {{ sources: string[], mappings: string }} map @param {string} folder @returns {import("../src/stack.js").Lines} */
function linesOf({ sources, mappings }, folder) {
  const files = sources.map((file) => (path.resolve(folder, file).startsWith(SDK) ? null : file));
  const rows = decode(mappings).map((segments) => {
    /** @type {number[]} */
    const runs = [];
    for (const [column, file, line] of segments) {
      if (file === undefined || line === undefined || (runs.at(-2) === file && runs.at(-1) === line + 1)) continue;
      runs.push(column, file, line + 1);
    }
    return runs;
  });
  return { files, rows };
}

/** The engine has no Unicode tables, so `\p{L}` in a literal becomes a list of ranges. No line moves. @param {string} code */
function spellOutProperties(code) {
  const property = /\\[pP]\{/;
  if (!property.test(code)) return code;
  let [result, copied] = ["", 0];
  for (const { type, start, end } of tokenizer(code, { ecmaVersion: "latest", sourceType: "module" })) {
    if (type !== tokTypes.regexp) continue;
    let [, pattern = "", flags = ""] = /^\/(.*)\/(\w*)$/s.exec(code.slice(start, end)) ?? [];
    if (!/[uv]/.test(flags) || !property.test(pattern)) continue;
    const onNewFlags = (/** @type {string} */ changed) => void (flags = changed);
    pattern = rewritePattern(pattern, flags, {
      unicodePropertyEscapes: "transform",
      unicodeSetsFlag: "transform",
      onNewFlags,
    });
    result += `${code.slice(copied, start)}/${pattern}/${flags}`;
    copied = end;
  }
  return result + code.slice(copied);
}
