import { createRequire } from "node:module";
import type { pino as Pino } from "pino";
import { UsageError } from "../errors.js";
import { printable } from "./printable.js";

const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];
const MAX_BUFFERED_BYTES = 4 << 20;

type Write = (message: string, fields?: Readonly<Record<string, unknown>>) => void;

export interface Log {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
}

export interface LogOptions {
  /** The level when `WORKGATE_LOG_LEVEL` is not set. */
  readonly level?: "info" | "warn" | "error" | "silent";
  readonly redact?: (text: string) => string;
  /** Takes the lines in place of stderr. It gets every level, unless `WORKGATE_LOG_LEVEL` is set. */
  readonly logger?: Log | undefined;
}

/** JSON lines on stderr, or readable ones where that is a terminal. */
export function createLog({ level: fallback = "info", redact = (text) => text, logger }: LogOptions = {}): Log {
  const level = process.env.WORKGATE_LOG_LEVEL?.toLowerCase() || (logger ? "debug" : fallback);
  if (!LEVELS.includes(level)) {
    throw new UsageError(`WORKGATE_LOG_LEVEL is "${level}". Set it to one of ${LEVELS.join(", ")}.`);
  }
  const write = (line: string): void => {
    // Some agents never read stderr. Lines are dropped rather than kept for them without bound.
    if (process.stderr.writableLength > MAX_BUFFERED_BYTES) return;
    process.stderr.write(process.stderr.isTTY ? readable(line) : line);
  };
  let pino: ReturnType<typeof Pino> | undefined;
  const at = (name: keyof Log): Write => {
    if (LEVELS.indexOf(name) < LEVELS.indexOf(level)) return () => {};
    return (message, given = {}) => {
      // Only text is redacted, so that a secret such as "level" or "1234" cannot break the line's own syntax.
      const clean = JSON.stringify(given, (_key, value: unknown) =>
        typeof value === "string" ? redact(value) : value,
      );
      const fields = JSON.parse(clean) as Record<string, unknown>;
      try {
        if (logger) return logger[name](redact(message), fields);
        pino ??= (createRequire(import.meta.url)("pino") as typeof Pino)(
          { level, base: { pid: process.pid } },
          { write },
        );
        pino[name](fields, redact(message));
      } catch {
        // A host's logger may fail, and so may loading pino, if the first line is about having no descriptors left.
      }
    };
  };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

function readable(line: string): string {
  const {
    level,
    time,
    msg,
    pid: _pid,
    ...fields
  } = JSON.parse(line) as { level: number; time: number; msg: string; pid: number };
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const clock = new Date(time).toTimeString().slice(0, 8);
  return `${clock} ${LEVELS[level / 10 - 1]?.padEnd(5)} ${printable(msg + details.join(""))}\n`;
}
