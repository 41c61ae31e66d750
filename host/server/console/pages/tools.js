// Each tool with what it asks for and what it is given, and a form to try it.

import { call, get } from "../api.js";
import { callDetails, canUndo, titled, undoButton } from "../call.js";
import { fill, h, href } from "../dom.js";
import { dotted, json } from "../format.js";
import { questionCard, waiting } from "../question.js";
import { schemaForm } from "../schema-form.js";
import { badge, block, busy, button, empty, fold, heading, loading, problem, row, table, ticked } from "../widgets.js";

/** Each kind of access, with its key in a declaration and in a grant. */
const ACCESS = /** @type {const} */ ([
  ["Read files", "read", "read"],
  ["Write files", "write", "write"],
  ["Hidden files", "", "hide"],
  ["HTTP", "http", "http"],
  ["Variables", "env", "env"],
  ["Secrets", "secrets", "secrets"],
  ["Memories", "memories", "memories"],
  ["Read SQL", "sql", "sql_read"],
  ["Write SQL", "sql", "sql_write"],
]);

/** @param {Api.Section} section */
function access({ declared, granted, limits, sandboxed }) {
  const rows = ACCESS.flatMap(([label, asked, given]) => {
    // A grant to write includes reading.
    const implied = { read: granted.write, sql_read: granted.sql_write }[String(given)] ?? [];
    const sides = [declared[asked] ?? [], [...new Set([...(granted[given] ?? []), ...implied])]];
    const cells = sides.map((side) =>
      side.map((it) => h("code", "chip", typeof it === "string" ? it : `${it.name} to ${it.to}`)),
    );
    return cells.flat().length
      ? [row(label, ...cells.map((cell) => (cell.length ? cell : h("span", "muted", "none"))))]
      : [];
  });
  const caps = Object.entries(limits).map(([name, value]) => value !== null && `${name.replace("_", " ")} ${value}`);
  const rule = sandboxed
    ? rows.length
      ? "A call reaches only what is both declared and granted."
      : "It declares no access and is granted none."
    : "It runs on a remote server, outside the sandbox. Policy and confirmation still apply.";
  return [
    rows.length > 0 && table(["Access", "Declared", "Granted"], h("tbody", "wrapping", rows)),
    h("p", "muted", `${rule} Limits: ${dotted(...caps)}.`),
  ];
}

/** @param {Api.Tool} tool */
function trial(tool) {
  const fields = schemaForm(tool.input_schema);
  const result = h("div", { class: "stack", role: "region", "aria-label": "Outcome", "aria-live": "polite" });

  /** @param {string} args @param {boolean} dryRun @returns {Promise<unknown>} */
  async function run(args, dryRun) {
    fill(result, loading("Running…"));
    try {
      const outcome = await call(tool.name, args, dryRun);
      const question = outcome.approval_id && (await waiting()).find(({ id }) => id === outcome.approval_id);
      // The answer is bound to this very request, so it is sent again as it was, whatever the form holds by then.
      if (question) {
        const again = !question.can_approve && button("Send again", () => run(args, dryRun));
        return fill(result, questionCard(question, () => run(args, dryRun)).card, again && h("div", "actions", again));
      }
      const undo = !dryRun && canUndo(outcome) && undoButton(outcome.call_id, "Undo this call");
      const verdict = [
        badge(outcome.error?.code ?? "ok", "bad"),
        dryRun && badge("dry run"),
        h("code", "muted", outcome.call_id),
      ];
      return fill(
        result,
        h("div", "actions", verdict, undo),
        outcome.error && problem(outcome.error),
        callDetails(outcome, dryRun),
      );
    } catch (error) {
      return fill(result, problem(error));
    }
  }

  const dry = h("button", "", "Dry run");
  const submit = async (/** @type {SubmitEvent} */ event) => {
    await run(fields.read(), event.submitter === dry);
    result.scrollIntoView({ block: "nearest" });
  };
  const buttons = h("div", "actions", h("button", "primary", "Run"), tool.effect !== "read" && dry);
  return [h("form", { class: "card padded stack", onsubmit: busy(submit) }, fields.element, buttons), result];
}

/** @param {Visit} visit */
export async function tools({ id }) {
  /** @type {{ tools: Api.Tool[], sections: Api.Section[], errors: Api.Problem[] }} */
  const { tools, sections, errors } = await get("/v1/tools");
  const tool = id ? tools.find(({ name }) => name === id) : tools[0];
  const section = sections.find(({ name }) => name === tool?.section);
  if (!tools.length) {
    const advice = "Add one with `toolcell add`, or a `[tools.NAME]` section in `toolcell.toml`.";
    return [h("h1", "", "Tools"), errors.map(problem), empty("You have no tools", advice)];
  }

  const links = h("nav", { "aria-label": "Tools" });
  const search = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the tools" });
  const narrow = () => {
    const words = search.value.trim().toLowerCase();
    const fitting = tools.filter((it) => `${it.name} ${it.description}`.toLowerCase().includes(words));
    const link = (/** @type {Api.Tool} */ it) =>
      h(
        "a",
        { class: "actions", href: href("tools", it.name), "aria-current": it === tool && "true" },
        h("span", "spacer", it.name),
        it.effect !== "read" && badge(it.effect),
      );
    fill(links, fitting.length ? fitting.map(link) : h("p", "muted", "No tool fits."));
  };
  search.addEventListener("input", narrow);
  narrow();

  const details =
    tool && section
      ? [
          heading(
            [tool.name, " ", badge(tool.effect), !section.sandboxed && badge("not sandboxed", "warn")],
            ticked(tool.description),
          ),
          access(section),
          titled("Try it", trial(tool)),
          fold("call", "Source and schema", () => [
            block(`${section.source}\n${section.digest}`),
            block(json(tool.input_schema)),
          ]),
        ]
      : empty("There is no such tool", "It is gone, or policy does not let you call it.");
  return h("div", "split", h("div", "side", search, links), h("div", "page", errors.map(problem), details));
}
