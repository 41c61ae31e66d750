// Turns places in the bundle back into places in the sources.

/**
 * @typedef {object} Lines
 * @property {(string | null)[]} files From the project's folder. Those of the SDK are null.
 * @property {number[][]} rows For each line of the bundle, runs of three: first column, file, line.
 */
/** @typedef {{ name: string, file: string, line: number }} Frame */

/** What the engine calls the bundle. */
export const BUNDLE = "toolcell-bundle.js";
const MAX_FRAMES = 10;
/** So that a deep library leaves room for the author's own frames. */
const MAX_LIBRARY_FRAMES = 3;

/** @param {Frame} frame */
export const isOwn = ({ file }) => !file.split("/").includes("node_modules");

/** The frames of one of the engine's stacks, less those of the SDK. @param {string} stack @param {Lines} lines @returns {Frame[]} */
export function frames(stack, { files, rows }) {
  return stack.split("\n").flatMap((text) => {
    const [, name = "", script, row, column] = /^\s*(?:async\*)?(.*)@(.*):(\d+):(\d+)$/.exec(text) ?? [];
    const runs = (script === BUNDLE && rows[Number(row) - 1]) || [];
    let at = 0;
    while ((runs[at + 3] ?? Infinity) < Number(column)) at += 3;
    const [file, line] = [files[runs[at + 1] ?? -1], runs[at + 2]];
    // The engine calls a function inside `run` that has no name `run/<`.
    return file && line ? [{ name: name.includes("<") ? "" : name.replace(/.*\//, ""), file, line }] : [];
  });
}

/** Lines to put after a message. @param {Frame[]} all */
export function readable(all) {
  const shown = all.filter((frame, index) => index < MAX_LIBRARY_FRAMES || isOwn(frame)).slice(0, MAX_FRAMES);
  return shown
    .map(({ name, file, line }) => `\n    at ${name ? `${name} (${file}:${line})` : `${file}:${line}`}`)
    .join("");
}
