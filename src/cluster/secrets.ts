import { createHmac, hkdfSync } from "node:crypto";
import { seal, unseal } from "../frontend/seal.js";

const FOR_EVER_MS = Number.MAX_SAFE_INTEGER;

/** All that nodes can do because they share the owner token. Each use has a key of its own. */
export class Secrets {
  /** Tells whether two nodes have the same token, and is of no other use. */
  readonly fingerprint: string;
  private readonly storageKey: Buffer;
  private readonly nodeKey: Buffer;

  constructor(ownerToken: string) {
    const keyFor = (use: string): Buffer => Buffer.from(hkdfSync("sha256", ownerToken, "", `workgate ${use}`, 32));
    this.fingerprint = keyFor("fingerprint").toString("hex");
    this.storageKey = keyFor("storage");
    this.nodeKey = keyFor("nodes");
  }

  /** The result opens only for the same `place`, so it cannot be copied to another key. */
  encrypt(place: string, text: string): string {
    return seal(this.storageKey, place, { state: text }, FOR_EVER_MS);
  }

  decrypt(place: string, encrypted: string): string | undefined {
    try {
      return unseal(this.storageKey, place, encrypted).state;
    } catch {
      return undefined;
    }
  }

  /** What one node shows another. It is good only while that node's term lasts. */
  passFor(term: string): string {
    return `${term}.${createHmac("sha256", this.nodeKey).update(term).digest("base64url")}`;
  }
}
