// Runs a host's own code around a call. It comes before authorize, so the policy judges whatever the host passes on.
import type { Cancellation } from "../async/cancellation.js";
import { Failure, messageOf } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import { isRecord, memberNamed, membersOf, rawMember, replacing } from "../protocol/members.js";
import { type Outcome, outcomeFrom, type RpcError, rpcErrorOf } from "../protocol/message.js";
import { retext } from "../protocol/retext.js";
import type { Session } from "../session/session.js";
import type { Middleware, MiddlewareCall, Next, ToolResult } from "./middleware-types.js";

type Json = Record<string, unknown>;

/** The rest of a call, from authorize on. A refusal is an outcome too, and only a call that nobody waits for rejects. */
export type Proceed = (params: readonly Member[]) => Promise<Outcome>;

const MAX_MIDDLEWARE = 100;

export class MiddlewareChain {
  #all: readonly Middleware[] = [];

  get isEmpty(): boolean {
    return this.#all.length === 0;
  }

  use(middleware: Middleware): void {
    if (this.#all.length >= MAX_MIDDLEWARE)
      throw new Failure("too_large", `A gateway can have ${MAX_MIDDLEWARE} middleware functions.`);
    this.#all = [...this.#all, middleware];
  }

  /** Rejects with `refused_by_host` if a middleware throws, or returns no result. */
  run(facts: CallFacts, params: readonly Member[], proceed: Proceed): Promise<Outcome> {
    const { cancellation } = facts;
    let unfinished = 0;
    const counted = (rest: Proceed, given: readonly Member[]): Promise<Outcome> => {
      unfinished++;
      return rest(given).finally(() => unfinished--);
    };
    const chain = this.#all.reduceRight(
      (rest: Proceed, each) => (given) => through(each, facts, given, (passed) => counted(rest, passed)),
      proceed,
    );
    // What a middleware did not wait for would go on with no deadline and no line in the audit, and outlast its session.
    return cancellation.race(chain(params)).finally(() => {
      if (unfinished > 0) cancellation.cancel(new Failure("refused_by_host", "The host did not wait for this call."));
    });
  }
}

export interface CallFacts {
  readonly callId: string;
  readonly tool: string;
  readonly session: Session;
  readonly context: CallContext;
  readonly cancellation: Cancellation;
}

class Call implements MiddlewareCall {
  /** These are each call's own, so that `{ ...call }` has them. Getters made anew for every call would cost a tenth of it. */
  static readonly #onDemand: PropertyDescriptorMap = {
    arguments: {
      enumerable: true,
      get(this: Call): Json {
        return (this.#parsed ??= objectIn(this.#source));
      },
    },
    signal: {
      enumerable: true,
      get(this: Call): AbortSignal {
        return this.#cancellation.signal;
      },
    },
  };

  readonly callId: string;
  readonly tool: string;
  readonly session: MiddlewareCall["session"];
  readonly workingDir: string | null;
  declare readonly arguments: Json;
  declare readonly signal: AbortSignal;
  readonly #source: string;
  readonly #cancellation: Cancellation;
  #parsed: Json | undefined;

  constructor({ callId, tool, session, context, cancellation }: CallFacts, source: string) {
    const { profile = null, host } = session.state;
    this.callId = callId;
    this.tool = tool;
    this.session = {
      id: session.id,
      pinned: context.pinned,
      profile,
      parent: host?.parent?.id ?? null,
      labels: { ...host?.labels },
      root: context.root ?? null,
    };
    this.workingDir = context.workingDir ?? null;
    this.#source = source;
    this.#cancellation = cancellation;
    Object.defineProperties(this, Call.#onDemand);
  }

  static argumentsIfRead(call: Call): Json | undefined {
    return call.#parsed;
  }
}

async function through(
  middleware: Middleware,
  facts: CallFacts,
  params: readonly Member[],
  proceed: Proceed,
): Promise<Outcome> {
  const source = memberNamed(params, "arguments")?.text.replace(/^null$/, "{}") ?? "{}";
  const call = new Call(facts, source);
  let isOver = false;
  let latest: { readonly outcome: Outcome; readonly error?: RpcError } | undefined;
  let passing: unknown;

  const next: Next = async ({ arguments: changed = Call.argumentsIfRead(call) } = {}) => {
    if (isOver) throw new Error("next() was called after the middleware had returned.");
    if (changed !== undefined && !isRecord(changed))
      throw new TypeError("The arguments given to next() must be an object.");
    const text = changed === undefined ? source : retext(changed, source);
    const outcome = await proceed(text === source ? params : replacing(params, rawMember("arguments", text))).catch(
      (error: unknown) => {
        throw (passing = error);
      },
    );
    if (outcome.kind === "result") return objectIn((latest = { outcome }).outcome.text) as ToolResult;
    const error = rpcErrorOf(outcome);
    latest = { outcome, error };
    throw error;
  };

  try {
    const result: unknown = await middleware(call, next);
    if (!isRecord(result)) throw new TypeError("The host's middleware returned no result.");
    const earlier = latest?.outcome.kind === "result" ? latest.outcome : undefined;
    const plain = JSON.stringify(result);
    // Most results are unchanged and have no spaces, and then need not be parsed again and compared.
    const text = earlier && plain !== earlier.text ? retext(result, earlier.text) : plain;
    return text === earlier?.text ? earlier : outcomeFrom("result", membersOf(text));
  } catch (error) {
    // What came from further in, and was only let through, keeps its own meaning.
    if (latest?.error !== undefined && error === latest.error) return latest.outcome;
    if (error === passing) throw error;
    throw new Failure("refused_by_host", `The host refused this call: ${messageOf(error)}`);
  } finally {
    isOver = true;
  }
}

function objectIn(text: string): Json {
  const value: unknown = JSON.parse(text);
  return isRecord(value) ? value : {};
}
