// Waiting on, and letting go of, the host's resources.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.12";
import { poll } from "wasi:io/poll@0.2.12";

/** @import { Pollable } from "wasi:io/poll@0.2.12" */

/** The engine's event loop cannot watch our pollables, so we take turns with it. A timer may be this late. */
const TURN_NANOSECONDS = 5_000_000n;

/** @type {Map<Pollable, () => void>} */
const waiting = new Map();
let scheduled = false;

/** Children come before their parents. @param {any[]} resources */
export function drop(...resources) {
  for (const resource of resources) resource[Symbol.dispose]();
}

/** What the host gave as the reason for `error`. Any other error is thrown on. @param {any} error */
export function payload(error) {
  if (error?.payload === undefined) throw error;
  return error.payload;
}

/**
 * Waits until `source` has something to give, or `signal` aborts. Other requests and timers go on meanwhile.
 * @param {{ subscribe(): Pollable }} source @param {AbortSignal | undefined} signal
 * @returns {{ done: Promise<void>, stop: () => void }}
 */
export function wait(source, signal) {
  const pollable = source.subscribe();
  const { promise, resolve } = /** @type {PromiseWithResolvers<void>} */ (Promise.withResolvers());
  const stop = () => {
    if (!waiting.delete(pollable)) return;
    signal?.removeEventListener("abort", stop);
    drop(pollable);
    resolve();
  };
  waiting.set(pollable, stop);
  signal?.addEventListener("abort", stop);
  if (signal?.aborted || pollable.ready()) stop();
  schedule();
  return { done: promise, stop };
}

function schedule() {
  if (scheduled || waiting.size === 0) return;
  scheduled = true;
  setTimeout(turn, 0);
}

function turn() {
  scheduled = false;
  if (waiting.size === 0) return;
  const [stops, timer] = [[...waiting.values()], subscribeDuration(TURN_NANOSECONDS)];
  for (const index of poll([...waiting.keys(), timer])) stops[index]?.();
  drop(timer);
  schedule();
}
