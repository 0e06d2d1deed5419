// How modern MCP mirrors parts of a request in HTTP headers.

const ENCODED = /^=\?base64\?(.*)\?=$/s;
const BASE64 = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/;

/** The member of `params` that `Mcp-Name` repeats. */
export const NAMED_BY: ReadonlyMap<string, string> = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
]);

export function encodeHeader(value: string): string {
  const isPlain = /^[\x20-\x7e]*$/.test(value) && value.trim() === value && !ENCODED.test(value);
  return isPlain ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

/** Gives `undefined` for a header that is absent or malformed. */
export function decodeHeader(header: string | undefined): string | undefined {
  const encoded = header?.startsWith("=?") ? ENCODED.exec(header)?.[1] : undefined;
  if (encoded === undefined) return header === undefined || /[^\t\x20-\x7e]/.test(header) ? undefined : header;
  return BASE64.test(encoded) ? Buffer.from(encoded, "base64").toString() : undefined;
}

export function fitsHeader(value: string): boolean {
  return !/[^\t\x20-\x7e\x80-\xff]/.test(value);
}
