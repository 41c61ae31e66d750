// The part of Markdown that models use most. Links, images and HTML stay the text that they are.

import { add, h } from "./dom.js";
import { block, row, table } from "./widgets.js";

/** A longer text is shown plain. */
const MAX_FORMATTED = 100_000;

const SPAN = /(`[^`\n]+`|\*\*[^*\n]+\*\*|(?<![\w*])\*[^*\s][^*\n]*(?<! )\*(?![\w*]))/;
const FENCE = /^\s*```/;
const HEADING = /^#{1,6} /;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) /;
const QUOTE = /^> ?/;

/** @param {string} text @returns {Child} */
const inline = (text) =>
  text.split(SPAN).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("**")) return h("strong", "", inline(part.slice(2, -2)));
    return h(part.startsWith("`") ? "code" : "em", "", part.slice(1, -1));
  });

/** @param {string} line */
const cells = (line) =>
  line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());

/** @param {string} line */
function item(line) {
  const [mark = "", indent = "", number] = ITEM.exec(line) ?? [];
  const kind = `${number ? "numbered" : ""} ${indent.length > 1 ? "nested" : ""}`;
  return h("li", { class: kind, value: number }, inline(line.slice(mark.length)));
}

/** @param {string} text */
export function markdown(text) {
  if (text.length > MAX_FORMATTED) return block(text);
  const [page, lines] = [h("div", "prose"), text.split(/\r?\n/)];
  let at = 0;
  const take = (/** @type {(line: string) => boolean} */ fits) => {
    const start = at;
    while (at < lines.length && fits(lines[at] ?? "")) at++;
    return lines.slice(start, at);
  };
  for (let line; (line = lines[at++]) !== undefined;) {
    if (FENCE.test(line)) {
      add(page, block(take((next) => !FENCE.test(next)).join("\n")));
      at++;
    } else if (HEADING.test(line)) {
      add(page, h("h3", "", inline(line.replace(HEADING, ""))));
    } else if (ITEM.test(line)) {
      add(page, h("ol", "", [line, ...take((next) => ITEM.test(next))].map(item)));
    } else if (QUOTE.test(line)) {
      const quoted = [line, ...take((next) => QUOTE.test(next))].map((it) => it.replace(QUOTE, ""));
      add(page, h("blockquote", "", inline(quoted.join("\n"))));
    } else if (line.startsWith("|") && /^\|[-:| ]+$/.test(lines[at] ?? "")) {
      const rows = take((next) => next.startsWith("|")).map((it) => row(...cells(it).map(inline)));
      add(page, table(cells(line), h("tbody", "", rows.slice(1))));
    } else if (line.trim()) {
      const rest = take((next) => ![FENCE, HEADING, ITEM, QUOTE, /^\||^\s*$/].some((start) => start.test(next)));
      add(page, h("p", "", inline([line, ...rest].join("\n"))));
    }
  }
  return page;
}
