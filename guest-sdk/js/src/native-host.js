// The `host` interface under Node. `testing.js` sets and reads its state.

/** @import * as Testing from "../types/testing.js" */

export const state = {
  /** @type {NonNullable<Parameters<typeof Testing.setCall>[0]>} */
  call: {},
  /** @type {ReturnType<typeof Testing.takeLogs>} */
  logs: [],
  /** @type {ReturnType<typeof Testing.takeProgress>} */
  reports: [],
};

export const callId = () => state.call.id ?? "test";
export const idempotencyKey = () => state.call.idempotencyKey;
export const attempt = () => state.call.attempt ?? 1;
export const caller = () => state.call.caller ?? "test";

/** @type {typeof import("../types/index.js").context.log} */
export const log = (level, message) => void state.logs.push({ level, message });

/** @type {typeof import("../types/index.js").context.progress} */
export const progress = (done, total, message) => void state.reports.push({ done, total, message });
