import fs from "node:fs/promises";
import { statSync, type BigIntStats } from "node:fs";

const POLL_MS = 250;

/**
 * Calls `onChange` once a save has settled, and returns the function that stops watching.
 * It polls the path, because change events follow the file that was there, not the name: they miss an editor's
 * replacement, a link that is pointed elsewhere, a folder that is made again, and most network disks.
 */
export function watchConfig(file: string, onChange: () => void): () => void {
  let reported = versionNow(file);
  let last = reported;
  let timer: NodeJS.Timeout | undefined;

  function wait(): void {
    timer = setTimeout(() => void fs.stat(file, { bigint: true }).then(versionOf, absent).then(compare), POLL_MS);
    timer.unref();
  }

  function compare(version: string | undefined): void {
    if (timer === undefined) return;
    wait();
    // Waiting for two equal looks passes over a half-written file, and the gap while an editor swaps it.
    const hasSettled = version === last;
    last = version;
    if (!hasSettled || version === reported) return;
    reported = version;
    onChange();
  }

  wait();
  return () => {
    clearTimeout(timer);
    timer = undefined;
  };
}

function versionOf({ dev, ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return [dev, ino, size, mtimeNs, ctimeNs].join();
}

function absent(): undefined {
  return undefined;
}

function versionNow(file: string): string | undefined {
  try {
    return versionOf(statSync(file, { bigint: true }));
  } catch {
    return undefined;
  }
}
