import * as host from "#host";

/** @type {typeof import("../types/index.js").context} */
export const context = {
  callId: () => host.callId(),
  idempotencyKey: () => host.idempotencyKey(),
  attempt: () => host.attempt(),
  caller: () => host.caller(),
  log(level, message) {
    if (!["debug", "info", "warn", "error"].includes(level)) {
      throw new TypeError(`\`${level}\` is not a level; write \`context.log("info", message)\``);
    }
    host.log(level, String(message));
  },
  progress: (done, total, message) => host.progress(done, total, message === undefined ? message : String(message)),
};
