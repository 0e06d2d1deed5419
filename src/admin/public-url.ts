const WILDCARDS: Readonly<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "[::]": "[::1]" };

/** An address that was listened on, as one that can be connected to. */
export function reachable(address: string): string {
  const url = new URL(address);
  url.hostname = WILDCARDS[url.hostname] ?? url.hostname;
  return url.href;
}

/** `/mcp` by the way that this request came, through any proxy. Only the owner is answered, so its headers are believed. */
export function mcpUrlFor({ url, headers }: Request): string {
  const first = (name: string): string | undefined => headers.get(name)?.split(",")[0]?.trim();
  const forwarded = (key: string): string | undefined =>
    new RegExp(`(?:^|;)\\s*${key}="?([^";]+)`, "i").exec(first("forwarded") ?? "")?.[1] ?? first(`x-forwarded-${key}`);
  const direct = new URL("/mcp", url);
  const scheme = /^https?$/i.exec(forwarded("proto") ?? "")?.[0] ?? direct.protocol.slice(0, -1);
  const host = forwarded("host") ?? first("host") ?? direct.host;
  const prefix = first("x-forwarded-prefix")?.replace(/^\/*/, "/").replace(/\/$/, "") ?? "";
  const address = `${scheme}://${host}${prefix}/mcp`;
  return reachable(URL.canParse(address) ? address : direct.href);
}
