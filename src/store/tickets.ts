import { FifoMap } from "toad-cache";

export const TICKET_MS = 120_000;
const MAX_TICKETS = 64;

/** The tokens that sign-in links stand for. Each can be taken once, within `TICKET_MS`. */
export interface Tickets {
  keep(key: string, token: string): Promise<void>;
  take(key: string): Promise<string | undefined>;
}

export class LocalTickets implements Tickets {
  private readonly tokens = new FifoMap<string>(MAX_TICKETS, TICKET_MS);

  async keep(key: string, token: string): Promise<void> {
    this.tokens.set(key, token);
  }

  async take(key: string): Promise<string | undefined> {
    const token = this.tokens.get(key);
    this.tokens.delete(key);
    return token;
  }
}
