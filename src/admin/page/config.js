// Says so when a saved configuration was not applied.
import { get } from "./api.js";
import { find, linesOf, patch } from "./dom.js";

export async function loadConfig() {
  const { error } = await get("v1/config");
  find("#config").hidden = error === null;
  patch(find("#config-error"), linesOf(error ?? ""));
}
