// `node:fs`.

export { Dirent, Stats } from "./file-types.js";
export * from "./files.js";
export * as promises from "./fs-promises.js";
export * as default from "./fs.js";
