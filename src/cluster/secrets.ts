import { createHmac, hkdfSync } from "node:crypto";
import { seal, unseal } from "../inbound/seal.js";

const FOREVER_MS = Number.MAX_SAFE_INTEGER;

/** The keys that all nodes derive from the owner token, which they share. Each use has a key of its own. */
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

  /** The result can be decrypted only with the same `name`, so it cannot be copied to another key in Redis. */
  encrypt(name: string, text: string): string {
    return seal(this.storageKey, name, { state: text }, FOREVER_MS);
  }

  decrypt(name: string, encrypted: string): string | undefined {
    try {
      return unseal(this.storageKey, name, encrypted).state;
    } catch {
      return undefined;
    }
  }

  /** The token that other nodes must send to the node with this epoch. It stops working when the epoch ends. */
  nodeTokenFor(epoch: string): string {
    return `${epoch}.${createHmac("sha256", this.nodeKey).update(epoch).digest("base64url")}`;
  }
}
