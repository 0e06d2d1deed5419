import type { z } from "zod";
import { isInside } from "../platform/paths.js";
import { narrowNetwork, type NetworkRules } from "./network.js";
import type { policySchema } from "./schema.js";

/** `policy` or a profile, as configured, with its paths already real and absolute. */
export type PolicySettings = z.output<typeof policySchema>;

type RuleSettings = NonNullable<PolicySettings["tools"]>;

/** For all of a session's commands together. Absent means no limit. */
export interface ResourceLimits {
  readonly memoryMb?: number;
  readonly processes?: number;
}

export type SandboxMode = "off" | "auto" | "required";

type Lists = readonly (readonly string[])[];

export interface Rules {
  /** Every one of these lists must match. With no list there is no restriction. */
  readonly allow: Lists;
  readonly deny: readonly string[];
  readonly ask: readonly string[];
}

/** The policy in force for a session. It never changes, so what is compiled from it can live in a `WeakMap`. */
export interface Policy {
  /** `policy`, and then all that narrows it, as written. A rule that needs no more than its own key reads it here. */
  readonly layers: readonly PolicySettings[];
  readonly tools: Rules;
  readonly commands: Rules;
  /** `readable` includes everything in `writable`. */
  readonly paths: { readonly readable: readonly string[]; readonly writable: readonly string[] };
  /** Pattern lists stay apart, since `!` acts only within its own list. */
  readonly exclude: { readonly patterns: Lists; readonly paths: readonly string[]; readonly secrets: Lists };
  readonly readOnly: boolean;
  /** Every one of these lists must match. There is always at least one. */
  readonly hosts: Lists;
  readonly sandbox: SandboxMode;
  /** `true` is the machine's own network, and `false` is none. */
  readonly network: boolean | NetworkRules;
  readonly limits: ResourceLimits;
  readonly sshAgent: boolean;
  /** The rules themselves are in `layers`. */
  readonly hasArgumentRules: boolean;
  readonly callsPerMinute: number | undefined;
  readonly resultBytes: number | undefined;
}

const DEFAULT_EXCLUSIONS = [".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"];
const STRICTNESS: readonly SandboxMode[] = ["off", "auto", "required"];
const NO_RULES: Rules = { allow: [], deny: [], ask: [] };

export function createPolicy(settings: PolicySettings = {}): Policy {
  const { readable = [], writable = [] } = settings.paths ?? {};
  return {
    layers: [settings],
    tools: addRules(NO_RULES, settings.tools),
    commands: addRules(NO_RULES, settings.commands),
    paths: { readable: [...readable, ...writable], writable },
    exclude: {
      patterns: [settings.exclude?.patterns ?? DEFAULT_EXCLUSIONS],
      paths: settings.exclude?.paths ?? [],
      secrets: addList([], settings.exclude?.secrets),
    },
    readOnly: settings.readOnly ?? false,
    hosts: [settings.hosts ?? []],
    sandbox: settings.sandbox ?? "auto",
    network: narrowNetwork(true, settings.network),
    limits: narrowLimits({}, settings.limits),
    sshAgent: settings.sshAgent ?? false,
    hasArgumentRules: Boolean(settings.arguments?.length),
    callsPerMinute: settings.limits?.callsPerMinute,
    resultBytes: settings.limits?.resultBytes,
  };
}

/** Applies a profile: grants intersect, refusals add up, and the stricter setting wins. */
export function narrowPolicy(policy: Policy, profile: PolicySettings): Policy {
  const writable = intersect(policy.paths.writable, profile.paths?.writable);
  const sandbox = profile.sandbox ?? policy.sandbox;
  return {
    layers: [...policy.layers, profile],
    tools: addRules(policy.tools, profile.tools),
    commands: addRules(policy.commands, profile.commands),
    paths: { readable: [...intersect(policy.paths.readable, profile.paths?.readable), ...writable], writable },
    exclude: {
      patterns: addList(policy.exclude.patterns, profile.exclude?.patterns),
      paths: [...policy.exclude.paths, ...(profile.exclude?.paths ?? [])],
      secrets: addList(policy.exclude.secrets, profile.exclude?.secrets),
    },
    readOnly: policy.readOnly || (profile.readOnly ?? false),
    // An allowlist binds `http_request` too, and `false` does not, so turning one into the other must not free that tool.
    hosts: addList(policy.hosts, typeof policy.network === "object" && profile.network === false ? [] : profile.hosts),
    sandbox: STRICTNESS.indexOf(sandbox) > STRICTNESS.indexOf(policy.sandbox) ? sandbox : policy.sandbox,
    network: narrowNetwork(policy.network, profile.network),
    limits: narrowLimits(policy.limits, profile.limits),
    sshAgent: policy.sshAgent && (profile.sshAgent ?? true),
    hasArgumentRules: policy.hasArgumentRules || Boolean(profile.arguments?.length),
    callsPerMinute: lowerOf(policy.callsPerMinute, profile.limits?.callsPerMinute),
    resultBytes: lowerOf(policy.resultBytes, profile.limits?.resultBytes),
  };
}

/** Its grants, and those that were narrowed to give them. Exclusions count from each, or narrowing would shed some. */
export function grantsSoFar({ layers, paths }: Policy): readonly string[] {
  if (layers.length === 1 || paths.readable.length === 0) return paths.readable;
  const [configured = [], ...wanted] = layers.map((layer) => Object.values(layer.paths ?? {}).flat());
  return [...new Set([...paths.readable, ...configured, ...intersect(configured, wanted.flat())])];
}

export function hasRules(rules: Rules): boolean {
  return rules.allow.length + rules.deny.length + rules.ask.length > 0;
}

function addList(lists: Lists, list: string[] | undefined): Lists {
  return list === undefined ? lists : [...lists, list];
}

function addRules(rules: Rules, { allow, deny = [], ask = [] }: RuleSettings = {}): Rules {
  return { allow: addList(rules.allow, allow), deny: [...rules.deny, ...deny], ask: [...rules.ask, ...ask] };
}

function narrowLimits(limits: ResourceLimits, wanted: ResourceLimits = {}): ResourceLimits {
  const lowest = (key: keyof ResourceLimits): ResourceLimits => {
    const value = lowerOf(limits[key], wanted[key]);
    return value === undefined ? {} : { [key]: value };
  };
  return { ...lowest("memoryMb"), ...lowest("processes") };
}

function lowerOf(limit: number | undefined, other: number | undefined): number | undefined {
  return limit === undefined ? other : Math.min(limit, other ?? limit);
}

function intersect(granted: readonly string[], wanted: string[] | undefined): readonly string[] {
  if (wanted === undefined) return granted;
  const within = (inner: readonly string[], outer: readonly string[]): string[] =>
    inner.filter((path) => outer.some((directory) => isInside(directory, path)));
  return [...new Set([...within(wanted, granted), ...within(granted, wanted)])];
}
