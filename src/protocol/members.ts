import { type Member, scan } from "./json.js";

/** V8 copies a slice this short. A longer one would keep its whole message alive. */
const MAX_COPIED_SLICE_LENGTH = 14;

export const NO_MEMBERS: readonly Member[] = [];

/** The last one wins, as in `JSON.parse`. */
export function memberNamed(members: readonly Member[], key: string): Member | undefined {
  for (let index = members.length - 1; index >= 0; index--) {
    if (members[index]?.key === key) return members[index];
  }
  return undefined;
}

/** The parsed value. It is a copy, so keeping it does not keep the whole message alive. */
export function valueAt(members: readonly Member[], key: string): unknown {
  const text = memberNamed(members, key)?.text;
  return text === undefined ? undefined : JSON.parse(text);
}

export function stringAt(members: readonly Member[], key: string): string | undefined {
  const text = memberNamed(members, key)?.text;
  if (!text?.startsWith('"')) return undefined;
  return text.length <= MAX_COPIED_SLICE_LENGTH && !text.includes("\\")
    ? text.slice(1, -1)
    : (JSON.parse(text) as string);
}

/** The members of an object, or none if it is something else. */
export function membersAt(members: readonly Member[], key: string): readonly Member[] {
  const found = memberNamed(members, key);
  return found?.members ?? (found?.text.startsWith("{") ? membersOf(found.text) : NO_MEMBERS);
}

export function membersOf(text: string): readonly Member[] {
  return scan(text).members ?? NO_MEMBERS;
}

export function rawMember(key: string, text: string): Member {
  return { key, text, whole: `${JSON.stringify(key)}:${text}`, members: undefined };
}

export function member(key: string, value: unknown): Member {
  return rawMember(key, JSON.stringify(value));
}

export function without(members: readonly Member[], ...keys: string[]): Member[] {
  return members.filter(({ key }) => !keys.includes(key));
}

/** Puts `replacement` where its key stands, or at the end. */
export function replacing(members: readonly Member[], replacement: Member): Member[] {
  if (!memberNamed(members, replacement.key)) return [...members, replacement];
  return members.map((each) => (each.key === replacement.key ? replacement : each));
}

export function objectText(members: readonly Member[]): string {
  let text = "";
  for (const { whole } of members) text += text === "" ? whole : `,${whole}`;
  return `{${text}}`;
}

/** A key as the most lenient server reads it. Go's decoder, for one, takes `ſ` for `s`. */
export function foldKey(key: string): string {
  return /^[\x00-\x7f]*$/.test(key) ? key.toLowerCase() : key.toLowerCase().toUpperCase().toLowerCase();
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON with every object's keys in order. */
export function canonical(value: unknown): string {
  const sorted = (_key: string, each: unknown): unknown =>
    isRecord(each) ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each;
  return JSON.stringify(value, sorted);
}
