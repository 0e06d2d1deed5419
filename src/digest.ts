import { hash, timingSafeEqual } from "node:crypto";

/** A hex name for a value that is safe in a path, whatever the value holds. */
export function digestOf(value: unknown, length = 32): string {
  return sha256(JSON.stringify(value)).slice(0, length);
}

export function sha256(text: string): string {
  return hash("sha256", text);
}

/** Compares two hashes, or two tokens, in constant time. */
export function sameHash(one: string, other: string): boolean {
  return one.length === other.length && timingSafeEqual(Buffer.from(one, "latin1"), Buffer.from(other, "latin1"));
}
