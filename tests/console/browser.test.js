// Uses the console as a person would. The tests share one server, and run in order.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after, afterEach, before, test } from "node:test";
import { launch, open, serve } from "./rig.js";

const KEY = "the-key-of-a-caller-with-no-role";
const CONFIG = `
[agent]
model = "local/scripted"
[agents.reader]
tools = ["fs_read"]
[agents.team]
kind = "sequential"
agents = ["reader"]
[tools.fs]
source = "builtin:fs"
write = ["notes"]
[tools.fetch]
source = "builtin:fetch"
http = ["POST http://127.0.0.1:*/**"]
[server.keys.guest]
hash = "sha256:${createHash("sha256").update(KEY).digest("hex")}"`;
const HOSTILE = `<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> [a](javascript:hacked=1) ![b](/leak) \u202eevil\u001b[2J`;
const PAGES = ["Chat", "Approvals", "Runs", "Tools", "Topology", "Record", "Memory", "Evals"];

let browser, server, page, faults;

before(async () => {
  [browser, server] = await Promise.all([launch(), serve(CONFIG, { "notes/plan.txt": "old\n" })]);
  ({ page, faults } = await open(browser, server.link));
});
afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => Promise.all([browser?.close(), server?.stop()]));

const see = (text, within = page.locator("body")) => within.getByText(text).filter({ visible: true }).first().waitFor();
const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const confirm = (name) => press(name, page.getByRole("dialog"));
const write = (content) => ({ tool: "fs_write", args: { path: "notes/plan.txt", content } });

/** Follows a link of the menu, and waits until the old page has gone. */
async function go(name, on = page) {
  const link = on.getByRole("navigation", { name: "Pages" }).getByRole("link", { name });
  await on.locator("main h1").waitFor();
  if (new URL(on.url()).hash === (await link.getAttribute("href"))) return;
  const old = await on.locator("main h1").elementHandle();
  await link.click();
  await old.waitForElementState("hidden");
  await on.locator("main h1").waitFor();
}

async function say(prompt, ...replies) {
  server.replies.push(...replies);
  await page.getByRole("button", { name: "Send" }).waitFor();
  await page.getByLabel("Message").fill(prompt);
  await page.keyboard.press("Enter");
}

test("the link signs in and leaves no token in the address, and empty pages say so", async () => {
  await see("What shall we do?");
  assert.doesNotMatch(page.url(), /token/);
  const empty = { Approvals: "Nothing is waiting", Runs: "No runs yet", Memory: "No memories", Evals: "No results" };
  for (const [name, text] of Object.entries(empty)) {
    await go(name);
    await see(text);
  }
});

test("a reply streams, and its chat is there after a reload", async () => {
  await go("Chat");
  let release;
  await page.getByLabel("Agent").selectOption("reader");
  await say("Hello there", ["First **half**", new Promise((resolve) => (release = resolve)), ", second half."]);
  await see("First half");
  release();
  await see("$0.0048");
  await page.reload();
  await see("First half, second half.");
  assert.equal(await page.locator(".prose strong").textContent(), "half");
  assert.equal(await page.getByLabel("Agent").inputValue(), "reader");
});

test("a reopened chat goes on with the team that was asked, not the member that answered", async () => {
  await page.getByLabel("Agent").selectOption("team");
  await say("All of you", ["From a member."]);
  await see("From a member.");
  await page.getByRole("button", { name: "Send" }).waitFor();
  await page.reload();
  assert.equal(await page.getByLabel("Agent").inputValue(), "team");
  await page.getByLabel("Agent").selectOption("agent");
});

test("a stream that breaks goes on from its last event", async () => {
  const cut = async (route) => {
    const whole = await (await route.fetch()).text();
    await route.fulfill({ body: whole.slice(0, whole.indexOf("\n\n") + 10) });
  };
  await page.route("**/events", cut, { times: 1 });
  const again = page.waitForRequest((request) => request.headers()["last-event-id"]);
  await say("Once more", ["All of it."]);
  await again;
  await see("All of it.");
});

test("a run can be stopped and resumed", async () => {
  await say("Take your time", ["Thinking it over", new Promise(() => {})]);
  await see("Thinking it over");
  await press("Stop");
  await see("cancelled");
  await press("Resume");
  await see("Done.");
});

