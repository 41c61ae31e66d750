// The synchronous functions of `node:fs`, on `wasi:filesystem`.

import { Buffer } from "buffer";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

import { drop, payload } from "../cell/resources.js";
import { needsCall } from "../phase.js";
import { Dirent, Stats, fileError } from "./file-types.js";

/** @import { Descriptor, DescriptorFlags, OpenFlags } from "wasi:filesystem/types@0.2.12" */
/** @typedef {{ encoding?: string | null, flag?: string, recursive?: boolean, force?: boolean, withFileTypes?: boolean, throwIfNoEntry?: boolean }} Options */

const CHUNK = 1 << 20;
const FOLLOW = { symlinkFollow: true };
const UTF8 = /^utf-?8$/i;

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

/** @type {Descriptor | undefined} */
let root;

/**
 * Runs `action` on the cell's one root, and throws what Node would.
 * @template T @param {string} syscall @param {string} path @param {(root: Descriptor, path: string) => T} action
 */
function at(syscall, path, action) {
  needsCall("node:fs");
  if (typeof path !== "string") throw new TypeError(`a path must be a string, and this is of type ${typeof path}`);
  root ??= getDirectories()[0]?.[0];
  if (!root || !path) throw fileError(root ? "no-entry" : "access", syscall, path);
  try {
    return action(root, fromRoot(path));
  } catch (error) {
    throw fileError(payload(error), syscall, path);
  }
}

const fromRoot = (/** @type {string} */ path) => path.replace(/^\/+/, "") || ".";
const join = (/** @type {string} */ folder, /** @type {string} */ name) => `${folder.replace(/\/$/, "")}/${name}`;
const settings = (/** @type {Options | string | undefined} */ given) =>
  typeof given === "string" ? { encoding: given } : (given ?? {});
const codeOf = (/** @type {any} */ error) => error?.code;

/** @template T @param {string} path @param {OpenFlags} how @param {DescriptorFlags} flags @param {(file: Descriptor) => T} use */
function opened(path, how, flags, use) {
  return at(how.directory ? "scandir" : "open", path, (root, path) => {
    const file = root.openAt(FOLLOW, path, how, flags);
    try {
      return use(file);
    } finally {
      drop(file);
    }
  });
}

/** @param {string} path @param {Options | string} [options] */
export function readFileSync(path, options) {
  const bytes = opened(path, {}, { read: true }, (file) => {
    const bytes = Buffer.alloc(Number(file.stat().size));
    for (let size = 0; ;) {
      const [piece] = file.read(BigInt(Math.min(CHUNK, bytes.length - size) || 1), BigInt(size));
      bytes.set(piece.subarray(0, bytes.length - size), size);
      size += piece.length;
      if (piece.length === 0 || size >= bytes.length) return bytes.subarray(0, size);
    }
  });
  const { encoding } = settings(options);
  if (!encoding) return bytes;
  // The engine's decoder is many times faster than that of `Buffer`.
  return UTF8.test(encoding)
    ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes)
    : bytes.toString(/** @type {any} */ (encoding));
}

/** @param {string} path @param {string | ArrayBufferView} data @param {Options | string} [options] */
export function writeFileSync(path, data, options) {
  const { encoding, flag = "w" } = settings(options);
  if (!/^[wa]x?\+?$/.test(flag)) throw new TypeError(`the flag \`${flag}\` is not supported; use w, wx, a or ax`);
  const bytes = encode(data, encoding ?? "utf8");
  const how = { create: true, exclusive: flag.includes("x"), truncate: flag.startsWith("w") };
  opened(path, how, { write: true }, (file) => {
    const start = file.stat().size;
    for (let done = 0; done < bytes.length;)
      done += Number(file.write(bytes.subarray(done, done + CHUNK), start + BigInt(done)));
  });
}

/** @param {unknown} data @param {string} encoding */
function encode(data, encoding) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (typeof data !== "string") throw new TypeError("the data for a file must be a string or a Uint8Array");
  return UTF8.test(encoding) ? new TextEncoder().encode(data) : Buffer.from(data, /** @type {any} */ (encoding));
}

