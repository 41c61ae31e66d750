// Talking to an agent. A chat is a session, and each turn is a run.

import { get, path, post, remove } from "../api.js";
import { add, fill, h, href } from "../dom.js";
import { count, time } from "../format.js";
import { Turn } from "../turn.js";
import { ask, busy, button, empty, problem } from "../widgets.js";

/** The latest turns show their tool calls. Earlier ones show their answer, and link to their timeline. */
const DETAILED_TURNS = 10;

/** A session's name: the first words, and a suffix that keeps it apart from another with the same. @param {string} prompt */
function nameFor(prompt) {
  const words = prompt
    .slice(0, 40)
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? ["chat"];
  return [...words.slice(0, 5), crypto.getRandomValues(new Uint32Array(1))[0]?.toString(16).padStart(8, "0")].join("-");
}

/** The words of such a name. Any other name is its own title. @param {string} name */
const titleOf = (name) =>
  name.replace(/^(.)(.*)-[0-9a-f]{8}$/u, (_, first, rest) => first.toUpperCase() + rest.replaceAll("-", " "));

/** @param {string} current */
async function sessionLinks(current) {
  /** @type {{ sessions: { name: string, turns: number, updated: string }[] }} */
  const { sessions } = await get("/v1/sessions");
  return sessions.map(({ name, turns, updated }) =>
    h(
      "a",
      { href: href("chat", name), "aria-current": name === current && "true" },
      h("span", { title: name }, titleOf(name)),
      h("small", "muted", turns > 0 && `${count(turns, "turn")} · `, time(updated)),
    ),
  );
}

/** Keeps the end of a growing log in sight, unless the user has scrolled up. @param {Element} log @param {Element} content */
function keepAtEnd(log, content) {
  let height = 0;
  new ResizeObserver(() => {
    if (log.scrollTop + log.clientHeight >= height - 80) log.scrollTop = log.scrollHeight;
    height = log.scrollHeight;
  }).observe(content);
}

/** @param {Visit} visit */
export async function chat({ id, signal }) {
  let session = id;
  /** @type {[{ agents: { name: string, default: boolean }[], errors: Api.Problem[] }, Child, { turns: Api.Turn[] }]} */
  const [{ agents, errors }, links, { turns }] = await Promise.all([
    get("/v1/agents"),
    sessionLinks(session),
    session ? get(path`/v1/sessions/${session}`) : { turns: [] },
  ]);
  if (!agents.length && !session) {
    const advice = "Give `[agent]` a `model` in `toolcell.toml`. Tools work without one: try them under Tools.";
    return [h("h1", "", "Chat"), errors.map(problem), empty("This project has no agent", advice)];
  }

  const options = agents.map((it) => h("option", {}, it.name));
  const picker = h("select", { "aria-label": "Agent" }, options);
  const dryRun = h("input", { type: "checkbox" });
  const message = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Ask something…",
    "data-focus": true,
  });
  const [sessions, title] = [h("nav", { "aria-label": "Chats" }, links), h("h1", "", titleOf(session) || "New chat")];
  const welcome = empty("What shall we do?", "Every tool runs in a sandbox. What needs your yes is asked here first.");
  const content = h("div", "turns", errors.map(problem), !turns.length && welcome);
  const log = h("div", { class: "log", role: "log", "aria-label": "Conversation" }, content);
  keepAtEnd(log, content);

  /** @type {Set<Turn>} */
  const active = new Set();
  const send = h("button", "primary", "Send");
  const stop = button("Stop", () => Promise.all([...active].map((turn) => turn.cancel())));
  const discard = button("Delete", async () => {
    const warning = h("p", "", "Its prompts, replies and results are deleted for good. Its calls stay on the record.");
    if (!(await ask("Delete this chat", warning, "Delete"))) return;
    await remove(path`/v1/sessions/${session}`);
    location.hash = href("chat");
  });
  [stop.hidden, discard.hidden] = [true, !session];

  /** @param {Turn} turn @param {boolean} isActive */
  function changed(turn, isActive) {
    active[isActive ? "add" : "delete"](turn);
    const hadFocus = [stop, send, document.body].some((it) => it === document.activeElement);
    [send.hidden, stop.hidden] = [active.size > 0, active.size === 0];
    if (signal.aborted) return;
    if (hadFocus) message.focus();
    // The list is a convenience: the old one stays if the new one cannot be read.
    sessionLinks(session).then(
      (links) => fill(sessions, links),
      () => {},
    );
  }

  /** @param {Api.Turn} said */
  function show(said) {
    const turn = new Turn(said, signal, changed);
    add(content, turn.element);
    return turn;
  }

  async function submit() {
    const prompt = message.value.trim();
    if (!prompt || active.size) return;
    const [name, agent] = [session || nameFor(prompt), agents[picker.selectedIndex]];
    const start = { prompt, session: name, agent: agent?.default ? null : agent?.name, dry_run: dryRun.checked };
    const { run_id } = await post("/v1/runs", { ...start, background: true });
    if (signal.aborted) return;
    [session, message.value, discard.hidden] = [name, "", false];
    history.replaceState(null, "", href("chat", name));
    fill(title, titleOf(name));
    welcome.remove();
    void show({ run_id, prompt, status: "running", output: null }).watch();
    log.scrollTop = log.scrollHeight;
  }

  const loaded = turns.map(async (said, index) => {
    const turn = show(said);
    const run = index >= turns.length - DETAILED_TURNS ? await turn.load() : null;
    if (said.status === "running" || said.status === "parked") void turn.watch();
    return run;
  });
  const latest = (await Promise.all(loaded)).at(-1);
  picker.selectedIndex = Math.max(
    0,
    agents.findIndex(({ name }) => name === latest?.asked_agent),
  );
  dryRun.checked = latest?.dry_run ?? false;

  const controls = h("div", "actions", picker, h("label", "check", dryRun, "Dry run"), h("span", "spacer"), send, stop);
  const form = h("form", { class: "composer", onsubmit: busy(submit) }, message, controls);
  message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  return h(
    "div",
    "split chat",
    h("div", "side", h("a", { class: "button", href: href("chat") }, "New chat"), sessions),
    h("div", "conversation", h("header", "", title, discard), log, form),
  );
}
