// What a tool call returned and did, and taking that back.

import { path, post } from "./api.js";
import { h } from "./dom.js";
import { count, json } from "./format.js";
import { ask, badge, block, button, ticked, toast } from "./widgets.js";

/** Media that cannot hold script or fetch anything. SVG is not among them. */
const MEDIA = /^(image\/(png|jpeg|gif|webp)|audio\/(mpeg|wav|ogg|webm))$/;

/** @param {Api.Part} part */
function content({ type, text, data, mimeType = "", resource }) {
  if (text !== undefined) return block(text);
  if (resource) return [h("code", "", resource.uri), resource.text && block(resource.text)];
  if (!MEDIA.test(mimeType)) return h("p", "muted", `(${mimeType}, not shown)`);
  const src = `data:${mimeType};base64,${data}`;
  return type === "image" ? h("img", { src, alt: "An image from the tool" }) : h("audio", { src, controls: true });
}

/** @param {Api.Effect} effect */
function target(effect) {
  if (effect.url) return `${effect.method} ${effect.url}${effect.status ? ` → ${effect.status}` : ""}`;
  if (effect.sql) return `${effect.connection}: ${effect.sql}`;
  if (effect.change) return `${effect.change} ${effect.id} in ${effect.namespace}`;
  return effect.path ?? count(effect.count ?? 0, "change");
}

/** A name cannot pose as the list's next line. @param {Api.Effect[]} effects */
export const effectList = (effects) =>
  h(
    "ul",
    "effects",
    effects.map((it) => h("li", "", badge(it.kind), h("code", "", target(it).replaceAll("\n", "\\n")))),
  );

/** @param {string} title @param {Child[]} children */
export const titled = (title, ...children) => h("div", "titled", h("h3", "", title), children);

/** @param {Api.Denial} denial */
const refusal = ({ access, target, reason, allow }) =>
  h(
    "p",
    "",
    h("code", "", `${access} ${target}`),
    " ",
    ticked(reason),
    allow && [". To allow it: ", h("code", "", allow)],
  );

/** @param {Api.Result & { arguments?: unknown }} call @returns {Child} */
export const callDetails = (call, dryRun = false) => [
  call.arguments != null && titled("Arguments", block(json(call.arguments))),
  !!call.content?.length && titled("Result", call.content.map(content)),
  !!call.denied?.length && titled("Tried, and was denied", call.denied.map(refusal)),
  !!call.effects?.length && titled(dryRun ? "Would do" : "Effects", effectList(call.effects)),
];

/** A request or a statement that was sent stays sent. @param {Api.Result} call */
export const canUndo = (call) => !!call.effects?.some(({ kind }) => kind !== "request" && kind !== "statement");

/** Shows what an undo would change, and then asks. @param {string} id Of a call or a run. @param {string} label */
export function undoButton(id, label) {
  const undo = button(label, async () => {
    /** @type {{ effects: Api.Effect[], not_undone: Api.Effect[] }} */
    const plan = await post(path`/v1/undo/${id}`, { dry_run: true });
    const body = [
      plan.effects.length ? titled("This will", effectList(plan.effects)) : h("p", "", "There is nothing to undo."),
      plan.not_undone.length > 0 && titled("This cannot be taken back", effectList(plan.not_undone)),
    ];
    if (!(await ask(label, body, plan.effects.length ? "Undo" : undefined))) return;
    const done = await post(path`/v1/undo/${id}`);
    toast(`Undone: ${count(done.effects.length, "change")}. The undo is on the record, and can be undone there.`);
    [undo.textContent, undo.disabled] = ["Undone", true];
  });
  return undo;
}
