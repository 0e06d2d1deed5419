import { createPolicy } from "../../policy/policy.js";
import { escapeReferences } from "../../config/expand.js";
import type { Draft } from "./draft.js";
import type { Source } from "./source.js";

const MAX_CHOICES = 1000;

export function importCtx({ top }: Source, draft: Draft): void {
  const exclude = top.object("exclude");
  const read = (key: string): string[] =>
    (exclude.texts(key) ?? []).map((text) => escapeReferences(text.trim().replace(/^\.\//, ""))).filter(Boolean);
  const paths = read("paths");
  // To CTX a leading ! or # is a character like any other.
  const patterns = read("patterns")
    .flatMap(withoutBraces)
    .map((pattern) => pattern.replace(/^[!#]/, "\\$&"));
  // CTX finds a path at any depth.
  patterns.push(...paths.map((name) => `**/${name.replace(/^\/+|\/+$/g, "").replace(/[*?[\\]/g, "\\$&")}`));
  if (paths.length > 0) draft.note("CTX also hid names that only contain an excluded path. Here whole names match.");
  // A list replaces our default one. That comes first, so that its exceptions undo none of CTX's patterns.
  const defaults = createPolicy().exclude.patterns.flat();
  draft.exclude = { ...(patterns.length > 0 && { patterns: [...defaults, ...patterns] }), paths };
  const others = [...top.unread, ...exclude.unread.map((key) => `exclude.${key}`)].filter((key) => key !== "$schema");
  if (others.length > 0) draft.note(`Only this file's own exclusions are carried over, not: ${others.join(", ")}.`);
}

/** Gitignore has no `{a,b}`, so each choice becomes a pattern, or `*` where there would be too many. */
function withoutBraces(pattern: string): string[] {
  const [, before, choices, after] = /^(.*?)\{([^{}]*,[^{}]*)\}(.*)$/.exec(pattern) ?? [];
  if (choices === undefined) return [pattern];
  const isTooMany = 2 ** (pattern.split(",").length - 1) > MAX_CHOICES && pattern.split("{").length > 3;
  return (isTooMany ? ["*"] : choices.split(",")).flatMap((choice) => withoutBraces(`${before}${choice}${after}`));
}
