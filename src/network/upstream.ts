// A company's proxy, as the gateway's own variables name it. Its credentials go to it, and nowhere else.
import { isIP } from "node:net";
import { unescape } from "node:querystring";
import { parseAllowEntry, parseTarget, type Target } from "../policy/network.js";
import { inRanges, rangesOf } from "./addresses.js";

export const LOCALHOST: readonly string[] = ["localhost", "127.0.0.1", "::1"];

export interface UpstreamProxy extends Target {
  readonly isSecure: boolean;
  readonly headers: { readonly "Proxy-Authorization"?: string };
}

/** The proxy through which a target is reached, if any. For a tunnel, `scheme` is `https`. */
export function upstreamFor(
  target: Target,
  scheme: "http" | "https",
  env: Readonly<NodeJS.ProcessEnv>,
): UpstreamProxy | undefined {
  const read = (name: string): string => env[name] || env[name.toUpperCase()] || "";
  const variable = [`${scheme}_proxy`, "all_proxy"].find(read);
  // To a company's proxy, localhost would mean its own machine.
  if (variable === undefined || LOCALHOST.includes(target.host) || isExempt(target, read("no_proxy"))) return undefined;
  const written = read(variable);
  const text = written.includes("://") ? written : `http://${written}`;
  const url = /^https?:/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  const isSecure = url?.protocol === "https:";
  const proxy = url && parseTarget(url.host, isSecure ? 443 : 80);
  if (!proxy) throw new Error(`the gateway's ${variable.toUpperCase()} is not an http:// or https:// URL`);
  const credentials = Buffer.from(unescape(`${url.username}:${url.password}`)).toString("base64");
  const headers = url.username || url.password ? { "Proxy-Authorization": `Basic ${credentials}` } : {};
  return { ...proxy, isSecure, headers };
}

/** As for curl, a name covers its subdomains, and an address may be a range. */
function isExempt({ host, port }: Target, noProxy: string): boolean {
  const written = noProxy.split(/[\s,]+/);
  return (
    inRanges(rangesOf(written), host) ||
    written
      .flatMap((entry) => parseAllowEntry(entry.replace(/^\*?\./, "")) ?? [])
      .filter((entry) => entry.port === undefined || entry.port === port)
      .some((entry) => entry.host === "*" || entry.host === host || (!isIP(host) && host.endsWith(`.${entry.host}`)))
  );
}
