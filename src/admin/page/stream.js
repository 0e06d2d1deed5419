// One event stream for all tabs. A browser opens only six connections to a host, so with a stream in each tab, six tabs
// would leave none for anything else. The tab that holds the lock reads the stream, and passes it on to the others.
import { request, waitToRetry } from "./api.js";

/** The gateway sends something at least every 15 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 40_000;
/** Gateways under different prefixes of one proxy share an origin. */
const NAME = `workgate ${new URL(".", location.href).pathname}`;

/**
 * Calls `onEvent(name, data)` for the gateway's events, and with `lost` and a reason whenever there is no stream.
 * Resolves with the error once the gateway refuses this tab's token.
 */
export function follow(onEvent) {
  // Browsers have locks only on HTTPS and on loopback. Elsewhere each tab reads for itself.
  const channel = navigator.locks && new BroadcastChannel(NAME);
  const locks = navigator.locks ?? { request: (_name, _options, run) => run() };
  let turn, silence, resolve;

  function hear(events) {
    clearTimeout(silence);
    silence = setTimeout(takeOver, SILENCE_MS);
    for (const [name, data] of events) onEvent(name, data);
  }

  function tell(events) {
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- A channel has no target.
    channel?.postMessage(events);
    hear(events);
  }

  /** A new stream begins with the gateway's whole state, which is what a new tab needs too. */
  function takeOver() {
    hear([["lost"]]);
    queue({ steal: true });
  }

  function queue({ steal }) {
    turn?.abort();
    const { signal } = (turn = new AbortController());
    locks
      .request(NAME, steal ? { steal } : { signal }, () => relay(signal))
      .catch(() => signal.aborted || queue({ steal: false }));
  }

  async function relay(signal) {
    if (!signal.aborted) tell([["lost"]]);
    while (!signal.aborted) {
      const error = await read(signal, tell).catch((failure) => failure);
      if (signal.aborted) return;
      tell([["lost", error?.message ?? "The gateway closed the connection."]]);
      if (error?.status === 401 || error?.status === 403) return stop(error);
      await waitToRetry();
    }
  }

  function stop(error) {
    clearTimeout(silence);
    channel?.close();
    turn.abort();
    resolve(error);
  }

  channel?.addEventListener("message", ({ data }) => hear(data));
  takeOver();
  return new Promise((given) => (resolve = given));
}

/** Resolves when the stream ends. `EventSource` will not do, since it cannot send a token in a header. */
async function read(signal, onEvents) {
  const { body } = await request("GET", "v1/events", { signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined || signal.aborted) return;
    const texts = (rest + value).split("\n\n");
    rest = texts.pop();
    const found = texts.map((text) => /^event: (\w+)\ndata: (.*)$/s.exec(text)).filter(Boolean);
    onEvents(found.map(([, name, data]) => [name, JSON.parse(data)]));
  }
}
