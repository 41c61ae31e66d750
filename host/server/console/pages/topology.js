// Agents, their tools, and what each of those can reach, drawn from left to right.

import { get } from "../api.js";
import { fill, h, href, svg } from "../dom.js";
import { badge, empty, heading } from "../widgets.js";

/** A node's size, and the distances from one column and one row to the next. */
const [WIDTH, HEIGHT, ACROSS, DOWN] = [184, 40, 268, 50];
/** Characters of a label that fit a node. */
const MAX_LABEL = 22;

/** @typedef {Api.Graph["edges"][number]} Edge */

/** The id of the place where a node's lines cross the column at `x`. @param {string} from @param {number} x */
const lane = (from, x) => `${x} ${from}`;

/** A node and all that it leads to. @param {string} start @param {Map<string, Edge[]>} edges @param {"from" | "to"} end */
function reach(start, edges, end) {
  const found = new Set([start]);
  for (const id of found) edges.get(id)?.forEach((edge) => found.add(edge[end]));
  return found;
}

/** Agents by depth, then models and tools, then the rest. @param {Api.Graph} graph @param {Map<string, Edge[]>} into */
function layOut({ nodes, edges }, into) {
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @param {string} id @returns {number} */
  const depth = (id) => {
    // The zero ends a cycle.
    if (!depths.has(id))
      depths.set(id, 0).set(id, Math.max(0, ...(into.get(id) ?? []).map(({ from }) => depth(from) + 1)));
    return depths.get(id) ?? 0;
  };
  const rank = (/** @type {(typeof nodes)[number]} */ { id, kind }) =>
    kind === "agent" ? depth(id) : nodes.length + (kind === "tool" || kind === "model" ? 0 : 1);
  const columns = [...Map.groupBy(nodes, rank)].sort(([a], [b]) => a - b).map(([, column]) => column);
  // Lines that skip a column get an empty place in it: behind a node, they would seem to start there.
  const columnOf = new Map(columns.flatMap((column, index) => column.map(({ id }) => [id, index])));
  /** @type {Map<string, string>} */
  const lanes = new Map();
  for (const { from, to } of edges) {
    for (let index = (columnOf.get(from) ?? 0) + 1; index < (columnOf.get(to) ?? 0); index++) {
      const id = lane(from, index * ACROSS);
      if (!lanes.has(id)) columns[index]?.push({ id, kind: "lane", label: "" });
      lanes.set(id, from);
    }
  }
  const rows = Math.max(...columns.map((column) => column.length));

  /** @type {Map<string, { x: number, y: number }>} */
  const places = new Map();
  // A node sits near those that lead to it, so that few lines cross.
  const pull = (/** @type {string} */ id) => {
    const sources = into.get(id)?.map(({ from }) => from) ?? [lanes.get(id) ?? ""];
    return sources.reduce((sum, from) => sum + (places.get(from)?.y ?? 0), 0) / sources.length;
  };
  columns.forEach((column, index) => {
    const step = Math.min(rows / column.length, 2.5);
    const top = (rows - 1 - step * (column.length - 1)) / 2;
    column.sort((a, b) => Number(b.kind === "model") - Number(a.kind === "model") || pull(a.id) - pull(b.id));
    column.forEach(({ id }, row) => places.set(id, { x: index * ACROSS, y: (top + row * step) * DOWN }));
  });
  return { places, width: (columns.length - 1) * ACROSS + WIDTH, height: (rows - 1) * DOWN + HEIGHT };
}

/** @returns {Promise<Child>} */
export async function topology() {
  /** @type {Api.Graph} */
  const graph = await get("/v1/topology");
  const legend = h("p", "legend muted", h("span", "", "calls or reads"), h("span", "changes", "can change"));
  const title = heading("Topology", "The most that your calls can reach. Pick a node to follow its paths.", legend);
  if (!graph.nodes.length) return [title, empty("Nothing to draw", "This project has no agent and no tool.")];
  const [into, outOf] = [Map.groupBy(graph.edges, ({ to }) => to), Map.groupBy(graph.edges, ({ from }) => from)];
  const { places, width, height } = layOut(graph, into);
  const place = (/** @type {string} */ id) => places.get(id) ?? { x: 0, y: 0 };
  const names = new Map(graph.nodes.map(({ id, label }) => [id, label]));

  const lines = graph.edges.map((edge) => {
    const [from, to, bend] = [place(edge.from), place(edge.to), (ACROSS - WIDTH) / 2];
    let y = from.y + HEIGHT / 2;
    let d = `M${from.x + WIDTH} ${y}`;
    for (let x = from.x + ACROSS; x <= to.x; x += ACROSS) {
      const next = (x === to.x ? to : place(lane(edge.from, x))).y + HEIGHT / 2;
      d += `H${x - 2 * bend}C${x - bend} ${y} ${x - bend} ${next} ${x} ${next}`;
      y = next;
    }
    const changes = /^write$|POST|PUT|PATCH|DELETE|\*/.test(edge.label);
    return {
      edge,
      element: svg("path", { d, class: `edge ${changes ? "changes" : ""}` }, svg("title", "", edge.label)),
    };
  });

  const boxes = graph.nodes.map((node) => {
    const { x, y } = place(node.id);
    const short = node.label.replace(/^https?:\/\//, "");
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      pick(node);
    };
    const element = svg(
      "g",
      {
        class: `node ${node.kind}`,
        transform: `translate(${x} ${y})`,
        tabindex: 0,
        role: "button",
        onclick: () => pick(node),
        onkeydown,
      },
      svg("title", "", `${node.kind} ${node.label}`),
      svg("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
      svg("text", { x: 12, y: 15, class: "kind" }, node.kind),
      svg("text", { x: 12, y: 31 }, short.length > MAX_LABEL ? `${short.slice(0, MAX_LABEL - 1)}…` : short),
    );
    return { node, element };
  });

  const details = h("div", { class: "card padded stack picked", "aria-live": "polite", hidden: true });
  let picked = "";

  /** Picking it again shows the whole graph. @param {Api.Graph["nodes"][number]} node */
  function pick({ id, kind, label }) {
    picked = picked === id ? "" : id;
    const sides = [reach(id, into, "from"), reach(id, outOf, "to")];
    const mark = (/** @type {Element} */ element, /** @type {string[]} */ ...ids) =>
      element.classList.toggle("faded", !!picked && !sides.some((side) => ids.every((it) => side.has(it))));
    lines.forEach(({ edge, element }) => mark(element, edge.from, edge.to));
    for (const { node, element } of boxes) {
      mark(element, node.id);
      element.ariaPressed = String(node.id === picked);
    }
    const said = [...(into.get(id) ?? []), ...(outOf.get(id) ?? [])].map((edge) =>
      h("li", "", h("code", "", names.get(edge.from)), badge(edge.label), h("code", "", names.get(edge.to))),
    );
    details.hidden = !picked;
    fill(
      details,
      h("h2", "", kind === "tool" ? h("a", { href: href("tools", label) }, label) : label),
      h("ul", "effects", said),
    );
  }

  const size = { width: width + 8, viewBox: `-4 -4 ${width + 8} ${height + 8}` };
  const picture = svg(
    "svg",
    { ...size, role: "group", "aria-label": "Graph" },
    [...lines, ...boxes].map((it) => it.element),
  );
  picture.style.minWidth = `${width * 0.75}px`;

  return [title, h("div", "card padded scroll graph", picture), details];
}