/** @type {typeof writeFileSync} */
export const appendFileSync = (path, data, options) => writeFileSync(path, data, { flag: "a", ...settings(options) });

/** @param {string} from @param {string} to */
export function copyFileSync(from, to, mode = 0) {
  writeFileSync(to, readFileSync(from), { flag: mode & constants.COPYFILE_EXCL ? "wx" : "w" });
}

/** @param {"stat" | "lstat"} syscall @param {string} path @param {Options} [options] */
function inspect(syscall, path, options) {
  try {
    return new Stats(at(syscall, path, (root, path) => root.statAt({ symlinkFollow: syscall === "stat" }, path)));
  } catch (error) {
    if (options?.throwIfNoEntry === false && ["ENOENT", "ENOTDIR"].includes(codeOf(error))) return undefined;
    throw error;
  }
}

/** @param {string} path @param {Options} [options] */
export const statSync = (path, options) => inspect("stat", path, options);
/** @type {typeof statSync} */
export const lstatSync = (path, options) => inspect("lstat", path, options);

/** @param {string} path */
export function accessSync(path, mode = constants.F_OK) {
  if (statSync(path)?.isFile() && mode & constants.W_OK) opened(path, {}, { write: true }, () => {});
}

/** @param {string} path */
export function existsSync(path) {
  try {
    return Boolean(statSync(path));
  } catch (error) {
    if (codeOf(error)) return false;
    throw error;
  }
}

/** @param {string} path */
function list(path) {
  const entries = opened(path, { directory: true }, { read: true }, (folder) => {
    const [stream, entries] = [folder.readDirectory(), /** @type {Dirent[]} */ ([])];
    for (let entry; (entry = stream.readDirectoryEntry());) entries.push(new Dirent(entry, path));
    drop(stream);
    return entries;
  });
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** @param {string} path @param {Options | string} [options] */
export function readdirSync(path, options) {
  const { recursive, withFileTypes } = settings(options);
  const found = list(path).map((entry) => ({ entry, name: entry.name }));
  // The loop also meets what it adds.
  for (const { entry, name } of recursive ? found : []) {
    for (const child of entry.isDirectory() ? list(join(path, name)) : [])
      found.push({ entry: child, name: join(name, child.name) });
  }
  return found.map(({ entry, name }) => (withFileTypes ? entry : name));
}

/** @param {string} path @param {Options} [options] @returns {string | undefined} The first folder made, if `recursive`. */
export function mkdirSync(path, options) {
  if (!options?.recursive) return void at("mkdir", path, (root, path) => root.createDirectoryAt(path));
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const parent = path.replace(/[^/]+\/*$/, "").replace(/(?<=.)\/+$/, "");
  const first = parent && parent !== path ? mkdirSync(parent, options) : undefined;
  // As with `a/.`, making the parent can have made the path.
  if (!first || !existsSync(path)) mkdirSync(path);
  return first ?? path;
}

/** @param {string} path */
export const unlinkSync = (path) => at("unlink", path, (root, path) => root.unlinkFileAt(path));
/** @param {string} path */
export const rmdirSync = (path) => at("rmdir", path, (root, path) => root.removeDirectoryAt(path));
/** @param {string} path */
export const readlinkSync = (path) => at("readlink", path, (root, path) => root.readlinkAt(path));
/** @param {string} from @param {string} to */
export const renameSync = (from, to) => at("rename", from, (root, from) => root.renameAt(from, root, fromRoot(to)));

/** @param {string} path @param {Options} [options] */
export function rmSync(path, options) {
  const stats = lstatSync(path, { throwIfNoEntry: !options?.force });
  if (!stats) return;
  if (!stats.isDirectory()) return unlinkSync(path);
  if (!options?.recursive) throw fileError("is-directory", "rm", path);
  for (const { name } of list(path)) rmSync(join(path, name), options);
  rmdirSync(path);
}
