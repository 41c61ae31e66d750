// What a tool returns.

export class Part {
  /** @type {"text" | "json" | "binary" | "resource"} */
  type;

  /** @param {import("../types/index.js").Part} fields */
  constructor(fields) {
    this.type = fields.type;
    Object.assign(this, fields);
  }

  /** @param {string} text */
  static text(text) {
    return new Part({ type: "text", text: String(text) });
  }

  /** @param {unknown} value */
  static json(value) {
    const text = JSON.stringify(value) ?? "null";
    if (text.includes("{}")) JSON.stringify(value, refuseLossy);
    return new Part({ type: text.startsWith("{") ? "json" : "text", text });
  }

  /** @param {string} mimeType @param {Uint8Array | ArrayBuffer} data */
  static binary(mimeType, data) {
    return new Part({ type: "binary", mimeType: String(mimeType), data: bytes(data) });
  }

  /** @param {string} uri @param {string} mimeType @param {string | Uint8Array | ArrayBuffer} contents */
  static resource(uri, mimeType, contents) {
    const held = typeof contents === "string" ? { text: contents } : { data: bytes(contents) };
    return new Part({ type: "resource", uri: String(uri), mimeType: String(mimeType), ...held });
  }
}

/**
 * Whether `value` lists parts, and is not data that happens to be an array.
 * @param {unknown} value
 * @returns {value is unknown[]}
 */
export const hasParts = (value) => Array.isArray(value) && value.some((item) => item instanceof Part);

/** @param {unknown} value @returns {Part[]} */
export function toParts(value) {
  if (value === undefined) return [];
  if (typeof value !== "object") return [Part.text(String(value))];
  if (value instanceof Part) return [value];
  if (hasParts(value)) return value.flatMap(toParts);
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) {
    return [Part.binary("application/octet-stream", value)];
  }
  return [Part.json(value)];
}

/** @param {unknown} data */
function bytes(data) {
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw new TypeError("the bytes of a part must be a Uint8Array or an ArrayBuffer");
}

/**
 * JSON would show each of these as `{}`.
 * @param {string} key @param {unknown} value
 */
function refuseLossy(key, value) {
  if (typeof value !== "object") return value;
  const lossy = [Map, Set, Promise, Response].find((type) => value instanceof type);
  if (!lossy) return value;
  const place = key ? `\`${key}\` in the result` : "the result";
  throw new TypeError(`${place} is a ${lossy.name}, which has no JSON form; turn it into an object or an array`);
}
