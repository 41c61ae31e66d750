// Mends the places where the engine departs from the web standards that `fetch` relies on.

globalThis.Request = class Request extends globalThis.Request {
  #redirect;

  /** @param {RequestInfo | URL} input @param {RequestInit} [init] */
  constructor(input, init) {
    super(input, init);
    this.#redirect = init?.redirect ?? (input instanceof Request ? input.redirect : "follow");
  }

  /** The engine's requests forget this. @override @returns {RequestRedirect} */
  get redirect() {
    return this.#redirect;
  }

  /** @override */
  clone() {
    return new Request(super.clone(), { redirect: this.#redirect });
  }
};

// The engine has none. A response cannot be given another body, so the original reads from a third.
Response.prototype.clone ??= /** @this {Response} */ function () {
  const init = { status: this.status, statusText: this.statusText, headers: this.headers };
  const [mine, theirs] = this.body?.tee() ?? [];
  const kept = new Response(mine, init);
  for (const name of /** @type {const} */ (["body", "bodyUsed", "arrayBuffer", "blob", "formData", "json", "text"])) {
    const get = () => (typeof kept[name] === "function" ? kept[name].bind(kept) : kept[name]);
    Object.defineProperty(this, name, { get, configurable: true });
  }
  return new Response(theirs, init);
};

// The engine's throws only later, from somewhere else.
AbortSignal.prototype.throwIfAborted = function () {
  if (this.aborted) throw this.reason;
};

// The engine's insists on a reason.
AbortSignal.abort = (reason) => {
  const controller = new AbortController();
  controller.abort(reason);
  return controller.signal;
};

ReadableStream.prototype[Symbol.asyncIterator] ??= /** @this {ReadableStream} @returns {any} */ async function* () {
  const reader = this.getReader();
  try {
    for (let next; !(next = await reader.read()).done;) yield next.value;
  } finally {
    await reader.cancel();
    reader.releaseLock();
  }
};
