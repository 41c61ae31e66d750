// What the functions of `node:fs` return and throw.

/** @import { Datetime, DescriptorStat, DescriptorType, DirectoryEntry } from "wasi:filesystem/types@0.2.12" */

/** @type {Record<string, [string, string] | undefined>} */
const ERRORS = {
  access: ["EACCES", "permission denied"],
  exist: ["EEXIST", "file already exists"],
  invalid: ["EINVAL", "invalid argument"],
  "is-directory": ["EISDIR", "illegal operation on a directory"],
  loop: ["ELOOP", "too many symbolic links encountered"],
  "name-too-long": ["ENAMETOOLONG", "name too long"],
  "no-entry": ["ENOENT", "no such file or directory"],
  "not-directory": ["ENOTDIR", "not a directory"],
  "not-empty": ["ENOTEMPTY", "directory not empty"],
  "not-permitted": ["EPERM", "operation not permitted"],
  unsupported: ["ENOTSUP", "operation not supported"],
};

/** @param {string} reason WASI's name for it. @param {string} syscall @param {string} path */
export function fileError(reason, syscall, path) {
  const [code, text] = ERRORS[reason] ?? ["EIO", reason];
  return Object.assign(new Error(`${code}: ${text}, ${syscall} '${path}'`), { code, syscall, path });
}

class Typed {
  #type;

  /** @param {DescriptorType} type */
  constructor(type) {
    this.#type = type;
  }

  isFile() {
    return this.#type === "regular-file";
  }

  isDirectory() {
    return this.#type === "directory";
  }

  isSymbolicLink() {
    return this.#type === "symbolic-link";
  }
}

export class Dirent extends Typed {
  /** @param {DirectoryEntry} entry @param {string} parentPath */
  constructor(entry, parentPath) {
    super(entry.type);
    this.name = entry.name;
    this.parentPath = parentPath;
  }
}

export class Stats extends Typed {
  /** @param {DescriptorStat} stat */
  constructor(stat) {
    super(stat.type);
    this.size = Number(stat.size);
    this.mtimeMs = milliseconds(stat.dataModificationTimestamp);
    this.mtime = new Date(this.mtimeMs);
  }
}

/** @param {Datetime | undefined} time */
const milliseconds = (time) => (time ? Number(time.seconds) * 1000 + time.nanoseconds / 1e6 : 0);
