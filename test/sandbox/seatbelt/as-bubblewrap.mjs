// Takes sandbox-exec's arguments, and prints those with which bubblewrap enforces what the model makes of the profile.
// The first two are an unreadable file to use as a mask, and an operation whose denials to ignore.
import fs from "node:fs";
import path from "node:path";
import { compile } from "./model.mjs";

const [mask, ignored, , profile, ...rest] = process.argv.slice(2);
const end = rest.indexOf("--");
const parameters = Object.fromEntries(rest.slice(0, end).map((word) => /^-D([^=]+)=(.*)$/s.exec(word).slice(1)));
const ruling = compile(profile, parameters);
const allows = (operation, request) => operation === ignored || ruling(operation, request);
const accessTo = (place) =>
  allows("file-write-data", { path: place }) ? "write" : allows("file-read-data", { path: place }) ? "read" : "hidden";

const [mounts, anchors, seals] = [[], [], ["--remount-ro", "/"]];
for (const place of Object.values(parameters).sort((one, other) => one.length - other.length)) {
  const stats = fs.lstatSync(place, { throwIfNoEntry: false });
  const [access, around] = [accessTo(place), path.dirname(place) === "/" ? "hidden" : accessTo(path.dirname(place))];
  if (stats === undefined || place === "/dev" || (stats.isSymbolicLink() && around !== "hidden")) continue;
  if (stats.isSymbolicLink()) mounts.push("--symlink", fs.readlinkSync(place), place);
  else if (access === around && access !== "hidden") {
    // A mount point cannot be renamed, also when a later mount covers it.
    if (access === "write" && !allows("file-write-unlink", { path: place })) anchors.push("--bind", place, place);
  } else if (access === "write") for (const list of [anchors, mounts]) list.push("--bind", place, place);
  else if (access === "read") mounts.push("--ro-bind", place, place);
  else if (!stats.isDirectory()) mounts.push("--ro-bind", mask, place);
  else if (around !== "hidden") {
    mounts.push("--tmpfs", place);
    seals.push("--remount-ro", place);
  }
}
const seesOthers = allows("process-info-pidinfo", { target: "others" });
const hasNetwork = allows("network-outbound", { remote: { host: "localhost", port: 1 } });
const words = [
  ["--cap-drop", "ALL", "--dev", "/dev", ...(hasNetwork ? [] : ["--unshare-net"])],
  seesOthers ? ["--bind", "/proc", "/proc"] : ["--unshare-pid", "--proc", "/proc"],
  [...anchors, ...mounts, ...seals, "--chdir", process.cwd(), ...rest.slice(end)],
].flat();
process.stdout.write(words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" "));
