// `node:fs/promises`. The work is done by the time a function returns its promise.

import * as files from "./files.js";

/** @template {unknown[]} A @template R @param {(...args: A) => R} action @returns {(...args: A) => Promise<R>} */
const promised =
  (action) =>
  async (...args) =>
    action(...args);

export const { constants } = files;
export const access = promised(files.accessSync);
export const appendFile = promised(files.appendFileSync);
export const copyFile = promised(files.copyFileSync);
export const lstat = promised(files.lstatSync);
export const mkdir = promised(files.mkdirSync);
export const readFile = promised(files.readFileSync);
export const readdir = promised(files.readdirSync);
export const readlink = promised(files.readlinkSync);
export const rename = promised(files.renameSync);
export const rm = promised(files.rmSync);
export const rmdir = promised(files.rmdirSync);
export const stat = promised(files.statSync);
export const unlink = promised(files.unlinkSync);
export const writeFile = promised(files.writeFileSync);

export * as default from "./fs-promises.js";
