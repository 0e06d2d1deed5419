import { isRecord } from "../protocol/members.js";
import type { Template } from "./config.js";
import { expand, textOf } from "./expand.js";
import type { KeyPath, Problems } from "./problems.js";
import { secretsIn } from "./secrets.js";

/** What one configuration's parts share while they are resolved. */
export interface Resolution {
  readonly baseDir: string;
  readonly problems: Problems;
  readonly variables: Set<string>;
  readonly secrets: string[];
}

const EDITOR_PLACEHOLDERS = new Map([
  ["workspaceFolder", "${root}"],
  ["workspaceRoot", "${root}"],
  ["userHome", "~"],
]);
const ESCAPE = "To keep it as text, write $${ for ${.";

/** Expands the values of one part of a configuration, and reports what cannot be expanded. */
export class Expander {
  /** In a server's entry, a missing value makes only that server unavailable. These are the reasons. */
  readonly missing = new Set<string>();

  constructor(
    private readonly resolution: Resolution,
    private readonly part: "server" | "gateway",
  ) {}

  /** Expands text that may hold placeholders. */
  template(text: string, path: KeyPath): Template {
    const { problems } = this.resolution;
    const { template, variables, unset, unknown } = expand(text);
    if (text.includes("\0")) problems.error(path, "this holds a NUL character.");
    if (text.includes("\ufffd")) problems.error(path, "this holds bytes that are not UTF-8. Save the file as UTF-8.");
    for (const [name, value = ""] of variables) {
      this.resolution.variables.add(name);
      const holder = path.includes("headers") && path.length === 4 ? String(path.at(-1)) : "";
      this.resolution.secrets.push(...secretsIn(name, value), ...secretsIn(holder, value));
      // With an empty variable, "${PROJECTS}/" would name the whole disk. A server's other values may well be empty.
      const mayNamePlace =
        this.part === "gateway" ||
        ["cwd", "pathMap"].includes(String(path[2])) ||
        new RegExp(`[{:]${name}\\}[/\\\\]`).test(text);
      if (mayNamePlace && value === "" && !unset.includes(name) && !text.includes(`${name}:-`)) {
        this.#lacks(path, `the variable ${name} is empty. Set it, or give a default: \${${name}:-default}.`);
      }
    }
    for (const name of unset) this.#lacks(path, `the variable ${name} is not set. ${remedyFor(name)}`);
    for (const written of unknown) {
      const foreign = /^\$\{(input|config|command|workspaceFolder):/.exec(written)?.[1];
      if (foreign) this.#lacks(path, `\${${foreign}:…} is another tool's placeholder. Use a variable: \${NAME}.`);
      else if (this.part === "server")
        problems.warn(path, `a \${ here begins no variable, and passes as it is. ${ESCAPE}`);
      else problems.error(path, `a \${ here begins no variable. Write \${NAME} or \${NAME:-default}. ${ESCAPE}`);
    }
    return template;
  }

  /** Expands text that is the same for every session. */
  text(text: string, path: KeyPath): string {
    const template = this.template(text, path);
    for (const part of template) {
      if (typeof part === "string" || ("sessionVariable" in part && isArgumentPattern(path))) continue;
      const where = "placeholder" in part ? "command, args, env and cwd" : "env and headers, and in policy.arguments";
      this.resolution.problems.error(path, `${textOf([part])} works only in a server's ${where}.`);
    }
    return textOf(template);
  }

  /** Expands all the text in a value. */
  everything(value: unknown, path: KeyPath): unknown {
    if (typeof value === "string") return this.text(value, path);
    if (Array.isArray(value)) return value.map((item: unknown, index) => this.everything(item, [...path, index]));
    if (!isRecord(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [key, this.everything(member, [...path, key])]),
    );
  }

  #lacks(path: KeyPath, message: string): void {
    if (this.part === "server") this.missing.add(this.resolution.problems.describe(path, message));
    else this.resolution.problems.error(path, message);
  }
}

function isArgumentPattern(path: KeyPath): boolean {
  return path.at(-4) === "arguments" && ["allow", "deny", "ask"].includes(String(path.at(-2)));
}

function remedyFor(name: string): string {
  const ours = EDITOR_PLACEHOLDERS.get(name);
  if (ours !== undefined) return `Here it is written ${ours}.`;
  return `Set it where workgate starts (for an agent, in the env of its workgate entry), or give a default: \${${name}:-default}.`;
}
