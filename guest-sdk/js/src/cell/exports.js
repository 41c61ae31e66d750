// The `tools` interface, served by a component.

/** @import * as Sdk from "../../types/index.js" */

import { component, tool } from "../component.js";
import { explain } from "../failure.js";
import { phase, tooEarly } from "../phase.js";
import { frames, isOwn, readable } from "../stack.js";

/** The build puts the bundle's table of lines here. */
const LINES = "<the table of lines>";
/** A few runs let the engine finish the caches that it keeps for each line of code. */
const TRIAL_RUNS = 3;

/** @type {import("../stack.js").Lines | undefined} */
let lines;
const locate = (/** @type {string} */ stack) => frames(stack, (lines ??= JSON.parse(LINES)));

/**
 * Ends the build's part of the work.
 * @param {Sdk.Component} group The default export of the entry file.
 * @param {object} about The name, version and description from package.json.
 */
export async function serve(group, about) {
  if (typeof group?.manifest !== "function") {
    throw new TypeError("the entry file must end with `export default component({ tools: { … } })`");
  }
  const manifest = group.manifest();
  refuseBaked(manifest.capabilities.env ?? []);
  const description = JSON.stringify({ ...about, ...manifest });

  const input = /** @type {const} */ ({ type: "object" });
  const trial = component({ tools: { trial: tool({ description: "", input, run: (args) => args.result }) } });
  for (let run = 0; run < TRIAL_RUNS; run++) {
    await call(trial, "trial", '{"result": "text"}');
    await call(trial, "trial", '{"result": {"a": 1}}');
  }
  Object.assign(phase, { building: false, reads: [] });
  lines = undefined;
  return {
    describe: () => description,
    call: (/** @type {string} */ name, /** @type {string} */ args) => call(group, name, args),
  };
}

/** @param {Sdk.Component} group @param {string} name @param {string} args */
function call(group, name, args) {
  return new Promise((resolve) => {
    phase.fail = (thrown) => resolve({ tag: "err", val: explain(thrown, (stack) => readable(locate(stack))) });
    group.call(name, JSON.parse(args)).then((parts) => resolve({ tag: "ok", val: parts.map(lower) }), phase.fail);
  });
}

/** @param {Sdk.Part} part */
function lower(part) {
  if (part.type === "text" || part.type === "json") return { tag: part.type, val: part.text };
  const { uri, mimeType, text, data } = part;
  if (part.type === "binary") return { tag: "binary", val: { mimeType, data } };
  const contents = data ? { tag: "bytes", val: data } : { tag: "text", val: text };
  return { tag: "embedded", val: { uri, mimeType, contents } };
}

/**
 * Fails the build if top-level code took a value that every call would then share.
 * A library may draw a number or read the clock as it loads, as many do for a unique key.
 * @param {readonly string[]} declared The variables that a call may see.
 */
function refuseBaked(declared) {
  for (const { what, stack } of phase.reads) {
    const variable = /^process\.env\.(.*)/s.exec(what)?.[1];
    const named = variable !== undefined && declared.includes(variable);
    // An undeclared variable is unset in a call too.
    if (variable !== undefined && !named && !declared.includes("*")) continue;
    // Below the bundler's loader there is only the line that imports a library.
    const [callers = ""] = stack.split(/^__(?:require|init)\d*@/m);
    if (named || what.startsWith("crypto.") || locate(callers).some(isOwn)) {
      throw new Error(tooEarly(what) + readable(locate(stack)));
    }
  }
}
