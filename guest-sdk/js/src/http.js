// `fetch`, on top of something that makes one exchange. The host follows no redirect, and checks each hop of ours.

import { Failure, FetchError } from "./failure.js";

/**
 * @typedef {object} Hop
 * @property {string} method
 * @property {URL} url
 * @property {[string, string][]} headers With names in lower case.
 * @property {Uint8Array<ArrayBuffer> | undefined} body
 * @property {AbortSignal | undefined} signal
 */

const MAX_REDIRECTS = 10;
/** How much of a failed response `success` quotes. */
const QUOTED = 1000;
const REDIRECTS = [301, 302, 303, 307, 308];
const RETRYABLE = [408, 429, 502, 503, 504];
/** The only headers that follow a redirect to another origin. Any other could be a credential. */
const HARMLESS = ["accept", "accept-language", "content-language", "content-type", "range", "user-agent"];

/** @param {(hop: Hop) => Promise<Response>} send @returns {typeof fetch} */
export function fetchWith(send) {
  return async function fetch(input, init) {
    const given = input instanceof Request ? input : undefined;
    const url = webUrl(given?.url ?? String(input));
    const request = new Request(given ?? url.href, init ?? {});
    const mode = init?.redirect ?? given?.redirect ?? "follow";
    const body = request.body ? new Uint8Array(await request.arrayBuffer()) : undefined;
    const signal = init?.signal ?? given?.signal;
    /** @type {Hop} */
    let hop = { method: request.method.toUpperCase(), url, headers: [...request.headers], body, signal };
    for (let count = 0; count <= MAX_REDIRECTS; count++) {
      signal?.throwIfAborted();
      const response = await send(hop);
      const location = response.headers.get("location");
      if (mode === "manual" || location === null || !REDIRECTS.includes(response.status)) {
        return fix(response, { url: hop.url.href, redirected: count > 0 });
      }
      await response.body?.cancel();
      if (mode === "error") throw new FetchError(`\`${hop.url}\` redirects, and \`redirect\` is "error"`, "redirect");
      hop = redirect(hop, response.status, location);
    }
    throw new FetchError(`gave up after ${MAX_REDIRECTS} redirects, the last to \`${hop.url}\``, "too_many_redirects");
  };
}

/** Gives a response, and its clones, what the constructor cannot. @param {Response} response @param {Partial<Response>} fields */
export function fix(response, fields) {
  const clone = response.clone;
  for (const [name, value] of Object.entries({ ...fields, clone: () => fix(clone.call(response), fields) })) {
    Object.defineProperty(response, name, { value, configurable: true });
  }
  return response;
}

/** @type {typeof import("../types/index.js").success} */
export async function success(pending) {
  const response = await pending;
  const { ok, status, url } = response;
  if (ok) return response;
  const detail = (await response.text().catch(() => "")).slice(0, QUOTED).trim();
  const message = `\`${url}\` answered with status ${status}${detail && `: ${detail}`}`;
  throw new Failure(message, { kind: `http_${status}`, retryable: RETRYABLE.includes(status) });
}

/** @param {Hop} hop @param {number} status @param {string} location @returns {Hop} */
function redirect(hop, status, location) {
  const url = webUrl(location, hop.url);
  const headers = hop.headers.filter(([name]) => url.origin === hop.url.origin || HARMLESS.includes(name));
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST";
  if (!becomesGet) return { ...hop, url, headers };
  return {
    ...hop,
    url,
    method: "GET",
    body: undefined,
    headers: headers.filter(([name]) => !name.startsWith("content-")),
  };
}

/** @param {string} text @param {URL} [from] The URL that redirects to it. */
function webUrl(text, from) {
  /** @param {string} cause */
  const invalid = (cause) => new FetchError(from ? `\`${from}\` redirects, but ${cause}` : cause, "invalid_url");
  let url;
  try {
    url = from ? new URL(text, from.href) : new URL(text);
  } catch {
    throw invalid(`\`${text}\` is not a URL that starts with \`https://\` or \`http://\``);
  }
  if (url.username || url.password) {
    throw invalid("the URL holds a user name or password; credentials go in a header, or in a secret");
  }
  if (!["http:", "https:"].includes(url.protocol))
    throw invalid(`\`${text}\` must start with \`https://\` or \`http://\``);
  url.hash = "";
  return url;
}
