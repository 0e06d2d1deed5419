import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** Decodes UTF-8, or what a byte-order mark says. The mark is dropped, and bytes that are not valid become U+FFFD. */
export function textOf(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, "utf-8");
}
