/** @import * as Testing from "../types/testing.js" */

import { fetchWith } from "./http.js";
import { state } from "./native-host.js";

/** @type {typeof Testing.setCall} */
export const setCall = (call = {}) => void (state.call = call);

/** @type {typeof Testing.takeLogs} */
export const takeLogs = () => state.logs.splice(0);

/** @type {typeof Testing.takeProgress} */
export const takeProgress = () => state.reports.splice(0);

/** @type {typeof Testing.serve} */
export function serve(handler) {
  const before = globalThis.fetch;
  globalThis.fetch = fetchWith(async ({ url, ...init }) => handler(new Request(url, init)));
  return () => void (globalThis.fetch = before);
}
