// A form for a tool's arguments, built from its JSON Schema. The server checks them; this only has to write JSON.

import { Failure } from "./api.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

/** Steps through `$ref` and `anyOf`, which a hostile schema could make endless. */
const MAX_HOPS = 8;

/** The schema behind a reference, or behind "this or null". @param {Api.Schema} schema @param {Api.Schema} root */
function resolve(schema, root) {
  for (let hops = 0; hops < MAX_HOPS; hops++) {
    const { $ref, anyOf, ...own } = schema ?? {};
    const options = Array.isArray(anyOf) ? anyOf.filter((option) => option?.type !== "null") : [];
    const steps = typeof $ref === "string" && $ref.startsWith("#/") ? $ref.split("/").slice(1) : null;
    const inner =
      steps?.reduce((/** @type {any} */ at, step) => at?.[step], root) ?? (options.length === 1 && options[0]);
    if (!inner) break;
    schema = { ...inner, ...own };
  }
  return schema ?? {};
}

/** @param {string} name @param {string} text */
function checked(name, text) {
  try {
    JSON.parse(text);
    return text;
  } catch (error) {
    throw new Failure({ message: `\`${name}\` is not JSON`, hint: /** @type {Error} */ (error).message });
  }
}

/**
 * @param {string} name @param {Api.Schema} schema @param {boolean} required
 * @returns {{ control: HTMLElement, kind: string, read: () => string }} `read` gives JSON, or `""` to leave it out.
 */
function input(name, schema, required) {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const kind = types.length === 1 ? String(types[0]) : "";
  const placeholder = schema.default == null ? "" : JSON.stringify(schema.default);
  const choices = Array.isArray(schema.enum) ? schema.enum : kind === "boolean" && [true, false];
  if (choices) {
    const label = (/** @type {unknown} */ it) => (typeof it === "string" ? it : JSON.stringify(it));
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, label(choice)));
    const control = h("select", { required }, h("option", {}, ""), options);
    return { control, kind, read: () => control.value };
  }
  if (kind === "integer" || kind === "number") {
    const pattern = String.raw`\s*-?(0|[1-9]\d*)${kind === "number" ? String.raw`(\.\d+)?([eE][+\-]?\d+)?` : ""}\s*`;
    const control = h("input", {
      required,
      placeholder,
      pattern,
      title: kind === "number" ? "A number" : "A whole number",
    });
    return { control, kind, read: () => control.value.trim() };
  }
  const control = h("textarea", { rows: 1, placeholder, spellcheck: "false" });
  if (kind === "string") {
    return { control, kind, read: () => (control.value || required ? JSON.stringify(control.value) : "") };
  }
  control.required = required;
  return {
    control,
    kind: `${kind || "any value"} in JSON`,
    read: () => control.value.trim() && checked(name, control.value),
  };
}

/** @param {Api.Schema} root @returns {{ element: HTMLElement, read: () => string }} `read` gives the arguments in JSON. */
export function schemaForm(root) {
  const { properties, required } = resolve(root, root);
  const fields = Object.entries(properties ?? {}).map(([name, property]) => {
    const [schema, isRequired] = [resolve(property, root), Array.isArray(required) && required.includes(name)];
    const { control, kind, read } = input(name, schema, isRequired);
    const help = [kind, isRequired ? "required" : "optional"].filter(Boolean).join(", ");
    return { name, read, element: field(name, control, schema.description ? `${schema.description} (${help})` : help) };
  });
  const fromFields = () => {
    const given = fields.map(({ name, read }) => [JSON.stringify(name), read()]).filter(([, value]) => value);
    return `{${given.map((pair) => `\n  ${pair.join(": ")}`).join(",")}\n}`;
  };

  const whole = h("textarea", {
    class: "mono",
    rows: 6,
    hidden: true,
    "aria-label": "Arguments in JSON",
    spellcheck: "false",
  });
  const each = h(
    "fieldset",
    "stack",
    fields.length ? fields.map((it) => it.element) : h("p", "muted", "It names no arguments."),
  );
  const asJson = h("input", { type: "checkbox" });
  asJson.addEventListener("change", () => {
    each.hidden = each.disabled = asJson.checked;
    whole.hidden = !asJson.checked;
    try {
      whole.value = fromFields();
    } catch {
      // A field that is not JSON yet is still there when the user switches back.
    }
  });
  const element = h("div", "stack", each, whole, h("label", "check", asJson, "Write JSON"));
  return { element, read: () => (asJson.checked ? checked("arguments", whole.value) : fromFields()) };
}
