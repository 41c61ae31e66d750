// Numbers and times, as people read them.

import { h } from "./dom.js";

/** @param {number} count @param {string} noun */
export const count = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** An unknown cost is not a zero. @param {number | null} usd */
export function cost(usd) {
  if (usd === null) return "unknown";
  return usd > 0 && usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd === 0 || usd >= 1 ? 2 : 4)}`;
}

/** @param {number} share */
export const percent = (share) => `${Math.floor(share * 1000 + 1e-6) / 10}%`;

/** @param {Api.Usage} usage */
export const tokens = (usage) =>
  `${usage.input_tokens.toLocaleString("en")} in, ${usage.output_tokens.toLocaleString("en")} out`;

/** The facts that there are, on one line. @param {(string | false | null | undefined)[]} facts */
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

/** @param {unknown} value */
export const json = (value) => JSON.stringify(value, null, 2);

/** In the browser's time zone, and with no date if it is today. @param {string | number} moment */
export function time(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  const shown = date.toLocaleString(
    [],
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, shown);
}
