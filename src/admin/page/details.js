// The panel at the side, which shows one session or one call. It is not modal, so the bar above it stays in use.
import { printable } from "../../telemetry/printable.js";
import { find, patch, setText } from "./dom.js";

const panel = find("#details");
/** Gives the title and the nodes of what is shown. */
let view;
let opener;

export function openDetails(given) {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  view = given;
  find("#details-body").replaceChildren();
  panel.hidden = false;
  drawDetails();
  find("#details-title").focus();
}

export const isShowing = (given) => view === given;

export function drawDetails() {
  if (!view) return;
  const { title, nodes } = view();
  setText(find("#details-title"), printable(title));
  patch(find("#details-body"), nodes);
}

export function closeDetails() {
  if (panel.contains(document.activeElement)) opener?.focus({ preventScroll: true });
  view = undefined;
  panel.hidden = true;
}

find("#details-close").addEventListener("click", closeDetails);
addEventListener("keydown", ({ key }) => key === "Escape" && closeDetails());
