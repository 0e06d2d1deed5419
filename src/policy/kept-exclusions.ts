// The earlier texts of an ignore file that a command has lifted patterns from. They bind until the user saves the file.
import { rmSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { digestOf } from "../digest.js";
import { contentOf, hasEntry, isFolder, stampOf } from "../platform/files.js";
import { readableNamesIn } from "../platform/real-path.js";
import type { DiskView } from "../platform/remembered.js";
import { writePrivateFile } from "../store/files.js";

const FOLDER = "kept-exclusions";
/** The oldest are kept, since a command could otherwise push the user's text out. */
const MAX_TEXTS = 8;
const MAX_RECORDS = 1000;

/** `stamp` is of the file as the command left it. */
const schema = z.object({ version: z.literal(1), file: z.string(), stamp: z.string(), texts: z.array(z.base64()) });
type KeptRecord = z.output<typeof schema>;

/** Whether there are any at all. Nearly always there are none, and then no file need be asked about. */
export function hasKeptExclusions(stateDir: string, disk?: DiskView): boolean {
  return hasEntry(stateDir, FOLDER, disk);
}

export function keptExclusions(stateDir: string, file: string): Buffer[] {
  const record = hasKeptExclusions(stateDir) ? read(recordOf(stateDir, file)) : undefined;
  return record && isInForce(record) ? record.texts.map((text) => Buffer.from(text, "base64")) : [];
}

/** The ignore files, wherever they are, that have kept texts. */
export function filesWithKeptExclusions(stateDir: string): string[] {
  return recordsIn(stateDir).flatMap((each) => read(each)?.file ?? []);
}

export async function keepExclusions(
  stateDir: string,
  file: string,
  stamp: string,
  texts: readonly Buffer[],
): Promise<void> {
  const records = recordsIn(stateDir);
  const lapsed = records.filter((each) => !isInForce(read(each)));
  for (const each of lapsed) rmSync(each, { force: true });
  if (records.length - lapsed.length >= MAX_RECORDS) throw new Error(`${file} lost patterns, which could not be kept`);
  const distinct = [...new Set(texts.map((text) => text.toString("base64")))].slice(0, MAX_TEXTS);
  const record: KeptRecord = { version: 1, file, stamp, texts: distinct };
  await writePrivateFile(recordOf(stateDir, file), JSON.stringify(record));
}

function recordsIn(stateDir: string): string[] {
  const names = hasKeptExclusions(stateDir) ? readableNamesIn(path.join(stateDir, FOLDER)) : [];
  return names.filter((name) => name.endsWith(".json")).map((name) => path.join(stateDir, FOLDER, name));
}

function recordOf(stateDir: string, file: string): string {
  return path.join(stateDir, FOLDER, `${digestOf(file)}.json`);
}

function isInForce(record: KeptRecord | undefined): boolean {
  return record !== undefined && record.stamp === stampOf(record.file) && isFolder(path.dirname(record.file));
}

function read(recordFile: string): KeptRecord | undefined {
  try {
    return schema.parse(JSON.parse(String(contentOf(recordFile))));
  } catch {
    return undefined;
  }
}
