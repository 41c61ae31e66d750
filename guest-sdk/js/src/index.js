// The public API. Its types and documentation are in ../types.

export { component, tool } from "./component.js";
export { context } from "./context.js";
export { Failure } from "./failure.js";
export { success } from "./http.js";
export { Part } from "./output.js";
