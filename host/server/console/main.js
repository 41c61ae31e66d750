// The shell: navigation, the theme, and drawing the page that the address names.

import { get, hasToken, signOut, takeToken } from "./api.js";
import { add, fill, h, href, refresh, svg } from "./dom.js";
import { approvals } from "./pages/approvals.js";
import { chat } from "./pages/chat.js";
import { evals } from "./pages/evals.js";
import { memory } from "./pages/memory.js";
import { record } from "./pages/record.js";
import { runs } from "./pages/runs.js";
import { tools } from "./pages/tools.js";
import { topology } from "./pages/topology.js";
import { waiting } from "./question.js";
import { button, empty, loading, problem } from "./widgets.js";

const THEME = "toolcell.theme";
/** How often the count of waiting questions is read. */
const POLL_MS = 5000;

/** Each page's title, what draws it, and the path of its icon. @type {[string, (visit: Visit) => Promise<Child>, string][]} */
const PAGES = [
  ["Chat", chat, "M4 5h16v11H10l-4 4v-4H4z"],
  ["Approvals", approvals, "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM9 12l2 2 4-4"],
  ["Runs", runs, "M4 6h8M8 12h9M13 18h7"],
  ["Tools", tools, "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9"],
  ["Topology", topology, "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12h4M16 6h-4v12h4"],
  ["Record", record, "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3"],
  ["Memory", memory, "M6 3h12v18l-6-4-6 4z"],
  ["Evals", evals, "M5 20v-7M12 20V4M19 20V9"],
];

const main = h("main", { tabindex: -1 });
const inbox = h("span", "count");
const project = h("small", "muted");
const account = h("div", "account");
const links = PAGES.map(([title, page, icon]) => {
  const picture = svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon }));
  return h("a", { href: href(title.toLowerCase()) }, picture, title, page === approvals && inbox);
});

function themePicker() {
  const options = ["System", "Light", "Dark"].map((name) =>
    h("option", { value: name.toLowerCase() }, `${name} theme`),
  );
  const picker = h("select", { "aria-label": "Theme" }, options);
  const apply = () => (document.documentElement.dataset.theme = picker.value);
  picker.value = localStorage.getItem(THEME) ?? "system";
  picker.addEventListener("change", () => localStorage.setItem(THEME, apply()));
  apply();
  return picker;
}

/** @type {Api.Me | undefined} */
let me;
let visit = new AbortController();

async function whoAmI() {
  /** @type {Api.Me} */
  const me = await get("/v1/me");
  fill(project, me.project);
  fill(
    account,
    h("span", { title: `toolcell ${me.version}` }, me.user),
    hasToken() && button("Sign out", signOut, "quiet"),
  );
  poll();
  return me;
}

async function draw() {
  if (takeToken()) me = undefined;
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, name = "", id = "", query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const index = PAGES.findIndex(([title]) => title.toLowerCase() === (name || "chat"));
  const [title, page] = PAGES[index] ?? [
    "Not found",
    async () => empty("There is no such page", "Pick one from the menu."),
  ];
  links.forEach((link, at) => (link.ariaCurrent = at === index ? "page" : null));
  document.title = `${title} · toolcell`;
  // A page that comes at once does not flash.
  const slow = setTimeout(() => signal.aborted || fill(main, loading()), 150);
  /** @type {Child} */
  let drawn;
  try {
    me ??= await whoAmI();
    drawn = await page({ id: decodeURIComponent(id), query: new URLSearchParams(query), signal, me });
  } catch (error) {
    const again = button("Try again", refresh);
    drawn = [
      h("h1", "", title),
      problem(error),
      h("div", "actions", again, h("a", { href: href(name) }, "Start over")),
    ];
  }
  clearTimeout(slow);
  if (signal.aborted) return;
  fill(main, drawn).scrollTo(0, 0);
  main.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  /** @type {HTMLElement} */ (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
}

/** A failure shows on whatever page the user asks for next. */
function poll() {
  if (!document.hidden) waiting().catch(() => {});
}

add(
  document.body,
  button("Skip to the page", () => main.focus(), "skip"),
  h(
    "aside",
    "",
    h(
      "div",
      "brand",
      h("img", { src: "/console/icon.svg", alt: "" }),
      h("div", "", h("strong", "", "toolcell"), project),
    ),
    h("nav", { "aria-label": "Pages" }, links),
    h("footer", "", themePicker(), account),
  ),
  main,
);
addEventListener("waiting", (event) => fill(inbox, /** @type {CustomEvent<number>} */ (event).detail || ""));
addEventListener("hashchange", draw);
setInterval(poll, POLL_MS);
void draw();
