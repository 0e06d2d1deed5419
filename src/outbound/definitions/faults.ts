import { LruMap } from "toad-cache";
import { digestOf } from "../../digest.js";
import type { Log } from "../../telemetry/log.js";
import type { DefinitionKind } from "./vet.js";

/** What was wrong with one of the things that a server lists. */
export interface DefinitionFault {
  readonly kind: DefinitionKind;
  /** Its name or URI, or failing that its place in the list, as in `#3`. */
  readonly name: string;
  readonly outcome: "repaired" | "withheld";
  readonly reason: string;
}

const MAX_KEPT = 100;
const MAX_TEXT_LENGTH = 300;
const MAX_REMEMBERED = 4096;
const toldBefore = new WeakMap<Log, LruMap<true>>();

/** The first faults of one list. */
export class FaultList {
  readonly all: DefinitionFault[] = [];

  constructor(private readonly kind: DefinitionKind) {}

  add(name: string, outcome: DefinitionFault["outcome"], reason: string): void {
    // Copies, since a slice would keep its whole message alive.
    const short = (text: string): string => structuredClone(text.slice(0, MAX_TEXT_LENGTH));
    if (this.all.length < MAX_KEPT)
      this.all.push({ kind: this.kind, name: short(name), outcome, reason: short(reason) });
  }
}

/** Tells each fault once, since a server is listed again by each of its instances. */
export function logFaults(log: Log, server: string, faults: readonly DefinitionFault[]): void {
  for (const { kind, name, outcome, reason } of faults) {
    const told = toldBefore.get(log) ?? new LruMap<true>(MAX_REMEMBERED);
    const fields = { server, kind, name, reason };
    const key = digestOf(fields);
    if (!told.get(key)) log.warn(`An invalid definition is ${outcome}`, fields);
    told.set(key, true);
    toldBefore.set(log, told);
  }
}
