// What can be taken for granted about the file system that holds a path.
import { statfsSync } from "node:fs";

const [EXT4, BTRFS, TMPFS, ZFS, XFS, F2FS, OVERLAY] = [
  0xef53, 0x9123683e, 0x01021994, 0x2fc12fc1, 0x58465342, 0xf2f52010, 0x794c7630,
];

/** Whether every change to a file or to a folder's names moves its `ctime`. Network, FUSE and FAT disks may not. */
export function keepsChangeTimes(place: string): boolean {
  if (process.platform === "darwin") return typeOf(place) === typeOf("/");
  return process.platform === "linux" && [EXT4, BTRFS, TMPFS, ZFS, XFS, F2FS, OVERLAY].includes(typeOf(place));
}

/** Whether a file that is renamed over another reaches the disk before its name does, with no `fsync` asked for. */
export function writesBeforeRenaming(place: string): boolean {
  return process.platform === "linux" && [EXT4, BTRFS, TMPFS, ZFS].includes(typeOf(place));
}

function typeOf(place: string): number {
  try {
    return statfsSync(place).type;
  } catch {
    return NaN;
  }
}
