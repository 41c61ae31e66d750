// One exchange over `wasi:http`.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, OutgoingBody, OutgoingRequest, httpErrorCode } from "wasi:http/types@0.2.12";

import { FetchError } from "../failure.js";
import { fix } from "../http.js";
import { needsCall } from "../phase.js";
import { drop, payload, wait } from "./resources.js";

/** @import { ErrorCode, IncomingResponse, Method } from "wasi:http/types@0.2.12" */
/** @import { Hop } from "../http.js" */

const CHUNK = 1n << 18n;
const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const NO_BODY = [204, 205, 304];

/** The host's codes, with our kind, whether a retry may help, and the cause. @type {[RegExp, string, boolean, string][]} */
const CAUSES = [
  [/^HTTP-request-denied/, "denied", false, "toolcell did not allow it; only the user can grant access"],
  [/^destination-IP-prohibited/, "denied", false, "the address is private, and no `http` rule names it"],
  [/^DNS-error|^destination-not-found/, "dns", false, "the host name does not resolve; check its spelling"],
  [/^connection-refused|^destination-/, "connection", true, "the server cannot be reached; check the host and port"],
  [/-timeout$/, "timeout", true, "the server took too long"],
  [/^connection-terminated|-incomplete$/, "connection", true, "the response was cut short"],
  [/^TLS-certificate/, "tls", false, "the server's certificate is not trusted"],
  [/^TLS-/, "tls", false, "the TLS handshake failed"],
  [/^HTTP-request-body-size/, "too_large", false, "the request is larger than toolcell allows"],
  [/^HTTP-response-body-size/, "too_large", false, "the response is larger than toolcell allows"],
];

/** @param {Hop} hop */
export async function send(hop) {
  needsCall("fetch");
  const request = head(hop);
  const body = request.body();
  let pending;
  try {
    pending = handle(request, undefined);
  } catch (error) {
    throw failure(hop, payload(error));
  }
  try {
    upload(body, hop.body ?? new Uint8Array());
    await wait(pending, hop.signal).done;
    hop.signal?.throwIfAborted();
    const outcome = pending.get();
    if (outcome?.tag !== "ok") throw failure(hop, { tag: "HTTP-protocol-error" });
    if (outcome.val.tag === "err") throw failure(hop, outcome.val.val);
    return respond(hop, outcome.val.val);
  } finally {
    drop(pending);
  }
}

/** @param {Hop} hop */
function head({ method, url, headers }) {
  const fields = new Fields();
  // The host works out the length, and the headers that it forbids, from the request itself.
  for (const [name, value] of headers.filter(([name]) => name !== "content-length")) {
    try {
      fields.append(name, new TextEncoder().encode(value));
    } catch (error) {
      if (payload(error).tag === "forbidden") continue;
      throw new FetchError(`the header \`${name}\` has a character that HTTP does not allow`, "invalid_request");
    }
  }
  const request = new OutgoingRequest(fields);
  try {
    const known = METHODS.includes(method);
    request.setMethod(/** @type {Method} */ (known ? { tag: method.toLowerCase() } : { tag: "other", val: method }));
    request.setScheme({ tag: url.protocol === "https:" ? "HTTPS" : "HTTP" });
    request.setAuthority(url.host);
    request.setPathWithQuery(url.pathname + url.search);
  } catch {
    throw new FetchError(`\`${method} ${url}\` has a character that must be percent-encoded`, "invalid_request");
  }
  return request;
}

/** The host takes in the whole body before it decides, so this blocks only briefly. @param {OutgoingBody} body @param {Uint8Array} bytes */
function upload(body, bytes) {
  const stream = body.write();
  try {
    for (let sent = 0; sent < bytes.length;) {
      const piece = bytes.subarray(sent, sent + Number(stream.checkWrite()));
      stream.write(piece);
      stream.blockingFlush();
      sent += piece.length;
    }
  } catch (error) {
    // A host that refuses the request stops reading. Its reason comes with the response.
    payload(error);
    return drop(stream, body);
  }
  drop(stream);
  OutgoingBody.finish(body, undefined);
}

/** @param {Hop} hop @param {IncomingResponse} incoming */
function respond(hop, incoming) {
  const [status, fields, headers] = [incoming.status(), incoming.headers(), new Headers()];
  for (const [name, value] of fields.entries())
    headers.append(name, Array.from(value, (byte) => String.fromCharCode(byte)).join(""));
  drop(fields);
  let body = hop.method === "HEAD" || NO_BODY.includes(status) ? null : download(hop, incoming);
  drop(incoming);
  const encoding = headers.get("content-encoding")?.toLowerCase();
  if (body && (encoding === "gzip" || encoding === "deflate"))
    body = body.pipeThrough(new DecompressionStream(encoding));
  // The constructor refuses a status such as 999, and hides `Set-Cookie`.
  const response = new Response(body, { status: Math.min(Math.max(status, 200), 599), headers });
  return fix(response, { status, ok: status >= 200 && status < 300, headers });
}

/** @param {Hop} hop @param {IncomingResponse} incoming @returns {ReadableStream<Uint8Array<ArrayBuffer>>} */
function download(hop, incoming) {
  const body = incoming.consume();
  const stream = body.stream();
  /** @type {ReturnType<typeof wait> | undefined} */
  let waiter;
  let open = true;
  const close = () => {
    waiter?.stop();
    if (open) drop(stream, body);
    open = false;
  };
  /** @param {ReadableStreamDefaultController} controller */
  async function pull(controller) {
    try {
      while (open) {
        hop.signal?.throwIfAborted();
        const bytes = stream.read(CHUNK);
        if (bytes.length > 0) return controller.enqueue(bytes);
        await (waiter = wait(stream, hop.signal)).done;
      }
    } catch (error) {
      close();
      const reason = payload(error);
      if (reason.tag === "closed") return controller.close();
      throw failure(hop, httpErrorCode(reason.val) ?? { tag: "HTTP-response-incomplete" });
    }
  }
  return new ReadableStream({ pull, cancel: close }, { highWaterMark: 0 });
}

/** @param {Hop} hop @param {ErrorCode} code */
function failure({ method, url }, code) {
  const other = (code.tag === "internal-error" && code.val) || code.tag;
  const [, kind = "http", retryable, cause = other] = CAUSES.find(([codes]) => codes.test(code.tag)) ?? [];
  return new FetchError(`\`${method} ${url}\` failed: ${cause}`, kind, retryable);
}
