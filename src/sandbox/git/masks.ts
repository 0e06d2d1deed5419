import fs from "node:fs";
import path from "node:path";
import { digestOf } from "../../digest.js";
import { checkoutAround, followPointers, type Repository, resolveFrom } from "../../git/repository.js";
import { formatSettings, pathSetting, type Setting } from "../../git/settings.js";
import { trackedAmong, trackedBelow } from "../../git/tracked.js";
import { attempt, contentAtRealPath, exists, isFolder } from "../../platform/files.js";
import { configHome } from "../../platform/paths.js";
import { realPathIfThere } from "../../platform/real-path.js";
import { ensureTempDir } from "../../platform/temp.js";
import type { Site, View } from "../view.js";
import { sessionTops } from "./guard.js";

const MAX_PLACEHOLDER_FILES = 2000;

/**
 * This filter holds back a git that does not come through the wrapper. It answers for a masked file with what the index
 * already holds. It fails for an untracked one, unless the wrapper is there to take that out of the index again.
 */
const MASK_FILTER: Setting[] = [
  {
    key: "filter.workgate-mask.clean",
    value: 'git cat-file blob :0:%f 2>/dev/null || test -n "$WORKGATE_GIT_UNSTAGES" # the sandbox masks this file',
  },
  { key: "filter.workgate-mask.smudge", value: "cat" },
  { key: "filter.workgate-mask.required", value: "true" },
];

/** The masked paths in one checkout. */
export interface CheckoutMasks {
  readonly repository: Repository;
  readonly paths: string[];
}

/** What git must leave alone: all that is masked in a checkout, and the live configuration, which it cannot update. */
export function masksIn(view: View, site: Site): CheckoutMasks[] {
  const masked = view.rules
    .filter(({ kind, path: place, incidental }) => {
      const above = view.ruleAbove(place);
      const liesInRealFolder = above !== undefined && "source" in above && above.source === above.path;
      return (kind === "text" || kind === "emptyFolder") && !incidental && liesInRealFolder;
    })
    .map((rule) => rule.path);
  const live = liveConfiguration(site.context.configFile);
  // A version manager's folder is often a checkout too, and none that the session works in.
  const checkouts = [...sessionTops(site), ...site.findings.checkouts];
  const found = new Map<string, CheckoutMasks>();
  for (const place of new Set([...masked, ...(live === undefined ? [] : [live])])) {
    const top = checkoutAround(path.dirname(place));
    const repository = top !== undefined && checkouts.includes(top) ? followPointers(top) : undefined;
    if (repository === undefined) continue;
    if (!found.has(repository.top)) found.set(repository.top, { repository, paths: [] });
    found.get(repository.top)?.paths.push(place);
  }
  return [...found.values()];
}

/** Whether any of them is in an index. Usually none is, and the wrapper then has less to do. */
export async function areTracked(masks: readonly CheckoutMasks[]): Promise<boolean> {
  for (const { repository, paths } of masks) {
    for (const folder of paths.filter(isFolder)) if ((await trackedBelow(repository, folder)).length > 0) return true;
  }
  return (await trackedAmong(masks.flatMap(({ paths }) => paths))).size > 0;
}

export function liveConfiguration(configFile: string | undefined): string | undefined {
  return configFile === undefined ? undefined : realPathIfThere(configFile);
}

/** Gives a masked folder an empty file for each that git tracks there, which git would otherwise take for deleted. */
export async function showPlaceholders(
  view: View,
  { repository, paths }: CheckoutMasks,
  scratch: string,
): Promise<void> {
  const { rules } = view;
  for (const { path: folder, kind, identity } of rules) {
    if (kind !== "emptyFolder" || !paths.includes(folder)) continue;
    const names = await trackedBelow(repository, folder);
    const holdsRules = rules.some((rule) => rule.path.startsWith(folder + path.sep));
    if (names.length === 0 || names.length > MAX_PLACEHOLDER_FILES || holdsRules) continue;
    // With the folder's identity in the name, a folder that was replaced gets a new sandbox.
    const placeholder = path.join(scratch, digestOf([identity, names], 16));
    if (!exists(placeholder)) {
      ensureTempDir(scratch);
      for (const file of names.map((name) => path.join(placeholder, name))) {
        // In a conflict, the index can hold a file and a folder of one name.
        attempt(() => fs.mkdirSync(path.dirname(file), { recursive: true }));
        attempt(() => fs.writeFileSync(file, ""));
      }
    }
    view.show(folder, "read", placeholder);
  }
}

/** Shows the settings that keep one checkout's masks from git, in `folder`, and returns the setting that includes them. */
export async function showMaskSettings(
  view: View,
  { repository, paths }: CheckoutMasks,
  folder: string,
): Promise<Setting> {
  const patterns = paths.map((place) => `/${escapeGlob(path.relative(repository.top, place))}`);
  const attributes = patterns
    .flatMap((pattern) => [pattern, `${pattern}/**`])
    .map((each) => `${JSON.stringify(each)} filter=workgate-mask`);
  const files = [
    { key: "core.excludesFile", name: "ignore", lines: patterns },
    { key: "core.attributesFile", name: "attributes", lines: attributes },
  ];
  for (const { key, name, lines } of files) {
    // Git reads one file of each kind, so this one starts with the user's own.
    const named = (await pathSetting(key, repository)) ?? path.join(configHome(), "git", name);
    const real = realPathIfThere(resolveFrom(repository.top, named));
    const users = real === undefined || view.accessTo(real) === "hidden" ? undefined : contentAtRealPath(real);
    view.substitute(path.join(folder, name), [users?.toString() ?? "", ...lines, ""].join("\n"));
  }
  const settings = files.map(({ key, name }) => ({ key, value: path.join(folder, name) }));
  view.substitute(path.join(folder, "config"), formatSettings([...settings, ...MASK_FILTER]));
  return { key: `includeIf.gitdir:${escapeGlob(repository.own)}.path`, value: path.join(folder, "config") };
}

/** A pattern cannot hold a line break, so `?` stands for each control character. */
function escapeGlob(name: string): string {
  return name.replace(/[\\*?[ ]/g, "\\$&").replace(/\p{Cc}/gu, "?");
}
