// The plain values that a settings file parses to.
import { isRecord } from "../protocol/members.js";
import type { SettingPath } from "./formats/editor.js";

export function valueAt(data: unknown, path: SettingPath): unknown {
  return path.reduce(
    (above, key) =>
      typeof above === "object" && above && Object.hasOwn(above, key) ? Reflect.get(above, key) : undefined,
    data,
  );
}

/** A copy with one value changed, or removed if it is undefined. */
export function withValueAt(data: unknown, [key, ...rest]: SettingPath, value: unknown): unknown {
  if (key === undefined) return value;
  const member = withValueAt(valueAt(data, [key]), rest, value);
  if (typeof key === "string") return { ...(isRecord(data) && data), [key]: member };
  return (Array.isArray(data) ? data : []).toSpliced(key, 1, ...(member === undefined ? [] : [member]));
}

/** The order of keys does not count. Nor does a member that is null or empty, which some syntaxes cannot tell from none. */
export function isSameValue(one: unknown, other: unknown): boolean {
  return canonical(one) === canonical(other);
}

export function isEmptyValue(value: unknown): boolean {
  return canonical(value) === "";
}

function canonical(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) return value.length === 0 ? "" : `[${value.map(canonical).join()}]`;
  // A number among a server's arguments is read as text.
  if (typeof value !== "object" || value instanceof Date) return JSON.stringify((value as string).toString());
  const members = Object.entries(value)
    .map(([key, member]) => [JSON.stringify(key), canonical(member)])
    .filter(([, text]) => text !== "")
    .map((pair) => pair.join(":"));
  return members.length === 0 ? "" : `{${members.sort().join()}}`;
}
