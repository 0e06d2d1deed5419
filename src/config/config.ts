import type { PolicySettings } from "../policy/policy.js";
import type { ServerFactory } from "./server-schema.js";
import type { Settings } from "./schema.js";
import type { ServerSettings } from "./server-schema.js";

/** A validated configuration: defaults applied, variables expanded, the gateway's own paths real and absolute. */
export interface Config
  extends Readonly<Pick<Settings, "workspace" | "approvals" | "gateway" | "http" | "limits" | "cluster">> {
  /** The file that it came from, if any. */
  readonly file: string | undefined;
  readonly stateDir: string;
  /** In the file's order, less the disabled ones. */
  readonly servers: readonly ServerConfig[];
  readonly policy: PolicySettings;
  readonly profiles: ReadonlyMap<string, PolicySettings>;
  /** The profiles that have `appliesTo`, with its real paths. */
  readonly directoryProfiles: readonly { readonly name: string; readonly directories: readonly string[] }[];
  /** Values that must never reach a log: credentials in `env`, `headers`, `oauth` and URLs. */
  readonly secrets: readonly string[];
  /** Names of the environment variables that the file uses. */
  readonly variables: readonly string[];
  /** What is worth telling the user, and does not stop the start. */
  readonly warnings: readonly string[];
}

export type Scope = NonNullable<ServerSettings["scope"]>;
export type Limits = Readonly<Settings["limits"]>;

/** Text whose placeholders are filled per instance. It is split once, so a value is never expanded again. */
export type Template = readonly (
  | string
  | { readonly placeholder: "workingDir" | "root" | "sessionId" }
  | { readonly sessionVariable: string }
)[];

export interface BuiltinLaunch {
  readonly kind: "builtin";
  readonly builtin: "developer" | "memory" | "gateway";
  readonly toolsets: readonly string[] | undefined;
}

export interface StdioLaunch {
  readonly kind: "stdio";
  readonly command: Template;
  readonly args: readonly Template[];
  readonly env: Readonly<Record<string, Template>>;
  /** Absolute, or beginning with a placeholder. */
  readonly cwd: Template | undefined;
  /** Set if the user did not write `cwd`. A launcher such as npx must then not read that directory. */
  readonly cwdIsImplied?: boolean;
}

/** A server that the library's host runs in its own process. */
export interface HostLaunch {
  readonly kind: "host";
  readonly create: ServerFactory;
}

export interface RemoteLaunch {
  readonly kind: "http" | "sse";
  readonly url: string;
  readonly headers: Readonly<Record<string, Template>>;
  /** `false` turns OAuth off. Otherwise it is used when the server asks for it. */
  readonly oauth: OAuthSettings | false;
}

export type OAuthSettings = Readonly<Exclude<ServerSettings["oauth"], boolean | undefined>>;

export interface ServerConfig {
  /** It holds the gateway's own tools, and no list of servers shows it. */
  readonly internal?: true;
  readonly name: string;
  readonly launch: BuiltinLaunch | StdioLaunch | RemoteLaunch | HostLaunch;
  /** Why the server cannot be used, such as an unset variable, with the remedy. */
  readonly unavailable: string | undefined;
  readonly inheritEnv: readonly string[];
  readonly scope: Scope;
  readonly prefix: string;
  /** A remote server with no `type` may turn out to be on the old HTTP+SSE transport. */
  readonly findsTransport?: true | undefined;
  readonly protocol: "auto" | "legacy" | "modern";
  /** Absent for a `builtin` that does not set it, since its tools have timeouts of their own. */
  readonly timeoutSeconds: number | undefined;
  readonly startTimeoutSeconds: number;
  readonly idleSeconds: number;
  readonly maxInstances: number;
  /** Whether `maxInstances` counts for each session separately, so that no session evicts another's instance. */
  readonly maxInstancesIsPerSession: boolean;
  readonly concurrency: number;
  /** If absent, the table of well-known servers decides by the name that the server reports. */
  readonly roots: boolean | undefined;
  /** A host path that begins with a placeholder is a template. */
  readonly pathMap: readonly (readonly [host: string | Template, server: string])[];
  readonly pathArguments: readonly string[];
  readonly extraPaths: readonly string[];
  readonly commandArguments: readonly string[];
  readonly sandbox: boolean;
  readonly pin: boolean;
  /** From a pasted `includeTools` or the like: the only tools to offer, in the server's own spelling. */
  readonly onlyTools?: readonly string[];
}
