// The server's API, as the person who signed in.

const TOKEN = "toolcell.token";
/** A stream that breaks this often in a row, with no event between, is given up. */
const MAX_RECONNECTS = 5;

/** A refusal or a failure, as the server words it. */
export class Failure extends Error {
  /** @param {Api.Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.code = problem.code;
    this.hint = problem.hint;
  }
}

/** Takes the token out of a link that `toolcell serve` printed, and says whether there was one. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token || location.hash.startsWith("#/")) return false;
  sessionStorage.setItem(TOKEN, token);
  history.replaceState(null, "", "/");
  return true;
}

/** Behind a proxy there is none. */
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.replace(`/sign-in${location.hash}`);
}

/** A path whose `${values}` are escaped. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {string} url @param {RequestInit & { headers?: Record<string, string> }} options */
async function send(url, options) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new Failure({ message: "the server cannot be reached", hint: "check that `toolcell serve` is running" });
  });
  if (response.status === 401) signOut();
  return response;
}

/** @param {Response} response @returns {Promise<any>} */
const read = (response) =>
  response.json().catch(() => {
    throw new Failure({ message: `the server answered ${response.status}, and not in JSON` });
  });

/** @param {Response} response */
async function accept(response) {
  const answer = await read(response);
  if (!response.ok) throw new Failure(answer.error ?? { message: `the server answered ${response.status}` });
  return answer;
}

/** @param {string} url */
export const get = async (url) => accept(await send(url, {}));

/** @param {string} url */
export const remove = async (url) => accept(await send(url, { method: "DELETE" }));

/** @param {string} url @param {string} body */
const postText = (url, body) => send(url, { method: "POST", body, headers: { "Content-Type": "application/json" } });

/** @param {string} url @param {object} body */
export const post = async (url, body = {}) => accept(await postText(url, JSON.stringify(body)));

/**
 * A call that fails has an outcome too.
 * @param {string} tool
 * @param {string} args In JSON, so that a 64-bit number stays as it was typed.
 * @param {boolean} dryRun
 * @returns {Promise<Api.Outcome>}
 */
export const call = async (tool, args, dryRun) =>
  read(await postText(path`/v1/tools/${tool}?dry_run=${String(dryRun)}`, args));

/** Ends early if the signal aborts. @param {number} ms @param {AbortSignal} signal @returns {Promise<void>} */
export const pause = (ms, signal) =>
  new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });

/** The server-sent events of a response, until it ends or breaks. @param {Response} response */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk; (chunk = (await reader?.read().catch(() => null))?.value) !== undefined;) {
    unread += chunk;
    // Only the new text is searched, so that one large event costs no more than its size.
    if (!chunk.includes("\n")) continue;
    const blocks = unread.split("\n\n");
    unread = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      const [id, data] = ["id:", "data:"].map((name) => lines.find((it) => it.startsWith(name))?.slice(name.length));
      if (data?.trim()) yield { id: id?.trim() ?? "", event: /** @type {Api.RunEvent} */ (JSON.parse(data)) };
    }
  }
}

/**
 * A run's events until it stops, reconnecting where the stream broke.
 * @param {string} run
 * @param {{ id: string }} last The latest event that was read, which this keeps up to date.
 * @param {AbortSignal} signal
 */
export async function* follow(run, last, signal) {
  for (let breaks = 0; !signal.aborted; await pause(500 * 2 ** breaks++, signal)) {
    if (breaks > MAX_RECONNECTS) throw new Failure({ message: "the run's stream was lost", hint: "the run goes on" });
    const options = { signal, headers: { "Last-Event-ID": last.id } };
    const response = await send(path`/v1/runs/${run}/events`, options).catch(() => null);
    if (!response || response.status === 429 || response.status >= 500) continue;
    if (!response.ok) await accept(response);
    for await (const { id, event } of events(response)) {
      if (event.type === "error") throw new Failure(event.error);
      [last.id, breaks] = [id, 0];
      if (event.type === "done") return;
      yield event;
    }
  }
}
