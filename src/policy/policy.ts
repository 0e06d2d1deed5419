import { isInside } from "../platform/paths.js";

/** `policy` or a profile, as configured, with its paths already real and absolute. */
export interface PolicySettings {
  tools?: RuleSettings;
  commands?: RuleSettings;
  paths?: { readable?: string[]; writable?: string[] };
  exclude?: { patterns?: string[]; paths?: string[]; secrets?: string[] };
  readOnly?: boolean;
  hosts?: string[];
  sandbox?: SandboxMode;
  network?: boolean;
  sshAgent?: boolean;
}

export interface RuleSettings {
  allow?: string[];
  deny?: string[];
  ask?: string[];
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
  readonly network: boolean;
  readonly sshAgent: boolean;
}

const DEFAULT_EXCLUSIONS = [".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"];
const STRICTNESS: readonly SandboxMode[] = ["off", "auto", "required"];
const NO_RULES: Rules = { allow: [], deny: [], ask: [] };

export function createPolicy(settings: PolicySettings = {}): Policy {
  const { readable = [], writable = [] } = settings.paths ?? {};
  return {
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
    network: settings.network ?? true,
    sshAgent: settings.sshAgent ?? false,
  };
}

/** Applies a profile: grants intersect, refusals add up, and the stricter setting wins. */
export function narrowPolicy(policy: Policy, profile: PolicySettings): Policy {
  const writable = intersect(policy.paths.writable, profile.paths?.writable);
  const sandbox = profile.sandbox ?? policy.sandbox;
  return {
    tools: addRules(policy.tools, profile.tools),
    commands: addRules(policy.commands, profile.commands),
    paths: { readable: [...intersect(policy.paths.readable, profile.paths?.readable), ...writable], writable },
    exclude: {
      patterns: addList(policy.exclude.patterns, profile.exclude?.patterns),
      paths: [...policy.exclude.paths, ...(profile.exclude?.paths ?? [])],
      secrets: addList(policy.exclude.secrets, profile.exclude?.secrets),
    },
    readOnly: policy.readOnly || (profile.readOnly ?? false),
    hosts: addList(policy.hosts, profile.hosts),
    sandbox: STRICTNESS.indexOf(sandbox) > STRICTNESS.indexOf(policy.sandbox) ? sandbox : policy.sandbox,
    network: policy.network && (profile.network ?? true),
    sshAgent: policy.sshAgent && (profile.sshAgent ?? true),
  };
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

function intersect(granted: readonly string[], wanted: string[] | undefined): readonly string[] {
  if (wanted === undefined) return granted;
  const within = (inner: readonly string[], outer: readonly string[]): string[] =>
    inner.filter((path) => outer.some((directory) => isInside(directory, path)));
  return [...new Set([...within(wanted, granted), ...within(granted, wanted)])];
}
