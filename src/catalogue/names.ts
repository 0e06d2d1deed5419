import { digestOf } from "../digest.js";

const MAX_NAME_LENGTH = 50;
const HASH_LENGTH = 6;
const MAX_STEM_LENGTH = MAX_NAME_LENGTH - HASH_LENGTH - 1;
const LEGAL = /^[\w-]{1,50}$/;
const HASHED = /_[\da-f]{6}$/;

interface Claim {
  readonly server: string;
  readonly prefix: string;
  readonly name: string;
}

export function prefixed(prefix: string, name: string): string {
  return prefix === "" ? name : `${prefix}__${name}`;
}

/**
 * The name under which each claim is exposed. Where two would be the same to a client that turns `-` into `_`, the longer
 * prefix keeps its name, then the spelling with fewer dashes, then the one that sorts first, then the earlier claim.
 * The others get a hash.
 */
export function exposedNames(claims: readonly Claim[], reserved: readonly string[]): string[] {
  const taken = new Set(reserved.map(asClientsSeeIt));
  const take = (name: string): boolean => taken.size < taken.add(asClientsSeeIt(name)).size;
  const ranked = claims
    .map((claim, index) => ({ ...claim, index, natural: prefixed(claim.prefix, claim.name) }))
    .sort(
      (a, b) =>
        b.prefix.length - a.prefix.length || dashesIn(a.natural) - dashesIn(b.natural) || compare(a.natural, b.natural),
    );
  const names: string[] = [];
  for (const { index, natural } of ranked) if (LEGAL.test(natural) && take(natural)) names[index] = natural;
  for (const { index, natural, server, name } of ranked) {
    for (let attempt = 0; names[index] === undefined; attempt++) {
      const hashed = `${stemOf(natural)}_${digestOf([server, name, attempt], HASH_LENGTH)}`;
      if (take(hashed)) names[index] = hashed;
    }
  }
  return names;
}

/** Whether a server with this prefix could be exposing this name. */
export function couldExpose(prefix: string, name: string): boolean {
  const start = prefixed(prefix, "");
  return name.startsWith(start) || (mayBeHashed(name) && name.startsWith(stemOf(start)));
}

export function mayBeHashed(name: string): boolean {
  return HASHED.test(name);
}

function stemOf(name: string): string {
  return name.replace(/[^\w-]/g, "_").slice(0, MAX_STEM_LENGTH);
}

function asClientsSeeIt(name: string): string {
  return name.replaceAll("-", "_");
}

/** By code unit, which is the same in every locale. */
function compare(one: string, other: string): number {
  return one < other ? -1 : Number(one > other);
}

function dashesIn(name: string): number {
  return name.split("-").length;
}
