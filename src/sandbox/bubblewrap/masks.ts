import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { identityOf, statsOf } from "../../platform/files.js";
import { foldersAbove, realPathIfThere } from "../../platform/real-path.js";
import { writeText } from "../../store/files.js";
import type { Rule, View } from "../view.js";
import { PIPES_INSIDE } from "./launcher.js";
import { PROGRAMS } from "./programs.js";

const SCRIPT = new URL("masks.sh", import.meta.url);
const MOUNT_TIMEOUT_MS = 30_000;

/** Whether each mount of the sandbox that holds process `pid` is read-only, by its path. */
export function mountsOf(pid: number): Map<string, boolean> {
  const unescape = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)));
  const lines = readFileSync(`/proc/${pid}/mountinfo`, "utf8").matchAll(/^(?:\S+ ){4}([^ ]+) (r[ow])/gm);
  return new Map([...lines].map(([, place = "", access]) => [unescape(place), access === "ro"]));
}

/** What that sandbox has at a path. */
export function identityInside(pid: number, place: string): string | undefined {
  return identityOf(`/proc/${pid}/root${place === "/" ? "/." : place}`);
}

/** The rules of `view` that hide or protect a file which that sandbox can read or change. */
export function missingMasks(view: View, pid: number): Rule[] {
  const mounts = mountsOf(pid);
  const isReadOnly = (place: string): boolean =>
    mounts.get([place, ...foldersAbove(place)].find((each) => mounts.has(each)) ?? "/") ?? false;
  return view.rules.filter((rule) => {
    const hides = rule.kind === "text" || rule.kind === "emptyFolder";
    const protects = rule.kind === "read" && rule.source === rule.path && !isReadOnly(rule.path);
    if (rule.incidental || !(hides || protects)) return false;
    // A read-only mount does nothing for a pipe or a socket.
    const stats = protects ? statsOf(rule.path) : undefined;
    if (stats && !stats.isFile() && !stats.isDirectory()) return false;
    const found = identityInside(pid, rule.path);
    return found !== undefined && found === identityOf(rule.path) && realPathIfThere(rule.path) === rule.path;
  });
}

/**
 * @param enter The words that run a program in the sandbox's mount and process namespaces.
 * @param pipes The folder that the sandbox shows at `PIPES_INSIDE`.
 */
export async function layMasks(rules: readonly Rule[], enter: readonly string[], pipes: string): Promise<void> {
  const texts = new Map<string, string>();
  const maskFor = (rule: Rule): string[] => {
    if (rule.kind === "read") return ["read", ""];
    if (statsOf(rule.path)?.isDirectory()) return ["folder", ""];
    const text = rule.kind === "text" ? rule.text : "";
    const name = texts.get(text) ?? `mask${texts.size}`;
    texts.set(text, name);
    return [text === "" ? "empty" : "text", `${PIPES_INSIDE}/${name}`];
  };
  const masks = rules.flatMap((rule) => [...maskFor(rule), rule.path]);
  const script = readFileSync(SCRIPT, "utf8");
  const { bash, mount, readlink } = PROGRAMS;
  const [command = "", ...args] = [...enter, bash, "--norc", "-c", script, "masks", mount, readlink, ...masks];
  try {
    for (const [text, name] of texts) writeText(path.join(pipes, name), text, 0o644);
    await promisify(execFile)(command, args, { cwd: "/", env: {}, timeout: MOUNT_TIMEOUT_MS, killSignal: "SIGKILL" });
  } catch (error) {
    const { stderr, code } = error as { stderr?: string; code?: unknown };
    throw new Error(stderr?.trim() || `the mount failed with ${String(code)}`, { cause: error });
  } finally {
    for (const name of texts.values()) rmSync(path.join(pipes, name), { force: true });
  }
}
