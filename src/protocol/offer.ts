// What a server is told that its client can do.
import { digestOf } from "../digest.js";
import { APPS_EXTENSION } from "./apps.js";
import { canonical, isRecord } from "./members.js";
import type { Capabilities } from "./questions.js";
import type { Era } from "./versions.js";

export const TASKS_EXTENSION = "io.modelcontextprotocol/tasks";

export interface Offer {
  /** The era to try first. */
  readonly era: Era;
  /** Without roots and tasks, which the gateway sees to itself. */
  readonly capabilities: Capabilities;
  /** Equal for equal capabilities. */
  readonly digest: string;
  /** Equal for equal offers. */
  readonly key: string;
}

/** For an instance that several agents may use. The gateway refuses a question that the calling agent cannot take. */
export const ANY_AGENT: Offer = {
  era: "modern",
  capabilities: {
    elicitation: { form: {}, url: {} },
    sampling: {},
    extensions: { [APPS_EXTENSION]: { mimeTypes: ["text/html;profile=mcp-app"] } },
  },
  digest: "",
  key: "",
};

const offers = { legacy: new WeakMap<Capabilities, Offer>(), modern: new WeakMap<Capabilities, Offer>() };

/** For an instance that serves only the agent which declared these capabilities. */
export function offerOf(declared: Capabilities, era: Era): Offer {
  const known = offers[era].get(declared);
  if (known) return known;
  const { roots: _roots, tasks: _tasks, extensions, ...rest } = declared;
  const { [TASKS_EXTENSION]: _extension, ...others } = isRecord(extensions) ? extensions : {};
  const capabilities = Object.keys(others).length > 0 ? { ...rest, extensions: others } : rest;
  const digest = digestOf(canonical(capabilities));
  const offer = { era, capabilities, digest, key: `${era} ${digest}` };
  offers[era].set(declared, offer);
  return offer;
}

export function otherEra(era: Era): Era {
  return era === "modern" ? "legacy" : "modern";
}
