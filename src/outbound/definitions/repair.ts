// Holds JSON to a shape. It works on source text, so whatever needs no repair stays exactly as its server wrote it.
import { scan } from "../../protocol/json.js";
import { objectText, rawMember } from "../../protocol/members.js";

/** Thrown for a fault that has no plain repair. Its message says what the fault is. */
export class BeyondRepair extends Error {}

/**
 * Gives a value's text, repaired if need be, or nothing if the value must be left out. Each repair is described in
 * `notes`, where `path` names the value.
 */
export type Shape = (text: string, path: string, notes: string[]) => string | undefined;

/** The same as a `Shape`, but it is also asked about a member that is missing. */
export type Needed = (text: string | undefined, path: string, notes: string[]) => string;

const MAX_SHOWN = 40;

/** Says what stands at a path, as in "description is null". */
export function described(text: string | undefined, path: string): string {
  if (text === undefined) return `${path} is missing`;
  return `${path} is ${text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text}`;
}

/** Notes a repair, and gives its result. */
export function replaced<Text extends string | undefined>(by: Text, fault: string, notes: string[]): Text {
  notes.push(`${fault}, so it is ${by === undefined ? "left out" : `taken as ${by}`}`);
  return by;
}

export function where(accepts: (text: string) => boolean): Shape {
  return (text, path, notes) => (accepts(text) ? text : replaced(undefined, described(text, path), notes));
}

export const string = where((text) => text.startsWith('"'));
export const boolean = where((text) => text === "true" || text === "false");
export const anyObject = where((text) => text.startsWith("{"));

export function number(min = -Number.MAX_VALUE, max = Number.MAX_VALUE): Shape {
  return where((text) => Number(text) >= min && Number(text) <= max);
}

export function oneOf(...values: string[]): Shape {
  return where((text) => values.includes(JSON.parse(text) as string));
}

export const neededString: Needed = (text, path) => {
  if (!text?.startsWith('"')) throw new BeyondRepair(described(text, path));
  return text;
};

/** For a part that the whole can do without. */
export function dispensable(shape: Shape): Shape {
  return (text, path, notes) => {
    const own: string[] = [];
    try {
      const repaired = shape(text, path, own);
      for (const note of own) notes.push(note);
      return repaired;
    } catch (error) {
      if (!(error instanceof BeyondRepair)) throw error;
      notes.push(`${error.message}, so ${path} is left out`);
      return undefined;
    }
  };
}

export function listOf(element: Shape): Shape {
  return (text, path, notes) => {
    if (!text.startsWith("[")) return replaced(undefined, described(text, path), notes);
    const before = notes.length;
    const kept = (scan(text).elements ?? []).flatMap((each, index) => element(each, `${path}[${index}]`, notes) ?? []);
    return notes.length === before ? text : `[${kept.join(",")}]`;
  };
}

/** Members that neither table names are held to `rest`, or pass as they are. */
export function object(optional: Record<string, Shape>, needed: Record<string, Needed> = {}, rest?: Shape): Shape {
  const shapes = new Map<string, Shape>([...Object.entries(optional), ...Object.entries(needed)]);
  return (text, path, notes) => {
    if (!text.startsWith("{")) return replaced(undefined, described(text, path), notes);
    const before = notes.length;
    const pathOf = (key: string): string => (path === "" ? key : `${path}.${key}`);
    const { members = [] } = scan(text);
    const added = Object.entries(needed)
      .filter(([name]) => !members.some(({ key }) => key === name))
      .map(([key, shape]) => rawMember(key, shape(undefined, pathOf(key), notes)));
    const kept = members.flatMap((each) => {
      const shape = shapes.get(each.key) ?? rest;
      const repaired = shape ? shape(each.text, pathOf(each.key), notes) : each.text;
      return repaired === each.text ? each : repaired === undefined ? [] : rawMember(each.key, repaired);
    });
    return notes.length === before ? text : objectText([...added, ...kept]);
  };
}
