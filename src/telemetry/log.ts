import { createRequire } from "node:module";
import type { pino as Pino } from "pino";
import { UsageError } from "../errors.js";
import { printable } from "./printable.js";

const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];
const MOST_BUFFERED_BYTES = 4 << 20;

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
}

/** JSON lines on stderr, or readable ones where that is a terminal. */
export function createLog({ level: fallback = "info", redact = (text) => text }: LogOptions = {}): Log {
  const level = process.env.WORKGATE_LOG_LEVEL?.toLowerCase() || fallback;
  if (!LEVELS.includes(level)) {
    throw new UsageError(`WORKGATE_LOG_LEVEL is "${level}". Set it to one of ${LEVELS.join(", ")}.`);
  }
  const write = (line: string): void => {
    // Some agents never read stderr. Lines are dropped rather than kept for them without bound.
    if (process.stderr.writableLength > MOST_BUFFERED_BYTES) return;
    process.stderr.write(process.stderr.isTTY ? readable(line) : line);
  };
  let logger: ReturnType<typeof Pino> | undefined;
  const at = (name: keyof Log): Write => {
    if (LEVELS.indexOf(name) < LEVELS.indexOf(level)) return () => {};
    return (message, fields = {}) => {
      try {
        logger ??= (createRequire(import.meta.url)("pino") as typeof Pino)(
          { level, base: { pid: process.pid } },
          { write },
        );
      } catch {
        // The first line may be about having no descriptors left, and loading needs one.
        return;
      }
      // Only text is redacted, so that a secret such as "level" or "1234" cannot break the line's own syntax.
      const clean = JSON.stringify(fields, (_key, value: unknown) =>
        typeof value === "string" ? redact(value) : value,
      );
      logger[name](JSON.parse(clean) as object, redact(message));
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
