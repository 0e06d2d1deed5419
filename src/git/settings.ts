import { homedir } from "node:os";
import path from "node:path";
import { LruMap } from "toad-cache";
import { sha256 } from "../digest.js";
import { stampOf } from "../platform/files.js";
import { configHome } from "../platform/paths.js";
import type { Repository } from "./repository.js";
import { runGit } from "./run.js";

const MAX_CACHED_ANSWERS = 512;

/** One line of a configuration. Git gives a key's section and name in lower case. */
export interface Setting {
  readonly key: string;
  readonly value: string;
}

/** All the values that a key had, and all that it has now. */
export interface Change {
  readonly key: string;
  readonly from: readonly string[];
  readonly to: readonly string[];
}

const parsed = new LruMap<Setting[]>(MAX_CACHED_ANSWERS);
const pathSettings = new LruMap<Promise<string | undefined>>(MAX_CACHED_ANSWERS);

/** The settings that git itself reads in this text, without following includes, or `undefined` if git cannot read it. */
export async function parseSettings(content: Buffer): Promise<Setting[] | undefined> {
  const name = sha256(content.toString("latin1"));
  const known = parsed.get(name);
  if (known) return known;
  const output = await runGit("config", ["--file", "-", "--no-includes", "--list", "-z"], { input: content });
  if (output === undefined) return undefined;
  const lines = output.toString().split("\0").slice(0, -1);
  const settings = lines.map((line) => {
    const [key = "", ...rest] = line.split("\n");
    return { key, value: rest.length === 0 ? "true" : rest.join("\n") };
  });
  parsed.set(name, settings);
  return settings;
}

export function formatSettings(settings: readonly Setting[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  let current = "";
  return settings
    .map(({ key, value }) => {
      const { section, subsection, name } = partsOf(key);
      const header = subsection === undefined ? `[${section}]\n` : `[${section} ${quoted(subsection)}]\n`;
      const opening = header === current ? "" : header;
      current = header;
      return `${opening}\t${name} = ${/^[^\s"\\#;]+$/.test(value) ? value : quoted(value)}\n`;
    })
    .join("");
}

export function partsOf(key: string): { section: string; subsection: string | undefined; name: string } {
  const [first, last] = [key.indexOf("."), key.lastIndexOf(".")];
  const subsection = first === last ? undefined : key.slice(first + 1, last);
  return { section: key.slice(0, Math.max(first, 0)), subsection, name: key.slice(last + 1) };
}

export function valuesOf(settings: readonly Setting[], key: string): string[] {
  return settings.filter((setting) => setting.key === key).map(({ value }) => value);
}

export function changesBetween(before: readonly Setting[], after: readonly Setting[]): Change[] {
  const changes = new Map<string, { key: string; from: string[]; to: string[] }>();
  for (const [side, settings] of [["from", before] as const, ["to", after] as const]) {
    for (const { key, value } of settings) {
      const change = changes.get(key) ?? { key, from: [], to: [] };
      change[side].push(value);
      changes.set(key, change);
    }
  }
  return [...changes.values()].filter(({ from, to }) => JSON.stringify(from) !== JSON.stringify(to));
}

export function isTrue(value: string | undefined): boolean {
  return /^(true|yes|on|[1-9]\d*)$/i.test(value ?? "");
}

/** The value of a setting that names a path, as the user's own git sees it. Git is asked again when a file has changed. */
export function pathSetting(key: string, repository?: Repository): Promise<string | undefined> {
  const files = [path.join(homedir(), ".gitconfig"), path.join(configHome(), "git/config")];
  if (repository) files.push(path.join(repository.common, "config"), path.join(repository.own, "config.worktree"));
  const name = JSON.stringify([key, files, files.map(stampOf)]);
  const ask = async (): Promise<string | undefined> =>
    (await runGit("config", ["--path", "-z", "--get", key], { repository, withUserSettings: true }))
      ?.toString()
      .slice(0, -1);
  const value = pathSettings.get(name) ?? ask();
  pathSettings.set(name, value);
  return value;
}
