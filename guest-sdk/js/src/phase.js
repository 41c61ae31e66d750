// Top-level code runs once, during the build, and every call starts from what it left in memory.

export const phase = {
  building: false,
  /** What the build was asked for that only a call can know. @type {{ what: string, stack: string }[]} */
  reads: [],
  /** Ends the running call as a failure. @type {(thrown: unknown) => void} */
  fail: () => {},
};

/** Notes that `what` was asked for, if this is the build, and says whether it is. @param {string} what */
export function isEarly(what) {
  if (phase.building) phase.reads.push({ what, stack: String(new Error().stack) });
  return phase.building;
}

/** @param {string} what */
export const tooEarly = (what) =>
  `\`${what}\` is used by top-level code, which runs once, during the build; move it into a tool's \`run\``;

/** For what has no stand-in during the build. @param {string} what */
export function needsCall(what) {
  if (phase.building) throw new Error(tooEarly(what));
}
