// A question that waits for a person: exactly what a yes allows, and the buttons that answer it.

import { get, path, post } from "./api.js";
import { effectList } from "./call.js";
import { fill, h } from "./dom.js";
import { time } from "./format.js";
import { ask, badge, button } from "./widgets.js";

/** A new question takes no answer for this long, so that a double click on the one before cannot answer it. */
const ARM_MS = 600;

/** Tells the shell how many questions wait. @returns {Promise<Api.Question[]>} */
export async function waiting() {
  const { approvals } = await get("/v1/approvals");
  dispatchEvent(new CustomEvent("waiting", { detail: approvals.length }));
  return approvals;
}

/** A hunk's header says how many lines it has, so a file's contents cannot pose as another file's name. @param {string} text */
function diff(text) {
  let left = 0;
  const lines = text.replace(/\n$/, "").split("\n");
  const drawn = lines.map((line) => {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    // A note in brackets ends a hunk that is cut short.
    if (hunk || line.startsWith("(")) {
      left = hunk ? Number(hunk[1] ?? 1) + Number(hunk[2] ?? 1) : 0;
      return h("span", "hunk", line);
    }
    if (left <= 0) return h("span", "file", line);
    left -= { " ": 2, "+": 1, "-": 1 }[line.charAt(0)] ?? 0;
    return h("span", { "+": "added", "-": "removed" }[line.charAt(0)] ?? "", line);
  });
  return h("pre", "diff", drawn);
}

/** All of it: nothing that is approved is folded away. @param {Api.Question["effect"]} effect @returns {Child} */
function exactly(effect) {
  switch (effect.kind) {
    case "files":
      return [effect.changes.length > 1 && effectList(effect.changes), diff(effect.diff)];
    case "request": {
      const head = [`${effect.method} ${effect.url}`, ...effect.headers.map(([name, value]) => `${name}: ${value}`)];
      return [h("pre", "", head.join("\n")), effect.body && h("pre", "", effect.body)];
    }
    case "statement":
      return [h("pre", "", effect.sql), effect.params && h("pre", "", effect.params)];
    case "call":
      return h("pre", "", effect.arguments);
    default:
      return h("pre", "", JSON.stringify(effect, null, 2));
  }
}

/**
 * @param {Api.Question} question
 * @param {(approved: boolean) => unknown} answered
 * @param {Child} [link] To where it was asked.
 */
export function questionCard(question, answered, link) {
  const { id, summary, always, can_approve: canApprove } = question;
  /** @param {string} verdict */
  const close = (verdict) => {
    const hadFocus = card.contains(document.activeElement);
    card.classList.add("answered");
    fill(actions, badge(verdict, verdict === "approved" ? "good" : ""));
    if (hadFocus) card.focus({ preventScroll: true });
  };
  /** @param {boolean} approved @param {object} [body] */
  const answer = async (approved, body) => {
    await post(path`/v1/approvals/${id}/${approved ? "approve" : "deny"}`, body);
    close(approved ? "approved" : "denied");
    await Promise.all([answered(approved), waiting()]);
  };
  const forGood = async () => {
    const meaning = h("p", "", `This will ${always}, with no question.`);
    if (await ask("Always approve", meaning, "Always approve")) await answer(true, { always: true });
  };
  const actions = h(
    "fieldset",
    { class: "actions", disabled: true },
    canApprove && button("Approve", () => answer(true), "primary"),
    button("Deny", () => answer(false)),
    always && button("Always…", forGood, "quiet"),
    !canApprove && h("span", "muted", "Somebody else has to approve this."),
  );
  setTimeout(() => (actions.disabled = false), ARM_MS);
  const card = h(
    "article",
    { class: "card question stack", tabindex: -1, "aria-label": `Question from ${question.tool}` },
    h("header", "", h("h2", "", summary), h("p", "muted", `For ${question.caller} · `, time(question.time), link)),
    exactly(question.effect),
    actions,
  );
  return { card, withdraw: () => card.classList.contains("answered") || close("no longer waiting") };
}
