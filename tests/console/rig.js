// A real server on a project of its own, a scripted model, and Chromium.
// TOOLCELL is the binary, and TOOLCELL_COUNTERPARTS the folder that holds what `.ci/install-browser` installed.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

const { TOOLCELL, TOOLCELL_COUNTERPARTS } = process.env;
const { chromium } = createRequire(`${TOOLCELL_COUNTERPARTS}/browser/`)("playwright-core");

const TOKEN = "the-token-of-the-local-user";

export const launch = () =>
  chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });

/**
 * Speaks OpenAI chat. Each request gets the next of `replies`: a list of texts, `{ tool, args }` calls, and promises to
 * wait for. With none left it says "Done."
 */
async function startModel() {
  const replies = [];
  const server = createServer(async (request, response) => {
    await json(request);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta, finish_reason, usage) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`);
    let index = 0;
    for await (const piece of replies.shift() ?? ["Done."]) {
      if (typeof piece === "string") send({ content: piece });
      if (!piece?.tool) continue;
      const call = { name: piece.tool, arguments: JSON.stringify(piece.args) };
      send({ tool_calls: [{ index, id: `call${index++}`, type: "function", function: call }] });
    }
    send({}, index ? "tool_calls" : "stop", { prompt_tokens: 1200, completion_tokens: 80 });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, replies, url: `http://127.0.0.1:${server.address().port}/v1` };
}

/** @param {string} config Its models are `local/…`. @param {Record<string, string>} files */
export async function serve(config, files) {
  const [temp, model] = [mkdtempSync(join(tmpdir(), "console-")), await startModel()];
  const cwd = join(temp, "handbook");
  const put = (path, text) => {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  };
  const provider = `[providers.local]\napi = "openai-chat"\nbase_url = "${model.url}"
    models.scripted.price = { input = 3, output = 15 }`;
  Object.entries({ ...files, "toolcell.toml": `${config}\n${provider}` }).forEach((file) => put(...file));

  const options = {
    cwd,
    env: { HOME: temp, TOOLCELL_TOKEN: TOKEN, TOOLCELL_HOME: process.env.TOOLCELL_HOME ?? join(temp, "state") },
  };
  const flags = ["--config", "toolcell.toml", "--json"];
  const child = spawn(TOOLCELL, [...flags, "serve", "--listen", "127.0.0.1:0"], options);
  child.stderr.resume();
  const [printed] = await once(child.stdout, "data");
  const { url, error } = JSON.parse(printed);
  if (error) throw new Error(error.message);
  return {
    url,
    link: `${url}/#token=${TOKEN}`,
    put,
    replies: model.replies,
    read: (path) => readFileSync(join(cwd, path), "utf8"),
    run: (...args) => promisify(execFile)(TOOLCELL, [...flags, ...args], options),
    async stop() {
      if (child.kill("SIGKILL")) await once(child, "exit");
      model.server.close().closeAllConnections();
      rmSync(temp, { recursive: true, force: true });
    },
  };
}

/** Opens a link in a new profile. `faults` collects script errors, policy violations and requests to other servers. */
export async function open(browser, link, options = {}) {
  const page = await browser.newPage(options);
  const faults = [];
  // Only to end a test that is stuck.
  page.setDefaultTimeout(Number(process.env.CONSOLE_TIMEOUT ?? 120_000));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("request", (request) => {
    if (![new URL(link).origin, "null"].includes(new URL(request.url()).origin)) faults.push(request.url());
  });
  page.on("console", (message) => {
    // Chromium logs every refusal by the API, and the sign-in page is a 401.
    const isRefusal = /status of 4/.test(message.text()) && !message.location().url.includes("/console/");
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  await page.goto(link, { waitUntil: "commit" });
  return { page, faults };
}
