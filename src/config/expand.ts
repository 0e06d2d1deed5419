import { expandHome } from "../platform/paths.js";
import type { Template } from "./config.js";

interface Expansion {
  readonly template: Template;
  /** Every variable that was looked up, with its value. */
  readonly variables: ReadonlyMap<string, string | undefined>;
  /** Variables that have neither a value nor a default. */
  readonly unset: readonly string[];
  /** Whatever begins with `${` and is no reference that we know. It stays in the text. */
  readonly unknown: readonly string[];
}

const VARIABLE = /^(env:)?([A-Za-z_]\w*)(?::-([^]*))?$/;
const SESSION_VARIABLE = /^session:([\w.-]+)$/;
const PLACEHOLDERS = ["workingDir", "root", "sessionId"] as const;

/** Expands `~` and variables, and splits the text at its placeholders. A value is never expanded again. */
export function expand(text: string): Expansion {
  const template: Template[number][] = [];
  const variables = new Map<string, string | undefined>();
  const unset: string[] = [];
  const unknown: string[] = [];

  function addText(part: string): void {
    const last = template.at(-1);
    if (typeof last === "string") template[template.length - 1] = last + part;
    else if (part !== "") template.push(part);
  }

  function addReference(written: string): void {
    const body = written.endsWith("}") ? written.slice(2, -1) : "";
    const sessionVariable = SESSION_VARIABLE.exec(body)?.[1];
    const [, explicit, name, fallback] = VARIABLE.exec(body) ?? [];
    const placeholder = explicit ? undefined : PLACEHOLDERS.find((known) => known === name);
    if (sessionVariable !== undefined) template.push({ sessionVariable });
    // A placeholder always has a value, so its default is never used.
    else if (placeholder !== undefined) template.push({ placeholder });
    else if (name === undefined) {
      unknown.push(written);
      addText(written);
    } else {
      const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
      variables.set(name, value);
      if (!value && fallback !== undefined) add(fallback);
      else if (value !== undefined) addText(value);
      else {
        unset.push(name);
        addText(written);
      }
    }
  }

  function add(source: string): void {
    splitReferences(source).forEach(({ text: part, isReference }, index) => {
      if (isReference) addReference(part);
      else addText(index === 0 && (part !== "~" || source === "~") ? expandHome(part) : part);
    });
  }

  add(text);
  return { template, variables, unset, unknown };
}

/** Cuts text into literal parts and `${…}` references, which may nest. `$${` is a literal `${`. */
function splitReferences(text: string): { text: string; isReference: boolean }[] {
  const parts: { text: string; isReference: boolean }[] = [];
  let start = 0;
  let depth = 0;
  const cut = (end: number, isReference: boolean): void => {
    parts.push({ text: text.slice(start, end), isReference });
    start = end;
  };
  for (const { 0: token, index } of text.matchAll(/\$?\$\{|\}/g)) {
    if (token === "}") {
      if (depth > 0 && --depth === 0) cut(index + 1, true);
    } else if (token === "$${" && depth === 0) {
      cut(index, false);
      start++;
    } else if (depth++ === 0) cut(index, false);
  }
  cut(text.length, depth > 0);
  return parts;
}

/** Writes text so that its `${` is not taken for a reference. */
export function escapeReferences(text: string): string {
  return text.replaceAll("${", () => "$${");
}

/** Writes a reference to a variable, even one that is named like a placeholder. */
export function referenceTo(name: string): string {
  return PLACEHOLDERS.some((placeholder) => placeholder === name) ? `\${env:${name}}` : `\${${name}}`;
}

/** The text of a template, with each placeholder as it is written. */
export function textOf(template: Template): string {
  const spell = (part: Template[number]): string => {
    if (typeof part === "string") return part;
    return "placeholder" in part ? `\${${part.placeholder}}` : `\${session:${part.sessionVariable}}`;
  };
  return template.map(spell).join("");
}
