// What listens in a network namespace, as Linux shows it from outside.
import { readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { endianness } from "node:os";
import { errnoOf } from "../errors.js";
import { attempt } from "../platform/files.js";
import { hasProc, systemOutput } from "../platform/process-table.js";
import { readableNamesIn } from "../platform/real-path.js";
import { parseTarget, type Target } from "../policy/network.js";

/** A line of /proc/net/tcp, for its address, its port and its socket's number. */
const LISTENING = /^ *\d+: ([\dA-F]+):([\dA-F]{4}) \S+ 0A (?: *\S+ ){5} *(\d+)/gm;

/** Each port that is listened on, with the addresses at which to try it. */
export async function listenersOf(pid: number): Promise<Map<number, string[]>> {
  const listeners = new Map<number, string[]>();
  for (const [, address = "", digits = ""] of (await readBoth(pid, "tcp")).matchAll(LISTENING)) {
    const port = Number.parseInt(digits, 16);
    listeners.set(port, [...new Set([...(listeners.get(port) ?? []), ...addressesFor(address)])]);
  }
  return listeners;
}

/** The addresses and ports on which these processes listen in the machine's own network. */
export async function listenersAmong(pids: readonly number[]): Promise<Target[]> {
  if (!hasProc) return listenersFromLsof(pids);
  const held = new Set(
    pids.flatMap((pid) =>
      readableNamesIn(`/proc/${pid}/fd`).map((name) => attempt(() => readlinkSync(`/proc/${pid}/fd/${name}`))),
    ),
  );
  // Listing the machine's sockets is slow, and most commands hold none.
  if (![...held].some((name) => name?.startsWith("socket:"))) return [];
  return [...(await readBoth(process.pid, "tcp")).matchAll(LISTENING)]
    .filter(([, , , socket]) => held.has(`socket:[${socket}]`))
    .map(([, address = "", port = ""]) => ({ host: addressesFor(address)[0] ?? "", port: Number.parseInt(port, 16) }));
}

/** For systems without /proc, such as macOS. */
export async function listenersFromLsof(pids: readonly number[]): Promise<Target[]> {
  const text = await systemOutput("lsof", ["-nPa", "-iTCP", "-sTCP:LISTEN", "-Fn", "-p", pids.join(",")]);
  return [...text.matchAll(/^n(.+)/gm)].flatMap(([, name = ""]) => parseTarget(name.replace("*", "127.0.0.1")) ?? []);
}

/** A text that changes when a socket opens or closes. It is cheap, whereas listing sockets walks the whole machine's table. */
export async function socketCountOf(pid: number): Promise<string> {
  return (await readBoth(pid, "sockstat")).match(/^TCP6?: inuse \d+/gm)?.join() ?? "";
}

async function readBoth(pid: number, name: string): Promise<string> {
  const read = (file: string): Promise<string> =>
    readFile(`/proc/${pid}/net/${file}`, "utf8").catch((error: unknown) => {
      // The namespace has ended, or this machine has no IPv6.
      if (["ENOENT", "ESRCH", "EINVAL"].includes(errnoOf(error) ?? "")) return "";
      throw error;
    });
  return (await Promise.all([read(name), read(`${name}6`)])).join("");
}

function addressesFor(hex: string): string[] {
  const bytes = Buffer.from(hex, "hex");
  if (endianness() === "LE") bytes.swap32();
  if (bytes.every((byte) => byte === 0)) return bytes.length === 4 ? ["127.0.0.1"] : ["127.0.0.1", "::1"];
  return [bytes.length === 4 ? bytes.join(".") : bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:")];
}
