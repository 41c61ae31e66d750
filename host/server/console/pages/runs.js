// The caller's runs, and one run as a timeline.

import { get, path, pause, post } from "../api.js";
import { callDetails, canUndo, effectList, titled, undoButton } from "../call.js";
import { add, fill, h, href, refresh } from "../dom.js";
import { cost, count, dotted, duration, time, tokens } from "../format.js";
import { markdown } from "../markdown.js";
import { badge, block, button, empty, fold, heading, paged, problem, row, stats, ticked } from "../widgets.js";

/** How often a run that has not ended is read. */
const POLL_MS = 1500;

/** @param {Visit} visit */
export const runs = (visit) => (visit.id ? timeline(visit) : list());

async function list() {
  /** @param {number | null} before */
  const load = async (before) => {
    /** @type {{ runs: Api.RunSummary[], next: number | null }} */
    const { runs, next } = await get(before === null ? "/v1/runs" : path`/v1/runs?before=${before}`);
    const items = runs.map((run) =>
      row(
        h("a", { class: "clipped", href: href("runs", run.run_id) }, run.prompt || run.run_id),
        badge(run.status),
        run.agent ?? "agent",
        `${run.model_calls} model, ${run.tool_calls} tool`,
        cost(run.cost_usd),
        duration(run.duration_ms),
        time(run.started),
      ),
    );
    return { items, next };
  };
  const none = empty("No runs yet", "Start one under Chat, with `toolcell ask`, or through the API.");
  const columns = ["Prompt", "Status", "Agent", "Calls", "Cost", "Took", "Started"];
  return [heading("Runs", "Yours, the newest first.", button("Refresh", refresh)), await paged(load, none, columns)];
}

/** @param {Api.Step} step @param {boolean} dryRun */
function stepRow(step, dryRun) {
  if (step.kind === "note") return h("p", "note muted", ticked(step.message));
  const bar = h("span", `bar ${step.error ? "failed" : step.kind}`);
  bar.style.setProperty("--start", String(step.start_ms));
  bar.style.setProperty("--length", String(step.duration_ms));
  const [name, facts] =
    step.kind === "model"
      ? [
          step.model,
          dotted(
            step.purpose,
            step.cached ? "cached" : tokens(step.usage),
            step.cost_usd !== null && cost(step.cost_usd),
          ),
        ]
      : [
          step.tool,
          dotted(
            step.error,
            !!step.effects?.length && count(step.effects.length, "effect"),
            !!step.denied?.length && `${step.denied.length} denied`,
          ),
        ];
  const summary = [
    badge(step.kind, step.error ? "bad" : step.kind === "model" ? "info" : "good"),
    h("span", "name", h("strong", "", name), h("small", "muted", dotted(step.agent, facts))),
    h("span", "track", bar),
    h("span", "took muted", duration(step.duration_ms)),
  ];
  return fold("step", summary, () => {
    if (step.kind === "model") {
      return step.error ? problem({ message: step.error }) : step.text ? block(step.text) : h("p", "muted", "No text.");
    }
    const undo = !dryRun && step.call_id && canUndo(step) && undoButton(step.call_id, "Undo this call");
    return [callDetails(step, dryRun), undo && h("div", "actions", undo)];
  });
}

/** @param {Api.Run} run @param {Api.Result} all What all its calls did. */
function actions({ run_id: id, status, session, dry_run: dryRun }, all) {
  const act = (/** @type {string} */ verb, body = {}) => post(path`/v1/runs/${id}/${verb}`, body).then(refresh);
  const isOpen = status === "running" || status === "parked";
  return [
    session && h("a", { class: "button", href: href("chat", session) }, "Open chat"),
    status === "parked" && h("a", { class: "button", href: href("approvals") }, "Answer"),
    isOpen && button("Stop", () => act("cancel")),
    !isOpen && status !== "completed" && button("Resume", () => act("resume", { background: true })),
    !isOpen && !dryRun && canUndo(all) && undoButton(id, "Undo this run"),
  ];
}

/** @param {Visit} visit */
async function timeline({ id, signal }) {
  const [head, rows, end] = [h("div", "stack"), h("div", "card rows"), h("div", "stack")];
  let drawn = "";

  /** Steps are only added, so one that the user has opened stays open. Says whether the run may go on. */
  async function update() {
    /** @type {Api.Timeline} */
    const { run, steps } = await get(path`/v1/runs/${id}/timeline`);
    const state = `${run.status} ${steps.length}`;
    if (state !== drawn) {
      drawn = state;
      const effects = steps.flatMap((step) => (step.kind === "tool" && step.effects) || []);
      const about = [
        h("code", "", id),
        ` · ${dotted(run.asked_agent, run.dry_run && "dry run", " ")}`,
        time(run.started),
      ];
      fill(
        head,
        heading(["Run ", badge(run.status)], about, actions(run, { effects })),
        stats({
          "Model calls": run.model_calls,
          "Tool calls": run.tool_calls,
          Tokens: tokens(run.usage),
          Cost: cost(run.cost_usd),
          Took: duration(run.duration_ms),
        }),
        titled("Prompt", block(run.prompt)),
      );
      const total = steps.reduce((latest, step) => Math.max(latest, step.start_ms + step.duration_ms), 1);
      rows.style.setProperty("--total", String(total));
      rows.hidden = !steps.length;
      add(
        rows,
        steps.slice(rows.children.length).map((step) => stepRow(step, run.dry_run)),
      );
      fill(
        end,
        effects.length > 0 && titled(run.dry_run ? "Would do" : "Effects", effectList(effects)),
        run.output && titled("Answer", markdown(run.output)),
        run.status === "failed" && run.error && problem(run.error),
      );
    }
    return run.status === "running" || run.status === "parked";
  }

  async function keepUpToDate() {
    do await pause(POLL_MS, signal);
    while (!signal.aborted && (await update()));
  }

  if (await update()) keepUpToDate().catch((error) => add(end, problem(error)));
  return [head, rows, end];
}
