// A stand-in for the host, so that tools run under Node. Files are the real ones, and no capability is checked.

import type { Level } from "./index.js";

/** Sets what `context` answers from now on. By default the id and the caller are `test`, and the attempt is 1. */
export function setCall(call?: { id?: string; idempotencyKey?: string; attempt?: number; caller?: string }): void;

/** The lines logged since they were last taken. */
export function takeLogs(): { level: Level; message: string }[];

/** The progress reported since it was last taken. */
export function takeProgress(): { done: number; total?: number; message?: string }[];

/** Answers every `fetch` with `handler`, following redirects as a cell does. Gives a function that undoes this. */
export function serve(handler: (request: Request) => Response | Promise<Response>): () => void;
