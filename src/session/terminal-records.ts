// Remembers which named terminals a session has opened, so that one that is gone is not silently replaced by a new one.
import { randomBytes } from "node:crypto";
import { digestOf } from "../digest.js";
import { messageOf } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import type { Log } from "../telemetry/log.js";
import type { Leases } from "./leases.js";
import type { Registry } from "./registry.js";
import type { Session } from "./session.js";
import { type OpenTerminal, STATELESS_TERMINALS } from "./terminals.js";

const MAX_RECORDED = 128;

type Change = (terminals: readonly OpenTerminal[]) => readonly OpenTerminal[];

/** The names of a session's open terminals, which outlast the terminals themselves. */
export interface TerminalNames {
  add(name: string): Promise<void>;
  remove(name: string): Promise<void>;
  /** For a terminal that the server does not have: a clause that says why, if the session still counts on it. */
  whyLost(name: string): Promise<string | undefined>;
}

export class TerminalRecords {
  /** Tells this gateway's leases from those of an earlier one, or of another node. */
  readonly #gatewayId = randomBytes(6).toString("hex");
  readonly #sessions: Registry;
  readonly #leases: Leases;
  readonly #log: Log;

  constructor(sessions: Registry, leases: Leases, log: Log) {
    this.#sessions = sessions;
    this.#leases = leases;
    this.#log = log;
  }

  /** The terminals that one built-in server has for a call's session. */
  of(context: CallContext, server: string): TerminalNames {
    const { leaseId, root } = context;
    const isNamed = (name: string) => (each: OpenTerminal) => each.name === name && each.server === server;
    const replace = async (name: string, added: OpenTerminal[]): Promise<void> => {
      const change: Change = (all) => [...all.filter((each) => !isNamed(name)(each)), ...added].slice(-MAX_RECORDED);
      try {
        await this.#update(this.#sessions.of(context), change);
      } catch (error) {
        // On a full disk, a command is how one makes room.
        this.#log.warn("A terminal could not be recorded", { reason: messageOf(error) });
      }
    };
    return {
      add: (name) => replace(name, [{ name, owner: leaseId, root, server, gateway: this.#gatewayId }]),
      remove: (name) => replace(name, []),
      whyLost: async (name) => {
        const session = this.#sessions.of(context);
        const record = (await this.#read(session)).find(isNamed(name));
        if (!record) return undefined;
        const isOurs = record.gateway === this.#gatewayId;
        const known = isOurs ? this.#leases.whyEnded(session, record.owner) : undefined;
        if (known !== undefined || record.root !== root) return known;
        if (!isOurs) return "the gateway that ran it has stopped, or no longer serves this session";
        return record.owner === leaseId
          ? `server '${server}' was restarted`
          : "the session was idle for longer than limits.idleSessionSeconds";
      },
    };
  }

  async forget(session: Session): Promise<void> {
    if (session.state.terminals || session.isLoose) await this.#update(session, () => []);
  }

  async #read(session: Session): Promise<readonly OpenTerminal[]> {
    if (!hasOnlyAddress(session)) return session.state.terminals ?? [];
    return (await this.#sessions.store.get(STATELESS_TERMINALS, digestOf(session.address)))?.terminals ?? [];
  }

  /** A session's record outlives the gateway, in the store or with `connect`. A stateless session has only its address. */
  async #update(session: Session, change: Change): Promise<void> {
    if (hasOnlyAddress(session)) {
      await this.#sessions.store.update(STATELESS_TERMINALS, digestOf(session.address), (stored) => {
        const terminals = change(stored?.terminals ?? []);
        return terminals.length === 0 ? undefined : { version: 1 as const, terminals, usedAt: Date.now() };
      });
      return;
    }
    await this.#sessions.amend(session, (record) => {
      const terminals = change(record.terminals ?? []);
      return { ...record, terminals: terminals.length === 0 ? undefined : terminals };
    });
  }
}

function hasOnlyAddress({ kind, isLoose }: Session): boolean {
  return kind === "stateless" || isLoose;
}
