// The pieces that every page is built from.

import { add, fill, go, h } from "./dom.js";
import { count } from "./format.js";

/** Characters of a text that are drawn before the user asks for the rest. */
export const MAX_SHOWN = 20_000;

const TONES = new Map(
  Object.entries({
    good: "ok completed pass intact fixed create create_dir remember",
    warn: "parked unconfirmed interrupted write modify forget",
    bad: "failed fail error denied destructive delete delete_dir regressed purge",
    info: "running",
  }).flatMap(([tone, words]) => words.split(" ").map((word) => [word, tone])),
);

/** @param {string} word @param {string} otherwise The tone of a word that has none of its own. */
export const badge = (word, otherwise = "") =>
  h("span", `badge ${TONES.get(word) ?? otherwise}`, word.replaceAll("_", " "));

/** The server's messages put input in backticks. @param {string} text */
export const ticked = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", "", part) : part));

/** @param {unknown} error A `Failure`, or an error in one of the server's answers. */
export function problem(error) {
  const { message, hint } = /** @type {Api.Problem} */ (error);
  return h("div", { class: "problem", role: "alert" }, h("p", "", ticked(message)), hint && h("p", "", ticked(hint)));
}

export const loading = (label = "Loading…") => h("p", { class: "loading", role: "status" }, label);

/** @param {string} title @param {string} advice */
export const empty = (title, advice) => h("div", "empty", h("h2", "", title), h("p", "", ticked(advice)));

/** @param {Child} title @param {Child} about @param {Child[]} actions */
export const heading = (title, about, ...actions) =>
  h("header", "heading", h("div", "", h("h1", "", title), h("p", "muted", about)), h("div", "actions", actions));

/** @param {string} label @param {HTMLElement} control @param {string} [help] */
export const field = (label, control, help) =>
  h("label", "field", h("span", "", label), control, help && h("small", "muted", ticked(help)));

/** @param {Record<string, Child>} figures */
export const stats = (figures) =>
  h(
    "dl",
    "stats",
    Object.entries(figures).map(([name, value]) => h("div", "", h("dt", "", name), h("dd", "", value))),
  );

/** @param {string[]} columns @param {HTMLTableSectionElement} body */
export function table(columns, body) {
  const names = columns.map((name) => h("th", { scope: "col" }, name));
  return h("div", "card scroll", h("table", "", h("thead", "", h("tr", "", names)), body));
}

/** @param {Child[]} cells */
export const row = (...cells) =>
  h(
    "tr",
    "",
    cells.map((cell) => h("td", "", cell)),
  );

/** Text as it is, with the end of a long one behind a button. @param {string} text */
export function block(text) {
  const box = h("pre", "", text.slice(0, MAX_SHOWN));
  const rest = text.length - MAX_SHOWN;
  return add(box, rest > 0 && ["\n", button(`Show ${count(rest, "more character")}`, () => fill(box, text))]);
}

/** Its contents are made when it is first opened. @param {string} kind @param {Child} summary @param {() => Child} make */
export function fold(kind, summary, make) {
  const details = h("details", kind, h("summary", "", summary));
  details.addEventListener("toggle", () => add(details, h("div", "stack", make())), { once: true });
  return details;
}

const toasts = h("div", { class: "toasts", role: "status" });

/** Says something that has no place on the page. @param {Child} message */
export function toast(message) {
  const note = h("div", "toast", message);
  if (!toasts.isConnected) add(document.body, toasts);
  add(toasts, note);
  setTimeout(() => note.remove(), 8000);
}

/**
 * A listener that runs one `action` at a time, and shows its failure. The element is not disabled, which would lose the focus.
 * @param {(event: any) => unknown} action
 */
export const busy = (action) => async (/** @type {Event} */ event) => {
  const element = /** @type {Element} */ (event.currentTarget);
  event.preventDefault();
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action(event);
  } catch (error) {
    toast(problem(error));
  }
  element.ariaBusy = null;
};

/** @param {string} label @param {() => unknown} action */
export const button = (label, action, kind = "") =>
  h("button", { type: "button", class: kind, onclick: busy(action) }, label);

/**
 * A dialog that Escape closes. With a `verb` it is a question, and starts on Cancel.
 * @param {string} title @param {Child} body @param {string} [verb]
 * @returns {Promise<boolean>}
 */
export function ask(title, body, verb) {
  const no = h("button", { autofocus: true, onclick: () => dialog.close() }, verb ? "Cancel" : "Close");
  const yes = verb && h("button", { class: "primary", onclick: () => dialog.close("yes") }, verb);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, h("h2", "", title), h("div", "stack", body));
  add(document.body, add(dialog, h("div", "actions", no, yes)));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

/**
 * A list that grows a page at a time.
 * @param {(next: number | null) => Promise<{ items: Child[], next: number | null }>} load Gets `null` for the first page.
 * @param {Child} none What stands for an empty list.
 * @param {string[]} [columns] Makes it a table.
 * @returns {Promise<Child>}
 */
export async function paged(load, none, columns) {
  let { items, next } = await load(null);
  if (!items.length && next === null) return none;
  const list = columns ? h("tbody", "", items) : h("div", "card rows", items);
  const more = button("Show more", async () => {
    ({ items, next } = await load(next));
    add(list, items);
    more.hidden = next === null;
  });
  more.hidden = next === null;
  return [columns && list instanceof HTMLTableSectionElement ? table(columns, list) : list, h("div", "actions", more)];
}

/** Puts a form's fields in the page's address, which draws it anew. @param {string} page @param {Child[]} fields */
export function filters(page, ...fields) {
  const form = h("form", { class: "filters", role: "search" }, fields);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    go(`${page}?${new URLSearchParams(given.filter(([, value]) => value))}`);
  });
  return form;
}
