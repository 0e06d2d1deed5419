import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { INVALID_PARAMS, RpcError } from "../protocol/message.js";

/** A server's own `requestState` as source text, or the ticket of a call that waits here. */
export interface Sealed {
  readonly state?: string | undefined;
  /** Where the server was when it asked. */
  readonly workingDir?: string | undefined;
  readonly ticket?: string | undefined;
}

const PREFIX = "wg1.";
const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** The result opens only with the same key and `binding`, and only for `lifeMs`. */
export function seal(key: Buffer, binding: string, content: Sealed, lifeMs: number): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.from(binding));
  const body = [cipher.update(JSON.stringify({ ...content, expiresAt: Date.now() + lifeMs })), cipher.final()];
  return PREFIX + Buffer.concat([nonce, cipher.getAuthTag(), ...body]).toString("base64url");
}

export function unseal(key: Buffer, binding: string, sealed: string | undefined): Sealed {
  try {
    const bytes = Buffer.from(sealed?.slice(PREFIX.length) ?? "", "base64url");
    // The decoder skips what it does not know, so only the one spelling is taken.
    if (sealed !== PREFIX + bytes.toString("base64url")) throw badState();
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(binding)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString();
    const content = JSON.parse(text) as Sealed & { expiresAt: number };
    if (Date.now() < content.expiresAt) return content;
  } catch {}
  throw badState();
}

export function badState(): RpcError {
  return new RpcError(
    INVALID_PARAMS,
    "This requestState has expired, has been used, or belongs to another session or call. Send the call afresh, without it.",
  );
}
