// Node's globals, which the bundler puts where code names them. `process` cannot be a real global: the generated
// bindings would read its `env` at every step, even the step that fetches it.

import process from "./process.js";

const global = globalThis;

export { Buffer } from "buffer";
export { global, process, process as "globalThis.process" };
