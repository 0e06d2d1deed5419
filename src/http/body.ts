export interface Body {
  /** At most `maxBytes`, from the start of the body. */
  readonly bytes: Buffer;
  /** How many bytes were read. This is more than `maxBytes` if the body was too long. */
  readonly size: number;
}

/**
 * Reads the body of a request or a response, and stops it once it passes `maxBytes`. With `drain`, the rest is read and
 * dropped, so that a client which is still sending gets our answer and not a reset.
 */
export async function readBody(
  body: AsyncIterable<Uint8Array> | null,
  maxBytes: number,
  { drain = false } = {},
): Promise<Body> {
  // One buffer that doubles, because a list of tiny chunks would take many times the limit.
  let bytes = Buffer.alloc(0);
  let size = 0;
  for await (const chunk of body ?? []) {
    const end = Math.min(size + chunk.length, maxBytes);
    if (end > bytes.length) bytes = Buffer.concat([bytes], Math.min(maxBytes, Math.max(end, bytes.length * 2)));
    if (end > size) bytes.set(chunk.subarray(0, end - size), size);
    size += chunk.length;
    if (size > maxBytes && !drain) break;
  }
  return { bytes: bytes.subarray(0, size), size };
}

/** The whole body as UTF-8 text, or `undefined` if it passes `maxBytes`. */
export async function readText(body: AsyncIterable<Uint8Array> | null, maxBytes: number): Promise<string | undefined> {
  const { bytes, size } = await readBody(body, maxBytes);
  return size > maxBytes ? undefined : new TextDecoder().decode(bytes);
}
