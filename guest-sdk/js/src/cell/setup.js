// Runs before any of the author's code, and fits the engine's globals to a cell.

import "./web.js";

import { fetchWith } from "../http.js";
import { isEarly, needsCall, phase } from "../phase.js";
import { send } from "./transport.js";

phase.building = true;

// The engine's own follows no redirect, and gives one message for every kind of failure.
globalThis.fetch = fetchWith(send);

// Zod would compile a parser at each schema's first use, which in a fresh cell is every use.
Object.assign(globalThis, { __zod_globalConfig: { jitless: true } });

// The stand-ins stay for good, since a library may keep a reference to one.
let draws = 0;
standIn(Math, "random", "Math.random", () => (++draws * Math.SQRT2) % 1);
standIn(crypto, "getRandomValues", "crypto.getRandomValues", (array) => array);
standIn(crypto, "randomUUID", "crypto.randomUUID", () => "00000000-0000-4000-8000-000000000000");
standIn(performance, "now", "performance.now", () => 0);
standIn(Date, "now", "Date.now", () => 0);

globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
  construct: (target, args, made) =>
    Reflect.construct(target, args.length === 0 && isEarly("new Date()") ? [0] : args, made),
});

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  const real = globalThis[name];
  /** @param {(...args: unknown[]) => void} action @param {number} [delay] @param {unknown[]} args */
  const value = (action, delay = 0, ...args) => {
    needsCall(name);
    // What a callback throws would otherwise crash the engine.
    return real(() => {
      try {
        action(...args);
      } catch (thrown) {
        phase.fail(thrown);
      }
    }, delay);
  };
  Object.assign(globalThis, { [name]: value });
}

/**
 * Has `early` answer in place of a method during the build.
 * @param {any} owner @param {string} name @param {string} what @param {(...args: unknown[]) => unknown} early
 */
function standIn(owner, name, what, early) {
  const real = owner[name].bind(owner);
  const value = (/** @type {unknown[]} */ ...args) => (isEarly(what) ? early(...args) : real(...args));
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}
