// The little of `process` that has a meaning in a cell.

import { getEnvironment } from "wasi:cli/environment@0.2.12";

import { isEarly } from "../phase.js";

/** @type {Record<string | symbol, string | undefined>} */
const variables = {};
let loaded = false;

/** Asks the host at a call's first look. @param {string | symbol} [name] */
function load(name) {
  if (typeof name === "symbol" || loaded || isEarly(name ? `process.env.${name}` : "process.env")) return variables;
  loaded = true;
  return Object.assign(variables, Object.fromEntries(getEnvironment()));
}

export const env = new Proxy(variables, {
  get: (_, name) => load(name)[name],
  has: (_, name) => name in load(name),
  set: (_, name, value) => Reflect.set(load(name), name, String(value)),
  deleteProperty: (_, name) => delete load(name)[name],
  ownKeys: () => Reflect.ownKeys(load()),
  getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(load(name), name),
});

/** @type {string[]} */
export const argv = [];
export const platform = "wasi";
export const version = "";
export const versions = {};
export const cwd = () => "/";

/** @param {(...args: unknown[]) => void} action @param {unknown[]} args */
export const nextTick = (action, ...args) => queueMicrotask(() => action(...args));

export default { env, argv, platform, version, versions, cwd, nextTick };
