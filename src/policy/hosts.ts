import { domainToASCII } from "node:url";
import { Failure } from "../errors.js";
import { matchesGlob } from "./glob.js";
import type { Policy } from "./policy.js";

/** Throws `host_not_allowed` unless every list of `policy.hosts` names the URL's host. */
export function checkHost({ hosts }: Policy, url: URL): void {
  const refusing = hosts.find((list) => !list.some((pattern) => namesHost(pattern, url)));
  if (refusing === undefined) return;
  const allowed = refusing.length > 0 ? `allows only ${refusing.join(", ")}` : "is empty";
  throw new Failure("host_not_allowed", `The host '${url.host}' is not allowed: policy.hosts ${allowed}.`, {
    host: url.host,
  });
}

/** A pattern is a name, an address or a glob, with a port if only that one is meant. */
function namesHost(pattern: string, url: URL): boolean {
  const bareAddress = !pattern.startsWith("[") && pattern.split(":").length > 2;
  const [, name = pattern, port] = /^(.*?)(?::(\d+|\*))?$/.exec(bareAddress ? `[${pattern}]` : pattern) ?? [];
  const portUsed = url.port || (url.protocol === "https:" ? "443" : "80");
  if (port !== undefined && !matchesGlob(port, portUsed)) return false;
  const glob = withoutRoot(domainToASCII(name) || name.toLowerCase());
  const host = withoutRoot(url.hostname);
  // `10.0.*` means addresses, and anyone can register `10.0.example.com`.
  if (/^\d[\d.*?]*$/.test(glob) && !/^[\d.]+$/.test(host)) return false;
  return matchesGlob(glob, host);
}

function withoutRoot(name: string): string {
  return name.endsWith(".") ? name.slice(0, -1) : name;
}
