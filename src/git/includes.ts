import path from "node:path";
import { contentOf } from "../platform/files.js";
import { expandHome } from "../platform/paths.js";
import { realPathOrSame } from "../platform/real-path.js";
import { resolveFrom } from "./repository.js";

const MAX_INCLUDES = 32;
const INCLUDE_SECTION = /^\s*\[include(?:if\b.*)?\]([^]*?)(?=^\s*\[|$(?![^]))/gim;
const INCLUDED_PATH = /^\s*path\s*=\s*(?:"([^"\n]*)"|([^#;\n]*))/gim;

/** The real paths of the files that a configuration includes, at any depth, whether or not they exist. */
export function includedBy(configFile: string): string[] {
  const files = [configFile];
  for (const file of files) {
    for (const [, section = ""] of contentOf(file)?.toString().matchAll(INCLUDE_SECTION) ?? []) {
      for (const [, quoted, bare = ""] of section.matchAll(INCLUDED_PATH)) {
        const included = realPathOrSame(resolveFrom(path.dirname(file), expandHome(quoted ?? bare.trim())));
        if (files.length <= MAX_INCLUDES && !files.includes(included)) files.push(included);
      }
    }
  }
  return files.slice(1);
}
