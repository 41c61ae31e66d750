// The record of every call, and whether its chain of hashes holds.

import { get } from "../api.js";
import { callDetails, canUndo, titled, undoButton } from "../call.js";
import { fill, h, href } from "../dom.js";
import { count, dotted, duration, json, time } from "../format.js";
import { badge, block, empty, field, filters, fold, heading, loading, paged, problem } from "../widgets.js";

/** Checking reads the whole record, so the page does not wait for it. @param {boolean} isAuditor */
function chain(isAuditor) {
  if (!isAuditor) return h("p", "muted", "Checking the chain needs the role auditor.");
  const status = h("div", "card padded", loading("Checking the chain…"));
  /** @param {{ head: { seq: number, hash: string } | null, problem: Api.Problem | null }} answer */
  const verdict = ({ head, problem: broken }) =>
    head
      ? h(
          "div",
          "actions",
          badge("chain intact", "good"),
          `Up to record ${head.seq}`,
          head.seq > 0 && h("code", "muted", head.hash),
        )
      : h("div", "stack", h("div", "", badge("chain broken", "bad")), problem(broken));
  void get("/v1/audit/verify")
    .then(verdict, problem)
    .then((drawn) => fill(status, drawn));
  return status;
}

/** @param {Api.Entry} entry @param {Api.Me} me */
function line(entry, me) {
  const { effects = [], denied = [], micros } = entry;
  const facts = dotted(
    entry.caller,
    entry.event !== "call" && entry.event,
    entry.dry_run && "dry run",
    effects.length > 0 && count(effects.length, "effect"),
    denied.length > 0 && `${denied.length} denied`,
    micros !== undefined && duration(micros / 1000),
  );
  const summary = [
    h("span", "seq muted", entry.seq),
    h("span", "name", h("strong", "", entry.tool), h("small", "muted", facts)),
    entry.outcome && badge(entry.outcome, entry.event === "call" ? "bad" : ""),
    h("span", "muted", time(entry.time)),
  ];
  const isOwn = entry.caller === me.user;
  return fold("step", summary, () => [
    callDetails(entry, entry.dry_run),
    titled("As recorded", block(json(entry))),
    h(
      "div",
      "actions",
      isOwn && !entry.dry_run && canUndo(entry) && undoButton(entry.call_id, "Undo this call"),
      isOwn && entry.run_id && h("a", { href: href("runs", entry.run_id) }, "Timeline"),
    ),
  ]);
}

/** @param {Visit} visit */
export async function record({ query, me }) {
  const isAuditor = me.roles.includes("auditor");
  /** @param {string} label @param {string} placeholder */
  const filter = (label, placeholder, name = label.toLowerCase()) =>
    field(label, h("input", { name, placeholder, value: query.get(name) }));
  const form = filters(
    href("record"),
    filter("Tool", "fs_*"),
    isAuditor && filter("Caller", "anybody"),
    filter("Outcome", "ok, failed, denied"),
    filter("Since", "2h"),
    filter("Until", "2030-01-31"),
    h(
      "label",
      "check",
      h("input", { type: "checkbox", name: "all", value: "true", checked: query.has("all") }),
      "All events",
    ),
    h("button", "", "Filter"),
  );
  /** @param {number | null} before */
  const load = async (before) => {
    /** @type {{ records: Api.Entry[], next: number | null }} */
    const { records, next } = await get(`/v1/audit?${query}${before === null ? "" : `&before=${before}`}`);
    return { items: records.map((entry) => line(entry, me)), next };
  };
  const none = query.size
    ? empty("No record fits", "Try fewer filters.")
    : empty("The record is empty", "Every call is written here, whether it ran or was refused.");
  const about = `${isAuditor ? "Everybody's" : "Your"} calls, the newest first.`;
  return [heading("Record", about), chain(isAuditor), form, await paged(load, none).catch(problem)];
}
