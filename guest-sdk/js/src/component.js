// A group of tools and what it declares.

/** @import * as Sdk from "../types/index.js" */

import { Failure } from "./failure.js";
import { hasParts, toParts } from "./output.js";
import { listIssues, prepare } from "./schema.js";

const CAPABILITIES = ["read", "write", "http", "env", "secrets"];
/** @type {Sdk.JsonSchema} */
const NO_ARGUMENTS = { type: "object", additionalProperties: false };

/** @type {typeof Sdk.tool} */
export const tool = (definition) => definition;

/** @type {typeof Sdk.component} */
export function component(declaration) {
  refuseUnknown(declaration, ["tools", ...CAPABILITIES], "`component`");
  const { tools, ...capabilities } = declaration;
  if (!tools || Array.isArray(tools)) throw new TypeError("`tools` must name each tool, as in `tools: { greet }`");
  for (const [name, list] of Object.entries(capabilities)) {
    if (!Array.isArray(list)) throw new TypeError(`\`${name}\` must be an array`);
  }
  const ready = new Map(Object.entries(tools).map(([name, definition]) => [name, setUp(name, definition)]));
  return {
    manifest: () => ({ tools: [...ready.values()].map(({ entry }) => entry), capabilities }),
    async call(name, args = {}) {
      const found = ready.get(name);
      if (!found) throw new Failure(`there is no tool named \`${name}\``, { kind: "unknown_tool" });
      const given = await found.input.check(args);
      if (given.issues) {
        throw new Failure(`the arguments are not valid: ${listIssues(given.issues)}`, { kind: "invalid_arguments" });
      }
      const result = await found.definition.run(/** @type {never} */ (given.value));
      if (!found.output) return toParts(result);
      const [first, ...rest] = hasParts(result) ? result : [result];
      const checked = await found.output.check(first);
      if (checked.issues) {
        const message = `the result does not fit the tool's output schema: ${listIssues(checked.issues)}`;
        throw new Failure(message, { kind: "invalid_output" });
      }
      return [checked.value, ...rest].flatMap(toParts);
    },
  };
}

/** @param {string} name @param {Sdk.Tool} definition */
function setUp(name, definition) {
  const what = `the tool \`${name}\``;
  if (typeof definition?.run !== "function" || typeof definition.description !== "string") {
    throw new TypeError(`${what} needs a \`description\` and a \`run\` function`);
  }
  refuseUnknown(definition, ["description", "effect", "input", "output", "run"], what);
  /** @param {Sdk.Schema} schema @param {"input" | "output"} side */
  const prepared = (schema, side) => {
    try {
      return prepare(schema, side);
    } catch (cause) {
      const reason = cause instanceof Error ? cause.message : cause;
      throw new TypeError(`cannot use the \`${side}\` of ${what}: ${reason}`, { cause });
    }
  };
  const { description, effect = "write" } = definition;
  const input = prepared(definition.input ?? NO_ARGUMENTS, "input");
  const output = definition.output && prepared(definition.output, "output");
  const entry = { name, description, effect, input_schema: input.json, ...(output && { output_schema: output.json }) };
  return { definition, input, output, entry };
}

/** A misspelt `effect` must not pass for the default. @param {object} object @param {string[]} known @param {string} what */
function refuseUnknown(object, known, what) {
  const unknown = Object.keys(object).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`${what} has the unknown key \`${unknown}\`; it takes ${known.join(", ")}`);
}
