import type { PolicySettings } from "../policy/policy.js";

/** A validated configuration: defaults applied, variables expanded, the gateway's own paths real and absolute. */
export interface Config {
  /** The file that it came from, if any. */
  readonly file: string | undefined;
  readonly stateDir: string;
  /** In the file's order, less the disabled ones. */
  readonly servers: readonly ServerConfig[];
  readonly workspace: {
    readonly allowedPaths: readonly string[] | undefined;
    readonly lockRoot: boolean;
    readonly defaultDir: string | undefined;
    readonly projectCommands: readonly string[];
  };
  readonly policy: PolicySettings;
  readonly profiles: ReadonlyMap<string, PolicySettings>;
  readonly gateway: { readonly toolsets: readonly GatewayToolset[]; readonly toolSearch: boolean };
  readonly http: {
    readonly host: string;
    readonly port: number;
    readonly allowedHosts: readonly string[];
    readonly allowedOrigins: readonly string[];
  };
  readonly limits: Limits;
  readonly cluster: { readonly redisUrl: string; readonly nodeId?: string; readonly nodeUrl?: string } | undefined;
  /** Values that must never reach a log: credentials in `env`, `headers`, `oauth` and URLs. */
  readonly secrets: readonly string[];
  /** Names of the environment variables that the file uses. */
  readonly variables: readonly string[];
  /** What is worth telling the user, and does not stop the start. */
  readonly warnings: readonly string[];
}

export type GatewayToolset = "directory" | "policy" | "servers" | "audit";
export type Scope = "shared" | "directory" | "session";

export interface Limits {
  readonly messageBytes: number;
  readonly nesting: number;
  readonly commandBytes: number;
  readonly callsPerSession: number;
  readonly callSeconds: number;
  readonly approvalSeconds: number;
  readonly sessions: number;
  readonly idleSessionSeconds: number;
}

/** Text whose placeholders are filled per instance. It is split once, so a value is never expanded again. */
export type Template = readonly (
  | string
  | { readonly placeholder: "workingDir" | "root" | "sessionId" }
  | { readonly sessionVariable: string }
)[];

export interface BuiltinLaunch {
  readonly kind: "builtin";
  readonly builtin: "developer" | "memory";
  readonly toolsets: readonly string[] | undefined;
}

export interface StdioLaunch {
  readonly kind: "stdio";
  readonly command: Template;
  readonly args: readonly Template[];
  readonly env: Readonly<Record<string, Template>>;
  /** Absolute, or beginning with a placeholder. */
  readonly cwd: Template | undefined;
}

export interface RemoteLaunch {
  readonly kind: "http" | "sse";
  readonly url: string;
  readonly headers: Readonly<Record<string, Template>>;
  /** `false` turns OAuth off. Otherwise it is used when the server asks for it. */
  readonly oauth: OAuthSettings | false;
}

export interface OAuthSettings {
  readonly clientId?: string;
  readonly clientSecret?: string;
  /** The URL of a client ID metadata document. */
  readonly clientMetadataUrl?: string;
  readonly scopes?: readonly string[];
  readonly callbackPort?: number;
}

export interface ServerConfig {
  readonly name: string;
  readonly launch: BuiltinLaunch | StdioLaunch | RemoteLaunch;
  /** Why the server cannot be used, such as an unset variable, with the remedy. */
  readonly unavailable: string | undefined;
  readonly inheritEnv: readonly string[];
  readonly scope: Scope;
  readonly prefix: string;
  readonly protocol: "auto" | "legacy" | "modern";
  /** Absent for a `builtin` that does not set it, since its tools have timeouts of their own. */
  readonly timeoutSeconds: number | undefined;
  readonly startTimeoutSeconds: number;
  readonly idleSeconds: number;
  readonly maxInstances: number;
  readonly concurrency: number;
  /** Longest host prefix first. */
  readonly pathMap: readonly (readonly [host: string, server: string])[];
  readonly pathArguments: readonly string[];
  readonly commandArguments: readonly string[];
  readonly sandbox: boolean;
  readonly pin: boolean;
  /** From a pasted `includeTools` or the like: the only tools to offer, in the server's own spelling. */
  readonly onlyTools?: readonly string[];
}
