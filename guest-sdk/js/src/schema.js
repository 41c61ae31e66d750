// The two kinds of schema: a library's, which checks and converts values, and plain JSON Schema.

/** @import { Checked, Issue, LibrarySchema, Schema } from "../types/schema.js" */
/** @typedef {Record<string, any>} Json */

import { phase } from "./phase.js";

const MAX_ISSUES = 10;
/** Formats that say enough without the long pattern that zod adds. */
const FORMATS = ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"];
/** Look-around and back-references, which the host's linear-time matcher lacks. */
const BACKTRACKING = /\(\?<?[=!]|\\[1-9k]/;
/** The kinds of zod schema that hold a function of the author's. */
const CUSTOM = ["catch", "custom", "lazy", "pipe", "transform"];

/**
 * @typedef {object} Prepared
 * @property {Json} json What the manifest shows.
 * @property {(value: any) => Checked<unknown> | Promise<Checked<unknown>>} check
 */

/** @param {Schema} schema @param {"input" | "output"} side @returns {Prepared} */
export function prepare(schema, side) {
  const prepared =
    "~standard" in schema ? fromLibrary(/** @type {LibrarySchema} */ (schema), side) : plain(schema, side);
  if (prepared.json.type !== "object") {
    throw new TypeError('it must describe an object, as `z.object({…})` and `{ type: "object", … }` do');
  }
  // Some model APIs refuse an object schema without it.
  if (side === "input") prepared.json.properties ??= {};
  return prepared;
}

/** @param {readonly Issue[]} issues */
export function listIssues(issues) {
  const lines = issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
    const field = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
    return field ? `\`${field}\`: ${message}` : message;
  });
  return lines.join("; ") + (issues.length > MAX_ISSUES ? `; and ${issues.length - MAX_ISSUES} more` : "");
}

/** The host checks these, so only the defaults are left to do. @param {Json} schema @param {string} side */
function plain(schema, side) {
  const fields = Object.entries(side === "input" ? (schema.properties ?? {}) : {});
  const defaults = fields.flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]]));
  /** @type {Prepared["check"]} */
  const fill = (value) => ({ value: { ...structuredClone(Object.fromEntries(defaults)), ...value } });
  return { json: { ...schema }, check: defaults.length > 0 ? fill : (/** @type {unknown} */ value) => ({ value }) };
}

/** @param {LibrarySchema} schema @param {"input" | "output"} side @returns {Prepared} */
function fromLibrary(schema, side) {
  const standard = schema["~standard"];
  if (!standard.jsonSchema) {
    throw new TypeError(
      "its library gives no JSON Schema; use zod 4.2 or later (not `zod/mini`), or a plain JSON Schema",
    );
  }
  let custom = /** @type {Json} */ (standard).vendor !== "zod";
  /** Zod shows this every schema inside. @param {{ zodSchema: Json, jsonSchema: Json }} node */
  const override = ({ zodSchema, jsonSchema }) => {
    const { def } = zodSchema._zod;
    const checks = [def, ...(def.checks ?? []).map((/** @type {Json} */ check) => check._zod.def)];
    custom ||= CUSTOM.includes(def.type) || checks.some((check) => check.check === "custom" || check.fn);
    trim(jsonSchema, def, checks);
    // An object sets itself up at its first parse, which this one ends before any check.
    if (phase.building && def.type === "object") zodSchema.safeParse(undefined);
  };
  const earlier = phase.reads.length;
  const json = standard.jsonSchema[side]({ target: "draft-2020-12", libraryOptions: { override } });
  delete json.$schema;
  const cases = json.oneOf ?? json.anyOf;
  if (Array.isArray(cases) && cases.every((one) => one.type === "object")) json.type = "object";
  // Zod would drop an unknown argument in silence, and the model would not learn of its mistake.
  if (side === "input" && json.properties) json.additionalProperties ??= false;
  // What the engine learns from a trial run is kept in the build. The author's own functions get no made-up value.
  if (phase.building && !custom) standard.validate(sample(json));
  // Only functions that give defaults ran, and each call runs those again.
  phase.reads.length = earlier;
  return { json, check: standard.validate };
}

/**
 * Drops what tells a model nothing or what the host would get wrong. Zod still checks it all, in the cell.
 * @param {Json} json @param {Json} def @param {Json[]} checks
 */
function trim(json, def, checks) {
  if (json.minimum === Number.MIN_SAFE_INTEGER) delete json.minimum;
  if (json.maximum === Number.MAX_SAFE_INTEGER) delete json.maximum;
  // JSON Schema has no flags, and knows nothing of a `trim()` that comes first.
  const altered = checks.some((check) => /[ims]/.test(check.pattern?.flags ?? "") || check.check === "overwrite");
  for (const part of [json, ...(json.allOf ?? [])]) {
    if (altered || FORMATS.includes(json.format) || BACKTRACKING.test(part.pattern ?? "")) delete part.pattern;
  }
  if (def.type === "default" || def.type === "prefault") {
    const before = phase.reads.length;
    void def.defaultValue;
    // Such as the time, which belongs to each call.
    if (phase.reads.length > before) delete json.default;
  }
}

/** A value of about the right shape. @param {Json} json @returns {unknown} */
function sample(json) {
  if (json.enum) return json.enum[0];
  if (json.type === "array") return [sample(json.items || {})];
  if (json.type === "number" || json.type === "integer") return json.minimum ?? 1;
  if (json.type === "boolean") return true;
  if (json.type !== "object") return json.const ?? "text";
  return Object.fromEntries(Object.entries(json.properties ?? {}).map(([name, field]) => [name, sample(field)]));
}