test("a question is approved in the chat by keyboard, and the run undone from its timeline", async () => {
  await go("Chat");
  await say("Rewrite the plan", [write("new\n")], ["Rewritten."]);
  await see(/^-\s*old$/, page.locator(".diff"));
  await page.reload();
  await see(/^\+\s*new$/, page.locator(".diff"));
  assert.equal(server.read("notes/plan.txt"), "old\n");
  await page.getByRole("button", { name: "Approve", exact: true, disabled: false }).press("Enter");
  await page.getByRole("button", { name: "Undo this turn" }).waitFor();
  assert.equal(server.read("notes/plan.txt"), "new\n");

  await page.getByRole("link", { name: "Timeline" }).click();
  await see("2,400 in, 160 out");
  assert.deepEqual(await page.locator(".step .badge").allTextContents(), ["model", "tool", "model"]);
  await press("Undo this run");
  await see("notes/plan.txt", page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  assert.equal(server.read("notes/plan.txt"), "new\n");
  await press("Undo this run");
  await confirm("Undo");
  await see("Undone: 1 change");
  assert.equal(server.read("notes/plan.txt"), "old\n");

  await go("Record");
  await page.locator("summary").first().click();
  await press("Undo this call");
  await confirm("Undo");
  await page.getByRole("button", { name: "Undone" }).waitFor();
  assert.equal(server.read("notes/plan.txt"), "new\n");
  server.put("notes/plan.txt", "old\n");
});

test("a no in the inbox reaches a chat that is open elsewhere", async () => {
  await go("Chat");
  const other = await open(browser, server.link);
  await other.page.getByLabel("Message").waitFor();
  await go("Approvals", other.page);
  await say("Rewrite it again", [write("worse\n")], ["Left alone."]);
  await see("worse", other.page.locator(".diff"));
  await press("Deny", other.page);
  await see("Left alone.");
  assert.equal(server.read("notes/plan.txt"), "old\n");
  assert.deepEqual(other.faults, []);
  await other.page.close();
});

test("a tool is tried from its form: dry, denied, approved, and undone unless that would lose an edit", async () => {
  await page.goto(`${server.url}/#/tools/fs_write`);
  await see("notes", page.getByRole("row", { name: "Write files" }));
  await page.getByLabel(/^path/).fill("notes/plan.txt");
  await page.getByLabel(/^content/).fill("tried\n");
  await press("Dry run");
  await see("Would do");
  await press("Run");
  await press("Deny");
  await see("unconfirmed");
  assert.equal(server.read("notes/plan.txt"), "old\n");
  await press("Run");
  await press("Approve");
  await see("Effects");
  assert.equal(server.read("notes/plan.txt"), "tried\n");
  server.put("notes/plan.txt", "edited since\n");
  await press("Undo this call");
  await see("plan.txt", page.getByRole("alert"));
  assert.equal(server.read("notes/plan.txt"), "edited since\n");

  await page.getByLabel("Write JSON").check();
  await page.getByLabel("Arguments in JSON").fill('{"path": 7}');
  await press("Run");
  await see("invalid arguments");
});

test("a request is shown whole before it is sent", async () => {
  await page.goto(`${server.url}/#/tools/fetch_request`);
  await see("POST http://127.0.0.1");
  await page.getByLabel("Write JSON").check();
  const request = { method: "POST", url: `${server.url}/healthz`, body: "the body" };
  await page.getByLabel("Arguments in JSON").fill(JSON.stringify(request));
  await press("Run");
  await see(`POST ${request.url}`, page.locator(".question pre"));
  await see("the body", page.locator(".question"));
  await press("Deny");
  await page.locator(".question").waitFor({ state: "detached" });
});

test("a form follows references, keeps large numbers exact, and survives an endless schema", async () => {
  const properties = {
    id: { type: ["integer", "null"] },
    mode: { anyOf: [{ $ref: "#/$defs/mode" }, { type: "null" }] },
    flag: { type: "boolean" },
    list: { type: "array" },
    unset: { type: "string" },
    endless: { $ref: "#/properties/endless" },
    odd: null,
  };
  const form = await page.evaluateHandle(
    async (schema) => {
      const form = (await import("/console/schema-form.js")).schemaForm(schema);
      document.querySelector("main form").replaceChildren(form.element);
      return form;
    },
    { properties, $defs: { mode: { enum: ["fast", 2] } } },
  );
  await page.getByLabel(/^id/).fill("18446744073709551615");
  await page.getByLabel(/^mode/).selectOption({ label: "fast" });
  await page.getByLabel(/^flag/).selectOption("false");
  await page.getByLabel(/^list/).fill("[1,");
  const read = () => form.evaluate((form) => form.read().replace(/\s/g, ""));
  await assert.rejects(read(), /`list` is not JSON/);
  await page.getByLabel(/^list/).fill("[1]");
  assert.equal(await read(), '{"id":18446744073709551615,"mode":"fast","flag":false,"list":[1]}');
});

test("the graph follows a node's paths", async () => {
  await go("Topology");
  await page.getByRole("button", { name: "agent reader" }).press("Enter");
  const lit = await page.locator(".node:not(.faded) > title").allTextContents();
  assert.deepEqual(lit.sort(), ["agent reader", "agent team", "folder notes", "model local/scripted", "tool fs_read"]);
});

test("the record is filtered, and a bad filter is explained", async () => {
  await go("Record");
  await see("chain intact");
  await page.getByLabel("Outcome").fill("okay");
  await press("Filter");
  await see("is not an outcome");
  await page.getByLabel("Outcome").fill("invalid_arguments");
  await press("Filter");
  await see("invalid arguments");
  assert.equal(await page.locator(".step").count(), 1);
});

test("a memory is kept, recalled, forgotten and rolled back", async () => {
  await go("Memory");
  await page.getByLabel("New memory").fill("Drinks green tea");
  await press("Remember");
  await see("Drinks green tea", page.locator(".rows"));
  await page.getByLabel("Words to recall by").fill("tea");
  await press("Recall");
  await see("score");
  await press("Forget");
  await see("Nothing comes to mind");
  await page.getByRole("link", { name: "Timeline" }).click();
  await press("Roll back to before", page.locator(".item").first());
  await see("+ Drinks green tea");
  await confirm("Roll back");
  await see("rollback", page.locator(".rows"));
  await go("Memory");
  await see("Drinks green tea", page.locator(".rows"));
});

test("hostile text stays text on every page that shows it", async () => {
  const isInert = async () => {
    await page.locator("details").evaluateAll((all) => all.forEach((details) => (details.open = true)));
    await see(String.raw`\u{202e}evil\u{1b}`);
    assert.doesNotMatch(await page.locator("main").textContent(), /\u202e/);
    assert.equal(await page.locator('main :is(img, script, a:not([href^="#/"]))').count(), 0);
    assert.equal(await page.evaluate(() => window.hacked), undefined);
  };
  server.put("notes/hostile.txt", HOSTILE);
  await go("Chat");
  await say(HOSTILE, [{ tool: "fs_read", args: { path: "notes/hostile.txt" } }], [HOSTILE, write(HOSTILE)]);
  await see(String.raw`\u{202e}evil`, page.locator(".diff"));
  await isInert();
  await go("Approvals");
  await isInert();
  await press("Approve");
  await see("approved");
  await go("Runs");
  await isInert();
  await page.getByRole("link", { name: "<img" }).click();
  await see("Done.");
  await isInert();

  await go("Memory");
  await page.getByLabel("New memory").fill(HOSTILE);
  await press("Remember");
  await isInert();

  server.put("cases.jsonl", JSON.stringify({ input: HOSTILE, expected: "something else" }));
  server.replies.push([HOSTILE]);
  await assert.rejects(server.run("eval", "cases.jsonl"), { code: 1 });
  await go("Evals");
  await see("0 of 1");
  await page.getByRole("link", { name: "cases.jsonl" }).click();
  await see("Errors");
  await isInert();
});

test("the browser refuses markup from a string, should any page ever try", async () => {
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>")),
    /TrustedHTML/,
  );
  assert.ok(faults.splice(0).every((fault) => fault.includes("TrustedHTML")));
});

test("every page fits a phone, and the theme is remembered", async () => {
  await page.setViewportSize({ width: 360, height: 700 });
  await page.getByLabel("Theme").selectOption("dark");
  await page.reload();
  for (const name of PAGES) {
    await go(name);
    const tooWide = (all) => all.filter((it) => it.scrollWidth > it.clientWidth).length;
    assert.equal(await page.locator("html, main, .page").evaluateAll(tooWide), 0, name);
  }
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
});

test("a caller with a key sees nothing of another's, and can sign out", async () => {
  await press("Sign out");
  await page.getByLabel("Token").fill(KEY);
  await press("Sign in");
  await see("need the role auditor");
  for (const [name, text] of [
    ["Runs", "No runs yet"],
    ["Record", "The record is empty"],
    ["Memory", "No memories"],
  ]) {
    await go(name);
    await see(text);
  }
});

test("a page says when the server has gone", async () => {
  await server.stop();
  await go("Runs");
  await see("the server cannot be reached");
  assert.ok(faults.splice(0).every((fault) => fault.includes("net::ERR_")));
});
