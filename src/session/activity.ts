/** What a session is doing, which only the process that serves it knows. */
export interface SessionActivity {
  /** The store's time of last use lags by up to an hour. */
  readonly usedAt?: number;
  readonly agent: string | null;
  readonly connected: boolean;
  readonly calls: {
    readonly callId: string;
    readonly tool: string;
    readonly command?: string | undefined;
    readonly paths?: readonly string[] | undefined;
    readonly startedAt: string;
    /** It waits for a person or for its turn, and has done nothing yet. */
    readonly held: boolean;
  }[];
  readonly processes: { readonly pid: number; readonly parentPid: number | null; readonly command: string }[];
  readonly ports: { readonly port: number; readonly url: string }[];
}
