import { openInBrowser } from "../../platform/browser.js";
import { print, printableLines } from "../output.js";
import type { Invocation } from "../usage.js";
import { askEach, requireGateways } from "./client.js";

/** Opens a page for each gateway, since each has an inbox of its own. */
export async function open(given: Invocation): Promise<number> {
  const links = await askEach(requireGateways(given), async (gateway) => {
    const { url } = JSON.parse(await gateway.request("POST", "/v1/sign-in")) as { url: string };
    const link = URL.canParse(url) ? new URL(url) : undefined;
    if (!link || !/^https?:$/.test(link.protocol)) throw new Error(`${gateway.label} gave no link to its status page.`);
    return link;
  });
  for (const link of links) openInBrowser(link);
  const heading = "If the status page does not open by itself, use this link. It works once, for two minutes.";
  return print(printableLines([heading, "", ...links.map(({ href }) => href)]));
}
