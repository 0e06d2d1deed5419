// Turns a view into a profile for macOS's sandbox-exec. It reads nothing and changes nothing.
import path from "node:path";
import { isInside } from "../../platform/paths.js";
import { foldersAbove } from "../../platform/real-path.js";
import type { Access } from "../../policy/places.js";
import { accessUnder, type Rule, type View } from "../view.js";

/** A longer string would make the whole profile void. */
const MAX_STRING_BYTES = 1024;

export interface Profile {
  readonly text: string;
  /** Every path is one of these, so that no name can be read as a rule. */
  readonly parameters: Readonly<Record<string, string>>;
}

const filters = (kind: string, names: string): string =>
  names
    .trim()
    .split(/\s+/)
    .map((name) => `(${kind} "${name}")`)
    .join(" ");

/**
 * What ordinary programs need. The keychain, Apple events and Launch Services stay closed, as do others' variables. So does
 * dirhelper: `mktemp` and Apple's libraries take $TMPDIR only when it does not name the user's shared temporary folder.
 * XPC helpers would run outside the profile, and `default` may not cover them.
 */
const BASE = `(version 1)
(deny default)
(allow process-fork)
(allow signal (target same-sandbox))
(deny process-info*)
(deny mach-lookup (xpc-service-name-prefix ""))
(allow process-info* (target same-sandbox))
(allow sysctl-read ${filters("sysctl-name-prefix", "hw. machdep.cpu. kern.os kern.proc.pid. kern.proc.pgrp. kern.sysv. net.routetable.")}
  ${filters(
    "sysctl-name",
    `kern.argmax kern.boottime kern.hostname kern.maxfiles kern.maxfilesperproc kern.maxproc kern.ngroups kern.secure_kernel
    kern.usrstack64 kern.version sysctl.proc_cputype sysctl.proc_translated vm.loadavg`,
  )})
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow mach-lookup ${filters(
  "global-name",
  `com.apple.system.opendirectoryd.libinfo com.apple.system.opendirectoryd.membership
  com.apple.system.notification_center com.apple.system.logger com.apple.logd com.apple.FSEvents
  com.apple.PowerManagement.control`,
)})
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow ipc-posix-sem)
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.shm."))
(allow system-socket (socket-domain AF_UNIX))
(allow pseudo-tty)`;

/**
 * These come after the places, since the last rule that matches wins. The two denials at the end are ways to change a file
 * through a descriptor for reading, and to copy a folder with the hidden files in it.
 */
const DEVICES_AND_GUARDS = `(allow file-read* ${filters("literal", "/ /dev/random /dev/urandom /dev/autofs_nowait")})
(allow file-read-metadata (literal "/dev"))
(allow file-read* file-write* file-ioctl (subpath "/dev/fd")
  ${filters("literal", "/dev/null /dev/zero /dev/tty /dev/ptmx /dev/stdin /dev/stdout /dev/stderr /dev/dtracehelper")}
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(deny system-fcntl (fcntl-command 80 110))
(deny file-clone (vnode-type DIRECTORY))`;

/**
 * Checking a certificate also fetches what it names, so these are for sessions that may reach any host. The system's
 * libcurl asks the second.
 */
const TRUST = `(allow mach-lookup ${filters("global-name", "com.apple.trustd.agent com.apple.TrustEvaluationAgent")})`;
const WHOLE_NETWORK = `(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup ${filters(
  "global-name",
  "com.apple.SystemConfiguration.DNSConfiguration com.apple.SystemConfiguration.configd com.apple.networkd com.apple.ocspd",
)})
${TRUST}`;

/** As on Linux, a socket can be connected to where it can be read, and made where a file can. */
const RIGHTS = {
  read: (verdict: string, place: string) => [
    `(${verdict} file-read* file-map-executable process-exec* ${place})`,
    `(${verdict} network-outbound (remote unix-socket ${place}))`,
  ],
  write: (verdict: string, place: string) => [
    `(${verdict} file-write* file-ioctl ${place})`,
    `(${verdict} network-bind network-inbound (local unix-socket ${place}))`,
  ],
};

/** `proxyPort` is on the machine's loopback, and counts under a list of hosts. Throws for a path that is too long. */
export function profileOf(view: View, proxyPort: number | undefined): Profile {
  const names = new Map<string, string>();
  const filter = (kind: "subpath" | "literal", place: string): string => {
    if (Buffer.byteLength(place) > MAX_STRING_BYTES) throw new Error(`${place.slice(0, 100)}… is too long for a rule`);
    if (!names.has(place)) names.set(place, `P${names.size}`);
    return `(${kind} (param "${names.get(place)}"))`;
  };
  // A rule with no filter would match everything.
  const forEach = (start: string, places: readonly string[]): string[] =>
    places.length === 0
      ? []
      : [`(${start}\n  ${[...new Set(places)].map((place) => filter("literal", place)).join("\n  ")})`];
  const isOwn = (rule: Rule): boolean => isInside(view.ownFolder, rule.path);
  const { rules } = view;
  const lines = [BASE];
  const fixed: string[] = [];

  for (const rule of rules.filter((each) => each.kind !== "link" && !isOwn(each))) {
    const above = view.ruleAbove(rule.path);
    const [around, access] = [accessUnder(above), accessUnder(rule)];
    for (const right of ["read", "write"] as const) {
      if (permits(access, right) === permits(around, right)) continue;
      lines.push(...RIGHTS[right](permits(access, right) ? "allow" : "deny", filter("subpath", rule.path)));
    }
    // Rules go by name, so renaming a folder above a guarded path would carry that out from under its rule.
    if (access === "write") fixed.push(rule.path);
    else fixed.push(...[...foldersAbove(rule.path)].filter((folder) => view.accessTo(folder) === "write"));
  }

  const own = rules.filter(isOwn).flatMap((rule) => ("source" in rule ? [rule.path, rule.source] : rule.path));
  for (const place of own) lines.push(...RIGHTS.read("allow", filter("subpath", place)));
  // To follow a path, a program examines each step of it. Git also has to see that a masked file is still there.
  const steps = [...rules.map((rule) => rule.path), ...own].flatMap((place) => [place, ...foldersAbove(place)]);
  lines.push(
    ...forEach(
      "allow file-read-metadata",
      steps.filter((step) => step !== path.sep && view.accessTo(step) === "hidden"),
    ),
    ...forEach("deny file-write-unlink", fixed),
    ...networkRules(view, proxyPort),
    DEVICES_AND_GUARDS,
  );
  return { text: lines.join("\n"), parameters: Object.fromEntries([...names].map(([place, name]) => [name, place])) };
}

function permits(access: Access, right: "read" | "write"): boolean {
  return access === "write" || access === right;
}

/** The loopback is the machine's, so under a list of hosts nothing may listen, and no name is looked up. */
function networkRules({ network }: View, proxyPort: number | undefined): string[] {
  if (typeof network === "boolean") return network ? [WHOLE_NETWORK] : [];
  const ports = [proxyPort ?? [], network.localPorts].flat();
  return [
    ...ports.map((port) => `(allow network-outbound (remote ip "localhost:${port}"))`),
    ...(network.allow.every((list) => list.includes("*")) ? [TRUST] : []),
  ];
}
