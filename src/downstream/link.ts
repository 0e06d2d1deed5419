import type { Cancellation } from "../cancellation.js";
import type { Member } from "../protocol/json.js";
import type { Outcome } from "../protocol/message.js";
import type { Capabilities, Question } from "../protocol/questions.js";
import type { Era, ListKind } from "../protocol/versions.js";
import type { Grant } from "../servers/grant.js";

/** A server that is up and has been greeted. Above this, its era and transport do not matter. */
export interface Link {
  readonly hello: Hello;
  /** Rejects with a `Failure`, `SessionLost`, or the reason for its cancellation. */
  request(request: Outgoing): Promise<Outcome>;
  /** Asks to hear of a resource's changes, until `until` is cancelled. */
  subscribe(uri: string, until: Cancellation): Promise<void>;
  faultOfTool(definition: string): string | undefined;
  /** Frees what a bundled server keeps for a session. */
  release?(owner: string): Promise<void>;
  /** With `graceful`, requests in flight may finish first. */
  close(graceful?: boolean): Promise<void>;
}

export interface Hello {
  readonly era: Era;
  readonly version: string;
  readonly capabilities: Capabilities;
  readonly serverInfo: unknown;
  readonly instructions: string | undefined;
}

export interface Outgoing {
  readonly method: string;
  readonly params: readonly Member[];
  readonly meta?: readonly Member[];
  readonly cancellation?: Cancellation;
  /** Absent when the gateway asks for itself. */
  readonly caller?: Caller;
  readonly definition?: string | undefined;
  readonly grant?: Grant | undefined;
}

/** Where whatever a server says about a request goes. */
export interface Caller {
  readonly session: string;
  readonly agent: Asker;
}

/** An agent, for the length of one request. */
export interface Asker {
  readonly capabilities: Capabilities;
  /** Source text. */
  readonly clientInfo: string | undefined;
  readonly logLevel: string | undefined;
  readonly wantsProgress: boolean;
  notify(method: string, params: readonly Member[]): void;
  /** One answer for each question, in order. It rejects if they cannot be put, or once `until` is cancelled. */
  ask(questions: readonly Question[], until: Cancellation): Promise<Outcome[]>;
}

export interface LinkEvents {
  listChanged(kind: ListKind): void;
  resourceUpdated(params: readonly Member[]): void;
  /** A notification that belongs to no call in flight. */
  stray(method: string, params: readonly Member[]): void;
  closed(reason: string): void;
}
