/** The text of a settings file that was saved as UTF-16, with or without a byte-order mark. Else `undefined`. */
export function utf16TextOf(bytes: Buffer): string | undefined {
  const mark = bytes.toString("hex", 0, 2);
  // Without a mark, UTF-16 shows in the zero half of an ASCII character. A stray NUL is too rare to pass for that.
  const zero = bytes.indexOf(0);
  const isMarked = mark === "fffe" || mark === "feff";
  if (!isMarked && (zero < 0 || (zero > 1 && zero === bytes.lastIndexOf(0)))) return undefined;
  const isLittleEndian = isMarked ? mark === "fffe" : zero % 2 === 1;
  return new TextDecoder(isLittleEndian ? "utf-16le" : "utf-16be").decode(bytes.subarray(0, bytes.length & ~1));
}
