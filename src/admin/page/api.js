// Requests to the gateway. Addresses are relative, so that the page also works under a proxy's prefix.
const ANSWER_MS = 20_000;
const RETRY_MS = 2000;

let token;

export function useToken(given) {
  token = given;
}

/** Throws an error with the gateway's own message and the `status`, if it answered. */
export async function request(method, route, { body, signal = AbortSignal.timeout(ANSWER_MS) } = {}) {
  const response = await fetch(route, {
    method,
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    // The browser's cache would make tabs that ask for the same route wait for each other.
    cache: "no-store",
    signal,
    ...(body && { body: JSON.stringify(body) }),
  }).catch(() => {
    throw new Error("The gateway cannot be reached.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => undefined);
  const message = answer?.error?.message ?? `The gateway answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const get = async (route) => (await request("GET", route)).json();

/** Makes a change, and gives the error if it fails. */
export const attempt = (method, route, options) =>
  request(method, route, options).then(
    () => undefined,
    (error) => error,
  );

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const waitToRetry = () => sleep(RETRY_MS);
