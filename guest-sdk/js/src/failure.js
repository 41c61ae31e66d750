// How a tool fails.

/** @import { FailureOptions } from "../types/index.js" */

/** How many causes of an error are shown. A chain can be a loop. */
const MAX_CAUSES = 5;

/** @type {Record<string, string | undefined>} */
const FILE_KINDS = { ENOENT: "not_found", EACCES: "denied", EPERM: "denied" };

export class Failure extends Error {
  /** @param {string} message @param {FailureOptions} [options] */
  constructor(message, options = {}) {
    super(message, options);
    this.name = "Failure";
    this.kind = options.kind;
    this.retryable = options.retryable ?? false;
  }
}

/** A request that got no whole response. The standard says that `fetch` rejects with a `TypeError`. */
export class FetchError extends TypeError {
  /** @param {string} message @param {string} kind */
  constructor(message, kind, retryable = false) {
    super(message);
    this.kind = kind;
    this.retryable = retryable;
  }
}

/**
 * What the host is told about anything that a tool throws.
 * @param {unknown} thrown
 * @param {(stack: string) => string} trace Makes a stack readable.
 * @returns {{ message: string, kind?: string, retryable: boolean }}
 */
export function explain(thrown, trace) {
  if (thrown instanceof Failure || thrown instanceof FetchError) {
    return { message: withCauses(thrown), kind: thrown.kind?.toString(), retryable: Boolean(thrown.retryable) };
  }
  if (!(thrown instanceof Error)) return { message: show(thrown), retryable: false };
  const message = `${thrown.name}: ${withCauses(thrown)}${trace(String(thrown.stack))}`;
  if (thrown.name === "TimeoutError") return { message, kind: "timeout", retryable: true };
  return { message, kind: "code" in thrown ? FILE_KINDS[String(thrown.code)] : undefined, retryable: false };
}

/** @param {Error} error */
function withCauses(error) {
  let message = String(error.message);
  for (let { cause } = error, depth = 0; cause !== undefined && depth < MAX_CAUSES; depth++) {
    if (!message.includes(show(cause))) message += `: ${show(cause)}`;
    cause = cause instanceof Error ? cause.cause : undefined;
  }
  return message;
}

/** @param {unknown} value */
function show(value) {
  if (value instanceof Error) return String(value.message);
  try {
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  } catch {
    return "the tool threw a value that cannot be shown";
  }
}
