import fs from "node:fs";
import { hasHeadroom } from "../platform/headroom.js";

const POLL_MS = 250;
const DESCRIPTORS_TO_READ = 8;

/**
 * Calls `onChange` once a save has settled, and returns the function that stops watching.
 * It polls the path, because change events follow the file that was there, not the name: they miss an editor's
 * replacement, a link that is pointed elsewhere, a folder that is made again, and most network disks.
 */
export function watchConfig(file: string, onChange: () => void): () => void {
  let reported = versionNow(file);
  let last = reported;
  let isStopped = false;

  async function poll(): Promise<void> {
    const version = await fs.promises.stat(file, { bigint: true }).then(versionOf, () => undefined);
    if (isStopped) return;
    timer.refresh();
    // Two equal polls are needed, so that a half-written file and the gap while an editor swaps it are skipped.
    const hasSettled = version === last;
    last = version;
    if (!hasSettled || version === reported) return;
    // A save is reported once, so it waits until it can be read.
    if (!hasHeadroom(DESCRIPTORS_TO_READ)) return;
    reported = version;
    onChange();
  }

  const timer = setTimeout(() => void poll(), POLL_MS).unref();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}

function versionOf({ dev, ino, size, mtimeNs, ctimeNs }: fs.BigIntStats): string {
  return [dev, ino, size, mtimeNs, ctimeNs].join();
}

function versionNow(file: string): string | undefined {
  try {
    return versionOf(fs.statSync(file, { bigint: true }));
  } catch {
    return undefined;
  }
}
