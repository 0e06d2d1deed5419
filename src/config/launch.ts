import path from "node:path";
import { unescape } from "node:querystring";
import { fitsHeader } from "../protocol/headers.js";
import type { RemoteLaunch, Scope, ServerConfig, StdioLaunch, Template } from "./config.js";
import { textOf } from "./expand.js";
import type { Expander, Resolution } from "./expander.js";
import type { KeyPath } from "./problems.js";
import { secretsIn, secretsInArguments } from "./secrets.js";
import type { ServerSettings } from "./server-schema.js";

/** One entry of `mcpServers`, validated, whose launch keys are still to be expanded. */
export interface Entry {
  readonly settings: ServerSettings;
  readonly scope: Scope;
  readonly at: KeyPath;
  readonly expander: Expander;
  readonly resolution: Resolution;
}

export function resolveLaunch(entry: Entry): ServerConfig["launch"] {
  const { builtin, toolsets, command, url } = entry.settings;
  if (builtin !== undefined) return { kind: "builtin", builtin, toolsets: toolsets && [...new Set(toolsets)] };
  return command === undefined ? remoteLaunch(entry, url ?? "") : stdioLaunch(entry, command);
}

function stdioLaunch(entry: Entry, command: string): StdioLaunch {
  const { settings, at, resolution } = entry;
  const args = (settings.args ?? []).map((argument, index) => template(entry, argument, ["args", index]));
  resolution.secrets.push(...secretsInArguments(args.map(textOf)));
  for (const name of Object.keys(settings.env ?? {})) {
    if (!/^[^=\0]+$/.test(name)) resolution.problems.error([...at, "env"], "a variable's name is empty, or holds =.");
  }
  return {
    kind: "stdio",
    command: template(entry, command, ["command"]),
    args,
    env: templates(entry, "env"),
    cwd: settings.cwd === undefined ? undefined : absolute(template(entry, settings.cwd, ["cwd"]), resolution.baseDir),
  };
}

function absolute(cwd: Template, baseDir: string): Template {
  const [first = "", ...rest] = cwd;
  if (typeof first !== "string") {
    return "placeholder" in first && first.placeholder !== "sessionId" ? cwd : [baseDir + path.sep, ...cwd];
  }
  if (rest.length === 0) return [path.resolve(baseDir, first)];
  return [path.isAbsolute(first) ? first : path.join(baseDir, first), ...rest];
}

function remoteLaunch(entry: Entry, written: string): RemoteLaunch {
  const { settings, at, expander, resolution } = entry;
  const { problems, secrets } = resolution;
  // An empty default makes a header optional: `${KEY:-}`.
  const isLeftOut = ([name, value]: [string, Template]): boolean =>
    textOf(value) === "" && /^\$\{[^}]+:-\}$/.test(String(settings.headers?.[name]));
  const headers = Object.fromEntries(Object.entries(templates(entry, "headers")).filter((each) => !isLeftOut(each)));
  const seen = new Set<string>();
  for (const [name, value] of Object.entries(headers)) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) {
      problems.error([...at, "headers"], 'a header\'s name is malformed. Write "Name": "value".');
    } else if (seen.has(name.toLowerCase())) {
      problems.error([...at, "headers", name], "this header is repeated in another letter case.");
    } else if (!fitsHeader(textOf(value))) {
      problems.error([...at, "headers", name], "this holds a line break or another character that no header can.");
    }
    seen.add(name.toLowerCase());
  }
  const oauth = settings.oauth === true ? {} : (settings.oauth ?? {});
  const clientSecret = (oauth && oauth.clientSecret) || "";
  secrets.push(...secretsIn("url", written), ...secretsIn("secret", clientSecret));
  const kind = settings.type === "sse" ? "sse" : "http";

  if (!hasScheme(written, ["http:", "https:"])) {
    if (expander.missing.size === 0) problems.error([...at, "url"], "this must be an http:// or https:// URL.");
    return { kind, url: written, headers, oauth };
  }
  const url = new URL(written);
  // Credentials in a URL travel in a header, as curl would send them.
  if ((url.username || url.password) && !seen.has("authorization")) {
    const basic = Buffer.from(`${unescape(url.username)}:${unescape(url.password)}`).toString("base64");
    secrets.push(basic);
    headers.Authorization = [`Basic ${basic}`];
  }
  url.username = url.password = "";
  return { kind, url: url.href, headers, oauth };
}

export function hasScheme(url: string, schemes: readonly string[]): boolean {
  return URL.canParse(url) && schemes.includes(new URL(url).protocol);
}

function templates(entry: Entry, key: "env" | "headers"): Record<string, Template> {
  const pairs = Object.entries(entry.settings[key] ?? {}).flatMap(([name, value]) =>
    value === null ? [] : [[name, template(entry, value, [key, name])] as const],
  );
  for (const [name, value] of pairs) {
    if (value.every((part) => typeof part === "string"))
      entry.resolution.secrets.push(...secretsIn(name, textOf(value)));
  }
  return Object.fromEntries(pairs);
}

function template(entry: Entry, value: string | number | boolean, keys: readonly [string, ...KeyPath]): Template {
  const at = [...entry.at, ...keys];
  const expanded = entry.expander.template(String(value), at);
  for (const part of expanded) {
    const fault = typeof part === "string" ? undefined : placeholderProblem(part, keys[0], entry.scope);
    if (fault !== undefined) entry.resolution.problems.error(at, `${textOf([part])} ${fault}`);
  }
  return expanded;
}

function placeholderProblem(part: Exclude<Template[number], string>, key: string, scope: Scope): string | undefined {
  if ("placeholder" in part) {
    if (key === "headers") return "works only in command, args, env and cwd. A remote server is told in _meta.";
    if (part.placeholder !== "sessionId") {
      return scope === "shared" ? 'has no value in one instance that all share. Set "scope": "directory".' : undefined;
    }
  } else if (key !== "env" && key !== "headers") {
    return "works only in env and headers, since any process can read a command line.";
  }
  return scope === "session" ? undefined : 'needs an instance for each session. Set "scope": "session".';
}
