// The caller's memories, and their history.

import { get, path, post, remove } from "../api.js";
import { go, h, href, refresh } from "../dom.js";
import { count, dotted, time } from "../format.js";
import { ask, badge, busy, button, empty, field, filters, heading, paged, problem, toast } from "../widgets.js";

const PAGE = 50;
/** Changes that a rollback lists before it asks. */
const MAX_LISTED = 200;

/** @param {Api.Item | null} item */
const wording = (item) =>
  item && (item.text ?? (item.subject ? `${item.subject} ${item.predicate} ${item.object}` : item.kind));

/** @template T @param {number | null} offset @param {T[]} found @param {(found: T) => Child} draw */
const pageOf = (offset, found, draw) => ({
  items: found.map(draw),
  next: found.length < PAGE ? null : (offset ?? 0) + PAGE,
});

/** @param {Api.Memory} memory */
function memoryRow({ id, text, namespace, tags, updated, score }) {
  const forget = async () => {
    await remove(path`/v1/memory/${id}`);
    toast("Forgotten. A rollback in the timeline brings it back.");
    refresh();
  };
  const facts = dotted(score !== undefined && `score ${score.toFixed(2)}`, namespace, ...tags.map((tag) => `#${tag}`));
  return h(
    "div",
    "item",
    h("div", "", h("p", "", text), h("small", "muted", facts, " · ", time(updated))),
    button("Forget", forget),
  );
}

function rememberForm() {
  const text = h("textarea", { rows: 1, required: true });
  const [tags, namespace] = [h("input", { placeholder: "one, two" }), h("input", { placeholder: "default" })];
  const submit = async () => {
    const named = tags.value.split(",").map((tag) => tag.trim());
    await post("/v1/memory", {
      text: text.value,
      tags: named.filter(Boolean),
      namespace: namespace.value.trim() || null,
    });
    toast("Remembered.");
    go(href("memory"));
  };
  const fields = [field("New memory", text), field("Tags", tags), field("Namespace", namespace)];
  return h(
    "form",
    { class: "card padded filters remember", onsubmit: busy(submit) },
    fields,
    h("button", "primary", "Remember"),
  );
}

/** @param {string} words */
async function memories(words) {
  /** @param {number | null} offset */
  const load = async (offset) => {
    const answer = words
      ? await post("/v1/memory/recall", { query: words, namespace: "*", limit: PAGE, offset: offset ?? 0 })
      : await get(path`/v1/memory?namespace=*&limit=${PAGE}&offset=${offset ?? 0}`);
    return pageOf(offset, answer.memories, memoryRow);
  };
  const none = words
    ? empty("Nothing comes to mind", "Try other words.")
    : empty("No memories yet", "Add one above, or let an agent remember for itself.");
  const search = h("input", {
    type: "search",
    name: "query",
    value: words,
    "aria-label": "Words to recall by",
    placeholder: "Search by words or meaning",
  });
  return [
    rememberForm(),
    filters(href("memory"), search, h("button", "", "Recall")),
    await paged(load, none).catch(problem),
  ];
}

/** Shows what would change, and then asks. @param {string} to A time, or the id of a change. */
async function rollBack(to) {
  /** @type {{ changes: { before: Api.Item | null, after: Api.Item | null }[] }} */
  const { changes } = await post("/v1/memory/rollback", { to, dry_run: true });
  const lines = changes
    .slice(0, MAX_LISTED)
    .map(({ before, after }) => [
      before && h("span", "removed", `- ${wording(before)}`),
      after && h("span", "added", `+ ${wording(after)}`),
    ]);
  const more =
    changes.length > MAX_LISTED && h("span", "hunk", `and ${count(changes.length - MAX_LISTED, "more change")}`);
  const body = changes.length ? h("pre", "diff", lines, more) : h("p", "", "Your memories are the same now as then.");
  if (!(await ask("Roll back", body, changes.length ? "Roll back" : undefined))) return;
  const done = await post("/v1/memory/rollback", { to });
  toast(`Rolled back: ${count(done.changes.length, "change")}.`);
  refresh();
}

/** @param {Api.Version} version */
const versionRow = ({ id, operation, item, namespace, change_id: change, time: at }) =>
  h(
    "div",
    "item",
    badge(operation),
    h("div", "", h("p", "", wording(item) ?? h("code", "", id)), h("small", "muted", namespace, " · ", time(at))),
    button("Roll back to before", () => rollBack(change)),
  );

async function timeline() {
  /** @param {number | null} offset */
  const load = async (offset) =>
    pageOf(offset, (await get(path`/v1/memory/timeline?limit=${PAGE}&offset=${offset ?? 0}`)).versions, versionRow);
  const to = h("input", {
    required: true,
    "aria-label": "Time to roll back to",
    placeholder: "A time, such as 2 hours ago",
  });
  return [
    h("form", { class: "filters", onsubmit: busy(() => rollBack(to.value.trim())) }, to, h("button", "", "Roll back…")),
    await paged(load, empty("No changes yet", "Every change to your memories is kept here, and can be rolled back.")),
  ];
}

/** @param {Visit} visit */
export async function memory({ id, query }) {
  /** @param {string} label @param {string} tab */
  const link = (label, tab) => h("a", { href: href("memory", tab), "aria-current": tab === id && "true" }, label);
  return [
    heading("Memory", "What is remembered for you, in every namespace."),
    h("nav", { class: "tabs", "aria-label": "Memory" }, link("Memories", ""), link("Timeline", "timeline")),
    await (id === "timeline" ? timeline() : memories(query.get("query") ?? "")),
  ];
}
