// The `host` interface in a cell. There is no host during the build.

import * as host from "toolcell:tool/host@1.0.0";

import { needsCall } from "../phase.js";

/** @template {unknown[]} A @template R @param {string} name @param {(...args: A) => R} action @returns {(...args: A) => R} */
const inCall =
  (name, action) =>
  (...args) => {
    needsCall(`context.${name}`);
    return action(...args);
  };

export const callId = inCall("callId", host.callId);
export const idempotencyKey = inCall("idempotencyKey", host.idempotencyKey);
export const attempt = inCall("attempt", host.attempt);
export const caller = inCall("caller", host.caller);
export const log = inCall("log", host.log);
export const progress = inCall("progress", host.progress);
