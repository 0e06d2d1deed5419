import { isDeepStrictEqual } from "node:util";
import { scan } from "./json.js";
import { isRecord, membersOf, objectText, rawMember } from "./members.js";

const LONG_INTEGER = /(?<=[:,[])\s*(-?\d{16,})(?=\s*[,\]}])/g;

/** A part of the source, and what it was parsed to. */
interface Part {
  readonly text: string;
  readonly parsed: unknown;
}

/**
 * The JSON text of `changed`, which was parsed from `source` and may have been changed since. Each part that is as it was keeps
 * its source text, so that code which changes one field, or moves an item, rounds no large number.
 */
export function retext(changed: unknown, source: string): string {
  let digits: Map<unknown, string | undefined> | undefined;
  const textOf = (value: unknown, part: Part | undefined): string => {
    if (part && isDeepStrictEqual(value, part.parsed)) return part.text;
    if (Array.isArray(value)) {
      const parts = partsOfItems(value, part);
      return `[${Array.from(value, (item: unknown, index) => textOf(item, parts[index])).join(",")}]`;
    }
    if (isRecord(value) && typeof value.toJSON !== "function") {
      const parts = partsOfMembers(part);
      const kept = Object.entries(value).filter(([, inner]) => inner !== undefined);
      return objectText(kept.map(([key, inner]) => rawMember(key, textOf(inner, parts.get(key)))));
    }
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return (isRounded ? (digits ??= digitsIn(source)).get(value) : undefined) ?? JSON.stringify(value) ?? "null";
  };
  return textOf(changed, { text: source, parsed: JSON.parse(source) });
}

function partsOfMembers({ text = "", parsed }: Partial<Part> = {}): Map<string, Part> {
  if (!isRecord(parsed)) return new Map();
  return new Map(membersOf(text).map((each) => [each.key, { text: each.text, parsed: parsed[each.key] }]));
}

/** Where each item came from. Its place says so only while the list is as long as it was. */
function partsOfItems(items: readonly unknown[], { text = "", parsed }: Partial<Part> = {}): (Part | undefined)[] {
  if (!Array.isArray(parsed)) return [];
  const parts = (scan(text).elements ?? []).map((each, index): Part => ({ text: each, parsed: parsed[index] }));
  const inPlace = items.length === parts.length ? parts : [];
  const byValue = new Map<string, Part[]>();
  for (const part of parts.toReversed()) {
    const key = JSON.stringify(part.parsed);
    const alike = byValue.get(key) ?? [];
    alike.push(part);
    byValue.set(key, alike);
  }
  return items.map((item, index) => {
    const [equal, own] = [byValue.get(JSON.stringify(item))?.pop(), inPlace[index]];
    return own && isDeepStrictEqual(item, own.parsed) ? own : (equal ?? own);
  });
}

/** The digits that each rounded integer had, unless several were rounded to it. */
function digitsIn(source: string): Map<unknown, string | undefined> {
  const digits = new Map<unknown, string | undefined>();
  for (const [, text] of source.matchAll(LONG_INTEGER)) {
    const value = Number(text);
    digits.set(value, digits.has(value) && digits.get(value) !== text ? undefined : text);
  }
  return digits;
}
