// One turn of a chat: drawn from the run's events while it goes on, and from its timeline whenever it stops.

import { follow, get, path, pause, post } from "./api.js";
import { callDetails, canUndo, undoButton } from "./call.js";
import { add, fill, h, href } from "./dom.js";
import { cost, dotted, duration } from "./format.js";
import { markdown } from "./markdown.js";
import { questionCard, waiting } from "./question.js";
import { badge, block, button, fold, loading, problem } from "./widgets.js";

/** How often a parked run is looked at, since somebody else may answer it. */
const POLL_MS = 2000;
/** How often growing text is drawn. */
const DRAW_MS = 50;

/** @param {Api.Call} call @param {boolean} isOver */
function toolCall(call, isOver, dryRun = false) {
  const gist = h("span", "gist", JSON.stringify(call.arguments ?? undefined)?.slice(0, 200));
  const state = isOver ? badge(call.error ?? "ok", "bad") : badge("running");
  return fold("call", [h("strong", "", call.tool), gist, state], () => callDetails(call, dryRun));
}

/** Text that arrives in pieces. */
class Draft {
  element = h("div");
  #text = "";
  #isDue = false;

  /** @param {(text: string) => Child} draw */
  constructor(draw) {
    this.draw = draw;
  }

  /** @param {string} piece */
  add(piece) {
    this.#text += piece;
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => {
      this.#isDue = false;
      fill(this.element, this.draw(this.#text));
    }, DRAW_MS);
  }
}

export class Turn {
  #body = h("div", "stack");
  #foot = h("div", "stack");
  #last = { id: "" };
  #wake = new AbortController();

  /**
   * @param {Api.Turn} turn
   * @param {AbortSignal} signal
   * @param {(turn: Turn, isActive: boolean) => void} changed Told when the run starts and stops needing the chat.
   */
  constructor({ run_id: id, prompt, output }, signal, changed) {
    this.id = id;
    this.signal = signal;
    this.changed = changed;
    this.element = h("section", "turn stack", h("p", "prompt", prompt), this.#body, this.#foot);
    add(this.#body, output && markdown(output));
    add(this.#foot, h("p", "muted", h("a", { href: href("runs", id) }, "Timeline")));
  }

  /** Draws what the run has done so far. */
  async load() {
    /** @type {Api.Timeline} */
    const { run, steps } = await get(path`/v1/runs/${this.id}/timeline`);
    const lastCall = steps.findLastIndex((step) => step.kind === "tool");
    const said = steps.map((step, index) => {
      if (step.kind === "tool") return toolCall(step, true, run.dry_run);
      const isAside = step.kind === "model" && !step.agent && (index < lastCall || run.output === null);
      return isAside && step.text && markdown(step.text);
    });
    fill(this.#body, [...this.#body.querySelectorAll(".reasoning")], said, run.output && markdown(run.output));
    const isUndoable = !run.dry_run && run.status !== "parked" && steps.some((it) => it.kind === "tool" && canUndo(it));
    fill(
      this.#foot,
      run.status === "failed" && run.error && problem(run.error),
      h(
        "div",
        "actions muted",
        run.status !== "completed" && badge(run.status),
        dotted(run.dry_run && "dry run", duration(run.duration_ms), run.cost_usd !== null && cost(run.cost_usd)),
        h("a", { href: href("runs", this.id) }, "Timeline"),
        isUndoable && undoButton(this.id, "Undo this turn"),
        ["failed", "cancelled", "interrupted"].includes(run.status) && button("Resume", () => this.#resume()),
      ),
    );
    return run;
  }

  /** Follows the run, through its questions, to its end. */
  async watch() {
    this.changed(this, true);
    try {
      while (!this.signal.aborted) {
        await this.#stream();
        if (this.signal.aborted) break;
        const run = await this.load();
        if (run.status === "parked") await this.#park(run.approvals ?? []);
        else if (run.status !== "running") break;
      }
    } catch (error) {
      const again = button("Reconnect", () => void this.watch());
      fill(this.#foot, problem(error), h("div", "actions", again));
    }
    this.changed(this, false);
  }

  async cancel() {
    await post(path`/v1/runs/${this.id}/cancel`);
    this.#wake.abort();
    await waiting();
  }

  async #resume() {
    await post(path`/v1/runs/${this.id}/resume`, { background: true });
    void this.watch();
  }

  async #stream() {
    const status = loading("Working…");
    fill(this.#foot, status);
    if (!this.#last.id) fill(this.#body);
    /** @type {{ text?: Draft, reasoning?: Draft }} */
    let drafts = {};
    /** @type {{ call: Api.Call, element: Element }[]} */
    const started = [];
    for await (const event of follow(this.id, this.#last, this.signal)) {
      if (event.type === "text" || event.type === "reasoning") {
        const draw = event.type === "text" ? markdown : block;
        const draft = (drafts[event.type] ??= new Draft(draw));
        if (!draft.element.parentNode) {
          const thoughts = () => h("details", "call reasoning", h("summary", "", "Reasoning"), draft.element);
          add(this.#body, event.type === "text" ? draft.element : thoughts());
        }
        draft.add(event.text);
      } else if (event.type === "requested" || event.type === "discarded") {
        if (event.type === "discarded") drafts.text?.element.remove();
        drafts = {};
        fill(status, "Working…");
      } else if (event.type === "tool_started") {
        const element = toolCall(event, false);
        started.push({ call: event, element });
        add(this.#body, element);
      } else if (event.type === "tool_finished") {
        // Events do not say which of several calls of one tool has ended, so only the timeline pairs them up.
        const same = started.filter(({ call }) => call.tool === event.tool);
        const element = toolCall({ ...event, arguments: same.length === 1 ? same[0]?.call.arguments : null }, true);
        if (same[0]) started.splice(started.indexOf(same[0]), 1)[0]?.element.replaceWith(element);
        else add(this.#body, element);
      } else if (event.type === "progress") {
        fill(status, dotted(event.tool, event.message, event.total !== null && `${event.done} of ${event.total}`));
      }
    }
  }

  /** Shows the run's questions, until it has gone on. @param {string[]} ids */
  async #park(ids) {
    const questions = (await waiting()).filter(({ id }) => ids.includes(id));
    const cards = questions.map((question) => questionCard(question, () => this.#wake.abort()).card);
    const resume = button("Resume", () => post(path`/v1/runs/${this.id}/resume`, { background: true }));
    // Its questions have expired, or were answered while no server could go on with it.
    this.#foot.prepend(...(cards.length ? cards : [h("div", "actions", resume)]));
    while (!this.signal.aborted) {
      this.#wake = new AbortController();
      /** @type {Api.Run} */
      const run = await get(path`/v1/runs/${this.id}`);
      if (run.status !== "parked" || String(run.approvals ?? []) !== String(ids)) return;
      await pause(POLL_MS, this.#wake.signal);
    }
  }
}
