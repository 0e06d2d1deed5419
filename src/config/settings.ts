// The gateway's own settings: everything but `mcpServers`.
import path from "node:path";
import { messageOf } from "../errors.js";
import type { PolicySettings } from "../policy/policy.js";
import { realPathOf } from "../platform/real-path.js";
import type { Config } from "./config.js";
import type { Resolution } from "./expander.js";
import { hasScheme } from "./launch.js";
import { stateDirectory } from "./locate.js";
import type { KeyPath } from "./problems.js";
import type { Settings } from "./schema.js";
import { secretsIn } from "./secrets.js";

type OwnSettings = Omit<Config, "file" | "servers" | "secrets" | "variables" | "warnings">;

export function resolveSettings(settings: Settings, resolution: Resolution): OwnSettings {
  const { workspace, approvals, gateway, http, limits } = settings;
  const profiles = Object.entries(settings.profiles ?? {}).map(([name, { appliesTo: _directories, ...profile }]) => {
    warnOfWidening(profile, settings.policy, ["profiles", name], resolution);
    return [name, resolvePolicy(profile, ["profiles", name], resolution)] as const;
  });
  return {
    stateDir: stateDirectory(settings.stateDir, resolution.baseDir),
    workspace: {
      ...workspace,
      allowedPaths: realSettings(workspace.allowedPaths, ["workspace", "allowedPaths"], resolution),
      defaultDir: workspace.defaultDir && path.resolve(resolution.baseDir, workspace.defaultDir),
    },
    policy: resolvePolicy(settings.policy, ["policy"], resolution),
    profiles: new Map(profiles),
    directoryProfiles: Object.entries(settings.profiles ?? {}).flatMap(([name, { appliesTo }]) => {
      const directories = realSettings(appliesTo, ["profiles", name, "appliesTo"], resolution);
      return directories?.length ? { name, directories } : [];
    }),
    gateway: { ...gateway, toolsets: [...new Set(gateway.toolsets)] },
    http: {
      ...http,
      allowedOrigins: http.allowedOrigins.map((origin, index) => resolveOrigin(origin, index, resolution)),
    },
    approvals,
    limits,
    cluster: checkCluster(settings.cluster, resolution),
  };
}

/** The real path of a setting, which need not exist yet. A relative one starts at the file's folder. */
export function realSetting(written: string, at: KeyPath, { baseDir, problems }: Resolution): string {
  if (/^~[^/\\]/.test(written)) problems.error(at, "only ~ and ~/ expand. Write the whole path.");
  if (/^\$[A-Za-z_]/.test(written)) problems.error(at, "a variable is written with braces: ${NAME}.");
  if (path.sep === "/" && /^[A-Za-z]:[/\\]/.test(written)) problems.error(at, "this is a Windows path.");
  // Not `path.resolve`, which would tidy away a `..` that follows a link.
  const absolute = path.isAbsolute(written) ? written : baseDir + path.sep + written;
  try {
    return realPathOf(absolute);
  } catch (error) {
    problems.error(at, `this path cannot be resolved: ${messageOf(error)}`);
    return absolute;
  }
}

function realSettings(written: string[] | undefined, at: KeyPath, resolution: Resolution): string[] | undefined {
  return written?.map((directory, index) => {
    if (directory.includes("*")) {
      resolution.problems.warn([...at, index], "this is a directory, not a pattern, so * matches only itself.");
    }
    return realSetting(directory, [...at, index], resolution);
  });
}

function resolvePolicy(policy: PolicySettings, at: KeyPath, resolution: Resolution): PolicySettings {
  if (policy.paths === undefined) return policy;
  const readable = realSettings(policy.paths.readable, [...at, "paths", "readable"], resolution);
  const writable = realSettings(policy.paths.writable, [...at, "paths", "writable"], resolution);
  return { ...policy, paths: { ...(readable && { readable }), ...(writable && { writable }) } };
}

function warnOfWidening(profile: PolicySettings, policy: PolicySettings, at: KeyPath, { problems }: Resolution): void {
  const widens = {
    readOnly: profile.readOnly === false && policy.readOnly,
    network: profile.network === true ? (policy.network ?? true) !== true : profile.network && policy.network === false,
    sshAgent: profile.sshAgent && !policy.sshAgent,
    sandbox: profile.sandbox === "off" && policy.sandbox !== "off",
    hosts: profile.hosts?.length && !policy.hosts?.length,
    paths: Object.values(profile.paths ?? {}).flat().length && policy.paths === undefined,
  };
  for (const [key, isWider] of Object.entries(widens)) {
    if (isWider) problems.warn([...at, key], "this has no effect, since a profile can only narrow the policy.");
  }
}

/** Browsers send an origin in one spelling: lower case, with no default port and no final slash. */
function resolveOrigin(written: string, index: number, { problems }: Resolution): string {
  if (/^[a-z][\w+.-]*:\/\/[^/*\s]+\/?$/i.test(written)) {
    return hasScheme(written, ["http:", "https:"]) ? new URL(written).origin : written.replace(/\/$/, "");
  }
  problems.error(["http", "allowedOrigins", index], "an origin is a scheme and one host, such as https://example.com.");
  return written;
}

function checkCluster(cluster: Config["cluster"], { problems, secrets }: Resolution): Config["cluster"] {
  if (cluster === undefined) return undefined;
  if (!hasScheme(cluster.redisUrl, ["redis:", "rediss:"])) {
    problems.error(["cluster", "redisUrl"], "this must be a redis:// or rediss:// URL.");
  }
  if (cluster.nodeUrl !== undefined && !hasScheme(cluster.nodeUrl, ["http:", "https:"])) {
    problems.error(["cluster", "nodeUrl"], "this must be an http:// or https:// URL.");
  }
  secrets.push(...secretsIn("url", cluster.redisUrl));
  return cluster;
}
