// `node main.js OUTPUT`, in a project's folder, builds its component. `toolcell build` runs this.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import { BuildError, bundle } from "./bundle.js";
import { componentize } from "./componentize.js";

const ENTRIES = ["src/index.ts", "src/index.js", "index.ts", "index.js"];
const TSC = "node_modules/typescript/bin/tsc";

/** @param {string} output */
async function build(output) {
  const { name, version, description, main } = JSON.parse(new TextDecoder().decode(fs.readFileSync("package.json")));
  const entry = main ?? ENTRIES.find((file) => fs.existsSync(file));
  if (!entry || !fs.existsSync(entry)) {
    throw new BuildError(
      `there is no \`${entry ?? "src/index.js"}\`; name the entry file under \`main\` in package.json`,
    );
  }
  if (fs.existsSync("tsconfig.json") && fs.existsSync(TSC)) {
    console.error("Checking types");
    const checked = spawnSync(process.execPath, [TSC, "--noEmit"], { stdio: "inherit" });
    if (checked.status !== 0) throw new BuildError("the types do not check");
  }
  console.error(`Bundling ${entry}`);
  const bundled = await bundle(process.cwd(), entry, { name, version, description });
  for (const warning of bundled.warnings) console.error(warning);
  console.error("Running top-level code and making the component");
  componentize(bundled, path.resolve(output));
}

try {
  await build(process.argv[2] ?? "tool.wasm");
} catch (error) {
  console.error(error instanceof BuildError ? error.message : error);
  process.exitCode = 1;
}
