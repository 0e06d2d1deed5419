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

/** Fills a panel's table. Rows that have not changed stay, and so does a selection in them. */
export function showRows(panel, rows, count, note) {
  const body = find(`${panel} tbody`);
  rows.forEach((row, index) => {
    const old = body.children[index];
    if (!old) body.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
  while (body.children.length > rows.length) body.lastChild.remove();
  find(`${panel} .scroll`).hidden = rows.length === 0;
  setText(find(`${panel} .count`), count);
  setText(find(`${panel} .empty`), note);
}
