const NEWLINE = 0x0a;

/** The start of `bytes`, up to and with its `count`th line break. */
export function firstLines(bytes: Buffer, count: number): Buffer {
  if (count >= bytes.length) return bytes;
  let end = 0;
  for (let line = 0; line < count && end < bytes.length; line++) end = bytes.indexOf(NEWLINE, end) + 1 || bytes.length;
  return bytes.subarray(0, end);
}

/** The last `count` lines of `bytes`. A final line break starts no line. */
export function lastLines(bytes: Buffer, count: number): Buffer {
  if (count >= bytes.length) return bytes;
  let start = bytes.length;
  for (let line = 0; line < count && start > 0; line++) start = bytes.subarray(0, start - 1).lastIndexOf(NEWLINE) + 1;
  return bytes.subarray(start);
}
