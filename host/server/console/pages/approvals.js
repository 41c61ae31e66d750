// The inbox of questions.

import { pause } from "../api.js";
import { add, fill, h, href } from "../dom.js";
import { questionCard, waiting } from "../question.js";
import { empty, heading, problem, toast } from "../widgets.js";

const POLL_MS = 2000;

/** @param {Visit} visit */
export async function approvals({ signal, me }) {
  const none = empty("Nothing is waiting", "When a call needs a yes, it appears here with exactly what it would do.");
  const [list, trouble] = [h("div", "stack", none), h("div")];
  /** @type {Map<string, () => unknown>} */
  const shown = new Map();

  // A card never leaves or moves by itself, so that a click cannot land on another question than the one that was read.
  async function update() {
    const questions = await waiting();
    const ids = new Set(questions.map(({ id }) => id));
    shown.forEach((withdraw, id) => ids.has(id) || withdraw());
    for (const question of questions.filter(({ id }) => !shown.has(id))) {
      const run = question.caller === me.user && question.run_id;
      const { card, withdraw } = questionCard(
        question,
        (approved) => approved && !question.run_id && toast("The call goes on when its caller sends it again."),
        run && [" · ", h("a", { href: href("runs", run) }, "Timeline")],
      );
      shown.set(question.id, withdraw);
      none.remove();
      add(list, card);
    }
  }

  async function keepUpToDate() {
    for (await pause(POLL_MS, signal); !signal.aborted; await pause(POLL_MS, signal)) {
      if (!document.hidden) fill(trouble, await update().then(() => null, problem));
    }
  }

  await update();
  void keepUpToDate();
  const whose = me.roles.includes("approver") ? "Everybody's calls" : "Your calls";
  return [heading("Approvals", `${whose} that wait for a yes, the oldest first.`), list, trouble];
}
