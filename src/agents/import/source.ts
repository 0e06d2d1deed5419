import fs from "node:fs";
import path from "node:path";
import { parse as parseToml, TomlError } from "smol-toml";
import { isMap, isPair, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { messageOf, UsageError } from "../../errors.js";
import { parseJsonc, STRING_VALUED_KEYS } from "../../config/jsonc.js";
import { JSON_TOKENS, readSavedText } from "../../config/saved-text.js";
import { Fields } from "./fields.js";

export type Syntax = "json" | "toml" | "yaml";

/** Another tool's file. */
export interface Source {
  readonly file: string;
  readonly syntax: Syntax;
  readonly top: Fields;
}

/** Errors give the line but never its text, which may hold a secret. */
export function readSource(file: string, note: (text: string) => void): Source {
  const text = readSavedText(file);
  const syntax = syntaxOf(file, text);
  return { file, syntax, top: new Fields(parseSettings(text, file, syntax, note), `${file}: `) };
}

export function parseSettings(text: string, file: string, syntax: Syntax, note?: (text: string) => void): unknown {
  return syntax === "json" ? json(text, file, note) : syntax === "toml" ? toml(text, file) : yaml(text, file);
}

/** A further file in which a tool keeps restrictions. One that is missing reads as empty. */
export function readCompanion(file: string, note: (text: string) => void): Fields {
  return fs.existsSync(file) ? readSource(file, note).top : new Fields({}, "");
}

export function syntaxOf(file: string, text: string): Syntax {
  const [, extension = ""] = /\.(json|toml|ya?ml)c?(?:\.|$)/.exec(path.basename(file).toLowerCase()) ?? [];
  if (extension === "json" || extension === "toml") return extension;
  if (extension === "" && /^\s*[{/]/.test(text)) return "json";
  return extension === "" && /^\s*\[mcp_servers\b/m.test(text) ? "toml" : "yaml";
}

function json(text: string, file: string, note?: (text: string) => void): unknown {
  if (text.replace(JSON_TOKENS, (token) => (token.startsWith("/") ? "" : token)).trim() === "") return {};
  const { value, wellFormed, problems } = parseJsonc(text, file);
  if (!wellFormed) throw problems.toError();
  if (problems.any) note?.(`${file} repeats a key. The last one counts, as it does for the tool that reads the file.`);
  return value;
}

function toml(text: string, file: string): unknown {
  try {
    return parseToml(text, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    throw syntaxError(file, text, error.line, error.message.split("\n")[0] ?? "");
  }
}

function yaml(text: string, file: string): unknown {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, merge: true });
  const [fault] = document.errors;
  if (fault) {
    const cause = fault.code.toLowerCase().replaceAll("_", " ");
    throw syntaxError(file, text, lineCounter.linePos(fault.pos[0]).line, `this is not valid YAML (${cause})`);
  }
  visit(document, {
    Scalar(_, node, ancestors) {
      const holder = ancestors[ancestors.findLastIndex((above) => isMap(above) || isSeq(above)) - 1];
      const isText = isPair(holder) && isScalar(holder.key) && STRING_VALUED_KEYS.has(holder.key.value);
      if (isText && node.value !== null && typeof node.value !== "symbol") node.value = node.source ?? node.value;
    },
  });
  try {
    return document.toJS();
  } catch (error) {
    throw new UsageError(`${file}: ${messageOf(error)}.`);
  }
}

function syntaxError(file: string, text: string, line: number, cause: string): UsageError {
  const hasOddSpace = /[^\S \t]/.test(text.split("\n")[line - 1] ?? "");
  const hint = hasOddSpace ? " The line holds a no-break space, as text from a web page may. Type a plain one." : "";
  return new UsageError(`${file}:${line}: ${cause}.${hint}`);
}
