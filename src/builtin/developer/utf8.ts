function isContinuation(byte: number | undefined): boolean {
  return byte !== undefined && (byte & 0xc0) === 0x80;
}

function lastCharacterAt(bytes: Buffer): number {
  let index = bytes.length - 1;
  while (index > bytes.length - 4 && isContinuation(bytes[index])) index--;
  return index;
}

/** Without the start of a character that the end cuts through. */
export function wholeAtEnd(bytes: Buffer): Buffer {
  const lead = lastCharacterAt(bytes);
  const first = bytes[lead] ?? 0;
  const width = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
  return lead + width > bytes.length ? bytes.subarray(0, lead) : bytes;
}

/** Without the rest of a character that the start cuts through. */
export function wholeAtStart(bytes: Buffer): Buffer {
  let start = 0;
  while (start < 3 && isContinuation(bytes[start])) start++;
  return bytes.subarray(start);
}
