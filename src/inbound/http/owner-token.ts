import { randomBytes } from "node:crypto";
import { renameSync } from "node:fs";
import path from "node:path";
import { UsageError } from "../../errors.js";
import { readIfPresent, writePrivateFile } from "../../store/files.js";
import { withFileLock } from "../../store/lock.js";
import type { Log } from "../../telemetry/log.js";

/** The prefix is the format's version, and tells a generated token that was cut short from one that a person wrote. */
const PREFIX = "wgo1_";
const GENERATED = /^wgo1_[\w-]{43}$/;
const FITS_A_HEADER = /^[\x21-\x7e]+$/;
const MIN_HANDWRITTEN_LENGTH = 16;

export function tokenFile(stateDir: string): string {
  return path.join(stateDir, "token");
}

export function givenToken(): string | undefined {
  const given = process.env.WORKGATE_TOKEN?.trim();
  if (given && !FITS_A_HEADER.test(given))
    throw new UsageError("WORKGATE_TOKEN must be visible ASCII without spaces, so that it fits in a header.");
  return given || undefined;
}

/** The owner token if there is one already: `WORKGATE_TOKEN`, else the file's. */
export function knownOwnerToken(stateDir: string): string | undefined {
  const given = givenToken();
  if (given) return given;
  const stored = readIfPresent(tokenFile(stateDir))?.trim() ?? "";
  const isWhole = stored.startsWith(PREFIX)
    ? GENERATED.test(stored)
    : stored.length >= MIN_HANDWRITTEN_LENGTH && FITS_A_HEADER.test(stored);
  return isWhole ? stored : undefined;
}

export async function ensureOwnerToken(stateDir: string, log: Log): Promise<string> {
  const file = tokenFile(stateDir);
  const generate = async (): Promise<string> => {
    if (readIfPresent(file) !== undefined) {
      renameSync(file, `${file}.damaged`);
      log.error("The owner token's file is damaged. It was set aside, and a new token made", { file });
    }
    const token = PREFIX + randomBytes(32).toString("base64url");
    await writePrivateFile(file, `${token}\n`);
    return token;
  };
  return knownOwnerToken(stateDir) ?? withFileLock(file, async () => knownOwnerToken(stateDir) ?? generate());
}
