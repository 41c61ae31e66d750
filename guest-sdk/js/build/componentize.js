// Runs a bundle's top-level code in the engine, and saves the result as a component.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

import { BUNDLE, frames, readable } from "../src/stack.js";
import { BuildError, SDK } from "./bundle.js";

const JCO = path.join(createRequire(import.meta.url).resolve("@bytecodealliance/jco"), "../..");
/** The engine keeps the name of its working folder, so that must say nothing about the builder. */
const NEUTRAL = "/tmp";

/** Writes the world with all that it refers to. WASI comes with jco. @param {string} folder */
export function writeWit(folder) {
  fs.cpSync(path.join(JCO, "lib/wit/builtin/0.2.12"), path.join(folder, "deps"), { recursive: true });
  fs.cpSync(path.join(SDK, "wit"), folder, { recursive: true });
}

/** @param {{ code: string, lines: import("../src/stack.js").Lines }} bundled @param {string} output An absolute path. */
export function componentize({ code, lines }, output) {
  const cwd = fs.mkdtempSync(path.join(NEUTRAL, "toolcell-"));
  try {
    writeWit(path.join(cwd, "wit"));
    fs.writeFileSync(path.join(cwd, BUNDLE), code);
    const args = [
      "componentize",
      BUNDLE,
      "--wit",
      "wit",
      "--world-name",
      "cell",
      "--disable",
      "fetch-event",
      "--out",
      output,
    ];
    const env = { PATH: process.env.PATH, TMPDIR: NEUTRAL };
    const ran = spawnSync(process.execPath, [path.join(JCO, "dist/jco.js"), ...args], { cwd, env, encoding: "utf8" });
    if (ran.status !== 0) throw new BuildError(explain(ran.stderr || `jco stopped: ${ran.error ?? ran.signal}`, lines));
  } finally {
    fs.rmSync(cwd, { recursive: true, force: true });
  }
}

/** Picks what top-level code threw out of jco's report. @param {string} report @param {import("../src/stack.js").Lines} lines */
function explain(report, lines) {
  const thrown = report.split("\n").filter((line) => line.startsWith(`${BUNDLE}:`));
  if (thrown.length === 0) return report;
  return thrown.map((line) => line.replace(/^\S+ /, "")).join("\n") + readable(frames(report, lines));
}
