// Everything on the page is built from nodes, so no text is ever read as markup.
import { printable } from "../../telemetry/printable.js";

const SVG = "http://www.w3.org/2000/svg";

export const find = (selector) => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

/** `name` is a tag and its classes, as in `td.end`. Invisible characters in the children are spelt out. */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return filled(document.createElement(tag), classes.length > 0 ? { class: classes.join(" ") } : {}, children);
}

export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS(SVG, tag), attributes, children);
}

/** Leaves equal text alone, or a screen reader would announce it again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function button(name, label, onClick) {
  const node = element(name, label);
  node.addEventListener("click", onClick);
  return node;
}

/** Names a node for `patch`. It must hold only elements, and its listeners must depend on nothing but the key. */
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

/** A row that opens on a click anywhere. It needs a button inside for the keyboard. */
export function openingRow(key, open, ...cells) {
  const row = keyed(key, element("tr.opens", ...cells));
  // A drag that selects text ends in a click too.
  row.addEventListener("click", ({ target }) => (target.closest("button") || getSelection().isCollapsed) && open());
  return row;
}

/** A list of names and values. Those without a value are left out. */
export function facts(name, pairs) {
  const present = Object.entries(pairs).filter(([, value]) => value);
  const items = present.map(([term, value]) => keyed(term, element("div", element("dt", term), element("dd", value))));
  return keyed(name, element(name, ...items));
}

/** One node for each line, since a line break inside a text would be spelt out. */
export const linesOf = (text) => text.split("\n").map((line) => element("div", line || " "));

/** Gives `parent` these children. What has not changed stays, and so do a selection, the focus and a press in it. */
export function patch(parent, nodes) {
  const byKey = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  const wanted = nodes.filter(Boolean).map((node, index) => {
    const { key } = node.dataset;
    const old = key === undefined ? parent.children[index] : byKey.get(key);
    if (key === undefined || !old) return old?.isEqualNode(node) ? old : node;
    byKey.delete(key);
    patch(old, [...node.children]);
    return old;
  });
  for (const child of Array.from(parent.children)) if (!wanted.includes(child)) child.remove();
  wanted.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

/** Fills a panel's table. */
export function showRows(panel, rows, count, note) {
  patch(find(`${panel} tbody`), rows);
  find(`${panel} .scroll`).hidden = rows.length === 0;
  setText(find(`${panel} .count`), count);
  setText(find(`${panel} .empty`), note);
}

/** Whether the pointer or the keyboard is in a node. Nothing in it should move then. */
export function isAttended(node) {
  // After a tap, `:hover` stays true for good.
  const isPointedAt = node.matches(":hover") && !matchMedia("(hover: none)").matches;
  return isPointedAt || node.querySelector(":focus-visible") !== null;
}
