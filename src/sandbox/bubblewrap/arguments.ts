import { unlinkSync } from "node:fs";
import path from "node:path";
import { statsOf } from "../../platform/files.js";
import { isInside } from "../../platform/paths.js";
import { foldersAbove } from "../../platform/real-path.js";
import { writeText } from "../../store/files.js";
import type { Rule, View } from "../view.js";

const DEVICES = ["--dev", "/dev", "--proc", "/proc"];

/** The file that holds a `text` rule's text. All empty ones share a file. */
export function textFileOf(rule: Rule & { kind: "text" }, index: number, directory: string): string {
  return path.join(directory, rule.text === "" ? "empty" : `text${index}`);
}

/** The mounts for a view. It writes the files that they need into `directory`. */
export function mountArguments(view: View, directory: string): string[] {
  const { rules } = view;
  const mounts = rules.flatMap((rule, index): string[] => {
    clearMountPoint(view, rule);
    switch (rule.kind) {
      case "write":
      case "read":
        return [...bindArguments(view, rule), ...(rule.path === "/" ? DEVICES : [])];
      case "emptyFolder":
        return ["--tmpfs", rule.path];
      case "link":
        return ["--symlink", rule.target, rule.path];
      case "text":
        writeText(textFileOf(rule, index, directory), rule.text, 0o644);
        return ["--ro-bind", textFileOf(rule, index, directory), rule.path];
    }
  });
  // Last, since mount points are made in them. Without this, a write to a hidden place would seem to succeed.
  const seals = rules.flatMap((rule) => (rule.kind === "emptyFolder" ? ["--remount-ro", rule.path] : []));
  const isRootShown = rules[0]?.path === "/";
  return isRootShown ? [...mounts, ...seals] : [...DEVICES, ...mounts, ...seals, "--remount-ro", "/"];
}

/**
 * A folder that is a mount point cannot be renamed, so those above an anchored path are made into mount points. A second
 * bind then covers them, since files could not be renamed from one mount to another.
 */
function bindArguments(view: View, rule: Rule & { source: string }): string[] {
  // Any other bind forbids devices. No mount can keep one from being written, so a grant to read does not open it.
  if (rule.kind === "write" && isInside("/dev", rule.source)) return ["--dev-bind", rule.source, rule.path];
  const bind = [rule.kind === "write" ? "--bind" : "--ro-bind", rule.source, rule.path];
  if (rule.kind === "read" || rule.source !== rule.path) return bind;
  const above = view.anchored
    .filter((place) => view.ruleAbove(place) === rule)
    .flatMap((place) =>
      [...foldersAbove(place)].filter((folder) => folder !== rule.path && isInside(rule.path, folder)),
    );
  const anchors = [...new Set(above)].sort().flatMap((folder) => ["--bind", folder, folder]);
  return anchors.length === 0 ? bind : [...bind, ...anchors, ...bind];
}

/** Mount points in /tmp and the cache are made in folders that commands can write, and may have left a link in. */
function clearMountPoint(view: View, rule: Rule): void {
  const above = view.ruleAbove(rule.path);
  if (above?.kind !== "write" || above.source === above.path) return;
  let place = above.source;
  for (const name of path.relative(above.path, rule.path).split(path.sep)) {
    place = path.join(place, name);
    const stats = statsOf(place);
    // An earlier sandbox may have a file mounted on it, and would lose that.
    const fits = place === path.join(above.source, path.relative(above.path, rule.path)) && mountsFile(rule);
    if (stats?.isDirectory() === false && !(fits && stats.isFile())) unlinkSync(place);
  }
}

function mountsFile(rule: Rule): boolean {
  return rule.kind === "text" || ("source" in rule && statsOf(rule.source)?.isDirectory() === false);
}
