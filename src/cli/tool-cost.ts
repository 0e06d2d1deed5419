// What the tools' definitions take of a model's context, for `check`.
import { listedTools } from "../catalogue/tool-list.js";
import type { Config } from "../config/config.js";
import type { Gateway } from "../gateway.js";
import { resolveOrigin } from "../pipeline/resolve.js";
import { membersOf, objectText, without } from "../protocol/members.js";

/** About 10,000 tokens. Below this, the definitions are seldom worth the extra turn that a search takes. */
const LARGE_BYTES = 40_000;
const BYTES_PER_TOKEN = 4;
/** Agents keep these to themselves, and send the model the rest. */
const NOT_FOR_THE_MODEL = ["outputSchema", "annotations", "icons", "execution", "title", "_meta"];

/** The definitions that an agent is given, after the policy. Nothing more is started. */
export async function offeredTools({ services }: Gateway): Promise<string[]> {
  const context = await resolveOrigin(services, { origin: {}, connection: undefined }, []);
  const view = { modern: false, showsPages: false, toolSearch: services.config.gateway.toolSearch };
  return listedTools(services.catalogue.tableFor(context), context.policy, view);
}

export function sizeOf(definitions: readonly string[]): number {
  const sent = definitions.map((text) => objectText(without(membersOf(text), ...NOT_FOR_THE_MODEL)));
  return sent.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

export function sizeText(bytes: number): string {
  return `${(bytes / 1000).toFixed(1)} KB`;
}

export function costLine(listed: readonly string[]): string {
  const bytes = sizeOf(listed);
  const tokens = Number((bytes / BYTES_PER_TOKEN).toPrecision(2)).toLocaleString("en");
  return `An agent is given ${listed.length} tools, whose definitions take ${sizeText(bytes)} (about ${tokens} tokens) of every request to its model.\n`;
}

export function adviceOnSize({ gateway }: Config, listed: readonly string[]): string[] {
  if (gateway.toolSearch || sizeOf(listed) <= LARGE_BYTES) return [];
  return [
    'The tools take a lot of context. With "gateway": { "toolSearch": true }, the model searches for a tool when it needs one. A server\'s "includeTools" offers only the tools that you name.',
  ];
}
