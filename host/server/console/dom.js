// The only way in which the console makes elements. A text is always a text node, so nothing can become markup.

/** What can reorder text or hide it: the set of `toolcell_core::text`, less tabs and line feeds. */
const DECEPTIVE =
  /(?![\t\n])[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb\u{e0000}-\u{e007f}]/gu;

/** Spells such characters out, as in `\u{202e}`. @param {string} text */
export const harmless = (text) =>
  text.replace(DECEPTIVE, (found) => (found === "\r" ? "\\r" : `\\u{${found.codePointAt(0)?.toString(16)}}`));

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @template {Element} E @param {E} element @param {Child[]} children */
export function add(element, ...children) {
  const each = (/** @type {Child} */ child) => {
    if (Array.isArray(child)) child.forEach(each);
    else if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(harmless(String(child)));
  };
  each(children);
  return element;
}

/** Replaces an element's children. @template {Element} E @param {E} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren();
  return add(element, children);
}

/** @template {Element} E @param {E} element @param {string | Attributes} attributes @param {Child[]} children */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : String(value));
  }
  return add(element, children);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes A text alone is the class. `onclick` and the like take a listener.
 * @param {Child[]} children
 */
export const h = (tag, attributes = "", ...children) => dress(document.createElement(tag), attributes, children);

/** @param {keyof SVGElementTagNameMap} tag @param {string | Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** The address of a page. It is always a fragment, whatever the id. @param {string} page @param {string} [id] */
export const href = (page, id) => `#/${page}${id ? `/${encodeURIComponent(id)}` : ""}`;

/** Draws the page anew. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

/** Goes to an address, and draws it anew if it is the current one. @param {string} hash */
export const go = (hash) => (location.hash === hash ? refresh() : (location.hash = hash));
