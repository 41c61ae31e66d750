// The results of `toolcell eval`.

import { get, path } from "../api.js";
import { titled } from "../call.js";
import { h, href } from "../dom.js";
import { cost, dotted, duration, percent, time } from "../format.js";
import { badge, block, empty, fold, heading, paged, problem, row, stats, table, ticked } from "../widgets.js";

/** Cases that are drawn at a time. */
const PAGE = 100;

/** @param {Api.EvalSummary} result */
const share = ({ passed, total }) => (total ? passed / total : 0);

/** @param {Visit} visit */
export async function evals({ id, me }) {
  const title = heading("Evals", "Stored results, the newest first.");
  if (!me.roles.includes("auditor")) {
    return [title, empty("Eval results need the role auditor", "An operator gives it in `[server.roles]`.")];
  }
  if (id) return result((await get(path`/v1/evals/${id}`)).eval);
  /** @type {{ evals: Api.EvalSummary[] }} */
  const { evals } = await get("/v1/evals");
  if (!evals.length) return [title, empty("No results yet", "Score an agent with `toolcell eval cases.jsonl`.")];
  const rows = evals.map((it) =>
    row(
      h("a", { class: "clipped", href: href("evals", it.id) }, it.file),
      [h("progress", { value: share(it), "aria-label": "Score" }), " ", percent(share(it))],
      `${it.passed} of ${it.total}`,
      time(it.time),
    ),
  );
  return [title, table(["File", "Score", "Passed", "When"], h("tbody", "", rows))];
}

/** @param {Api.Case} it @param {string} [change] Since the baseline. */
function caseRow(it, change) {
  const facts = dotted(it.tools.join(", "), duration(it.duration_ms), it.cost_usd !== null && cost(it.cost_usd));
  const summary = [
    badge(it.status),
    h("span", "name", h("strong", "", it.input.slice(0, 200)), h("small", "muted", facts)),
    change && badge(change),
  ];
  const checks = it.scores.map(({ pass, scorer, reason }) =>
    h("li", "", badge(pass ? "pass" : "fail"), h("span", "", scorer, reason && [": ", ticked(reason)])),
  );
  return fold("step", summary, () => [
    it.error && problem(it.error),
    checks.length > 0 && titled("Checks", h("ul", "effects", checks)),
    titled("Input", block(it.input)),
    it.output !== null && titled("Answer", block(it.output)),
  ]);
}

/** @param {Api.Eval} it */
async function result(it) {
  const { comparison } = it;
  const changes = new Map(
    /** @type {const} */ (["regressed", "fixed"]).flatMap(
      (change) => comparison?.[change].map((id) => [id, change]) ?? [],
    ),
  );
  const cases = it.cases.toSorted((a, b) => Number(a.status === "pass") - Number(b.status === "pass"));
  const load = async (/** @type {number | null} */ next) => {
    const [start, end] = [next ?? 0, (next ?? 0) + PAGE];
    return {
      items: cases.slice(start, end).map((one) => caseRow(one, changes.get(one.id))),
      next: end < cases.length ? end : null,
    };
  };
  return [
    heading(it.file, [time(it.time), ` · ${it.dry_run ? "dry run" : "live"} · `, h("code", "", it.id)]),
    stats({
      Score: percent(share(it)),
      ...(comparison && { Baseline: percent(comparison.baseline_score) }),
      Passed: it.passed,
      Failed: it.failed,
      Errors: it.errored,
      Took: duration(it.duration_ms),
    }),
    await paged(load, empty("No cases", "The file had none.")),
  ];
}
