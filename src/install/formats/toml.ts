import { stringify } from "smol-toml";
import { type AST, getStaticTOMLValue, parseTOML } from "toml-eslint-parser";
import { isRecord } from "../../protocol/members.js";
import { appendInline, type Brackets, removeMember } from "./brackets.js";
import {
  type Editor,
  insertAt,
  linesOf,
  nested,
  type SettingPath,
  type Span,
  splice,
  withFinalLineBreak,
} from "./editor.js";

/** TOML can spell one value in several places: under headers, with dotted keys, and in inline tables. */
interface Part {
  readonly path: SettingPath;
  readonly node: AST.TOMLTable | AST.TOMLKeyValue;
  /** The path of the table that it is written in. */
  readonly within: SettingPath;
}

export const tomlEditor: Editor = {
  insert(text, path, value, excerpt) {
    const parentPath = path.slice(0, -1);
    const parts = partsOf(parse(text));
    const parent = parts.find((part) => part.path.length === parentPath.length && startsWith(part.path, parentPath));
    if (parent?.node.type === "TOMLKeyValue") {
      const table = parent.node.value as AST.TOMLInlineTable;
      return appendInline(text, bracketsOf(table), assignment(path.slice(-1), value));
    }
    const siblings = parts.filter((part) => startsWith(part.path, parentPath) && part !== parent);
    // A table that dotted keys have made takes further keys only in that form.
    const dotted = siblings.findLast(
      ({ node, within }) => node.type === "TOMLKeyValue" && within.length < parentPath.length,
    );
    if (dotted) {
      const { parent: table } = dotted.node;
      const member = assignment(path.slice(dotted.within.length), value);
      return table.type === "TOMLInlineTable"
        ? appendInline(text, bracketsOf(table), member)
        : below(text, dotted, member);
    }
    if (parent && !isRecord(value)) return below(text, parent, assignment(path.slice(-1), value));
    const tables = excerpt?.text?.trimStart().startsWith("[") ? excerpt.text : stringify(nested(path, value) as object);
    return `${withFinalLineBreak(text)}${/(^|\n\s*\n)$/.test(text) ? "" : "\n"}${withFinalLineBreak(tables)}`;
  },
  replace(text, path, value) {
    const [first] = partsBelow(parse(text), path);
    if (first?.node.type === "TOMLKeyValue" && first.path.length === path.length) {
      return splice(text, spanOf(first.node.value), inline(value));
    }
    return tomlEditor.insert(tomlEditor.remove(text, path), path, value);
  },
  remove(text, path) {
    const last = partsBelow(parse(text), path).at(-1)?.node;
    if (!last) return text;
    if (last.parent.type === "TOMLInlineTable") {
      const index = last.parent.body.indexOf(last as AST.TOMLKeyValue);
      return tomlEditor.remove(removeMember(text, bracketsOf(last.parent), index), path);
    }
    const { start, end } = linesOf(text, spanOf(last));
    // The blank line that set a table apart goes with it, unless it now sets apart what follows.
    const hasSpareLine = text.slice(0, start).endsWith("\n\n") && /^(\n|$)/.test(text.slice(end));
    return tomlEditor.remove(splice(text, { start: hasSpareLine ? start - 1 : start, end }), path);
  },
  excerpt(text, path) {
    const program = parse(text);
    const spans = partsBelow(program, path).map(({ node }) =>
      node.parent.type === "TOMLInlineTable" ? spanOf(node) : linesOf(text, spanOf(node)),
    );
    const comments = program.comments.filter(({ range: [at] }) =>
      spans.some(({ start, end }) => start <= at && at < end),
    );
    return {
      text: spans.map(({ start, end }) => withFinalLineBreak(text.slice(start, end))).join("\n"),
      comments: comments.map(({ value }) => value),
    };
  },
};

function parse(text: string): AST.TOMLProgram {
  return parseTOML(text, { tomlVersion: "1.1" });
}

function partsOf(program: AST.TOMLProgram): Part[] {
  const partsIn = (nodes: readonly Part["node"][], within: SettingPath): Part[] =>
    nodes.flatMap((node) => {
      const path = node.type === "TOMLTable" ? node.resolvedKey : [...within, ...getStaticTOMLValue(node.key)];
      const table = node.type === "TOMLTable" ? node : node.value;
      return [{ path, node, within }, ...("body" in table ? partsIn(table.body, path) : [])];
    });
  return partsIn(program.body[0].body, []);
}

/** The outermost parts that spell the value at a path. */
function partsBelow(program: AST.TOMLProgram, path: SettingPath): Part[] {
  return partsOf(program).filter((part) => startsWith(part.path, path) && !startsWith(part.within, path));
}

function startsWith(path: SettingPath, start: SettingPath): boolean {
  return start.every((key, index) => path[index] === key);
}

function below(text: string, { node }: Part, line: string): string {
  const { end } = linesOf(text, spanOf(node));
  return insertAt(text, end, `${text[end - 1] === "\n" ? "" : "\n"}${line}\n`);
}

function assignment(keys: SettingPath, value: unknown): string {
  return `${keys.map((key) => (/^[\w-]+$/.test(String(key)) ? key : inline(key))).join(".")} = ${inline(value)}`;
}

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (!isRecord(value)) return stringify({ value }).slice("value = ".length).trimEnd();
  const members = Object.entries(value).map(([key, member]) => assignment([key], member));
  return `{ ${members.join(", ")} }`;
}

function spanOf({ range: [start, end] }: AST.TOMLNode): Span {
  return { start, end };
}

function bracketsOf(table: AST.TOMLInlineTable): Brackets {
  return { ...spanOf(table), members: table.body.map(spanOf) };
}
