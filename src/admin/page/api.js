// Addresses are relative, so that the page also works under a proxy's prefix.

/** The gateway sends something at least every 15 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 40_000;
const ANSWER_MS = 20_000;

export class Api {
  constructor(token) {
    this.token = token;
  }

  /** Throws an error with the gateway's own message and the `status`, if it answered. */
  async request(route, body, signal = AbortSignal.timeout(ANSWER_MS)) {
    const response = await fetch(route, {
      headers: { authorization: `Bearer ${this.token}`, "content-type": "application/json" },
      signal,
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    }).catch(() => {
      throw new Error("The gateway cannot be reached.");
    });
    if (response.ok) return response;
    const answer = await response.json().catch(() => undefined);
    const message = answer?.error?.message ?? `The gateway answered with status ${response.status}.`;
    throw Object.assign(new Error(message), { status: response.status });
  }

  async json(route) {
    return (await this.request(route)).json();
  }

  /** Resolves when the stream ends. `EventSource` will not do, since it cannot send a token in a header. */
  async follow(onEvent) {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let timer = watch();
    try {
      const { body } = await this.request("v1/events", undefined, silence.signal);
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = ""; ; ) {
        const { value } = await reader.read().catch(() => ({}));
        if (value === undefined) return;
        clearTimeout(timer);
        timer = watch();
        const events = (rest + value).split("\n\n");
        rest = events.pop();
        for (const event of events) {
          const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(event) ?? [];
          if (name) onEvent(name, JSON.parse(data));
        }
      }
    } finally {
      clearTimeout(timer);
      silence.abort();
    }
  }
}
