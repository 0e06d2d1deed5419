import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { createToolset } from "../../../src/builtin/developer/http/index.js";
import { send } from "../../../src/builtin/developer/http/send.js";
import { NO_LIMIT } from "../../../src/protocol/agent-habits.js";
import { caller, confined, toolsetOptions } from "../../support/bundled.js";

const LOOPBACK = { hosts: ["127.0.0.1"] };

async function serve(respond: http.RequestListener = (_request, response) => response.end("hello")) {
  const seen = [];
  const server = http.createServer(async (request, response) => {
    const entry = { method: request.method, headers: request.headers, body: await text(request), closed: false };
    seen.push(entry);
    response.on("close", () => (entry.closed = true));
    respond(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { seen, host, url: `http://${host}/` };
}

const redirecting = (status: number, location: string) =>
  serve((request, response) => response.writeHead(request.url === "/" ? status : 200, { location }).end());

function requester(policy: object = LOOPBACK) {
  const call = caller(createToolset(toolsetOptions), confined(policy).confinement);
  return async (input: object, options = {}) => (await call("http_request", input, options)).structuredContent;
}

test("sends a request, and gives any status as an answer", async () => {
  const { url, seen } = await serve((_request, response) => response.writeHead(404, { "x-a": "b" }).end("né"));
  const answer = await requester()({ url, method: "patch", headers: { "X-Key": "k" }, body: "ü" });
  expect(answer).toMatchObject({ success: true, status: 404, headers: { "x-a": "b" }, body: "né", truncated: false });
  expect(seen).toMatchObject([{ method: "PATCH", headers: { "x-key": "k" }, body: "ü" }]);
});

test("reaches no host that is not granted, at a redirect either", async () => {
  const other = await serve();
  const first = await redirecting(302, other.url);
  expect(await requester({})({ url: other.url })).toMatchObject({ code: "host_not_allowed" });
  const answer = await requester({ hosts: [first.host] })({ url: first.url });
  expect(answer).toMatchObject({ code: "host_not_allowed", host: other.host });
  expect([first.seen.length, other.seen.length]).toEqual([1, 0]);
});

test("keeps credentials within their origin", async () => {
  const headers = { Authorization: "a", Cookie: "b", "X-Api-Key": "c", Accept: "text/plain" };
  const other = await serve();
  const [away, within] = [await redirecting(307, other.url), await redirecting(307, "/next")];
  expect(await requester()({ url: away.url, headers })).toMatchObject({ url: other.url, body: "hello" });
  await requester()({ url: within.url, headers });
  const sent = ({ headers: got }) => [got.authorization, got.cookie, got["x-api-key"], got.accept];
  expect(sent(other.seen[0])).toEqual([undefined, undefined, undefined, "text/plain"]);
  expect(sent(within.seen[1])).toEqual(["a", "b", "c", "text/plain"]);
});

test.for([
  [302, "GET", ""],
  [303, "GET", ""],
  [308, "POST", "data"],
])("a POST that meets %i goes on as %s", async ([status, method, body]) => {
  const { url, seen } = await redirecting(status, "/next");
  await requester()({ url, body: "data" });
  expect(seen[1]).toMatchObject({ method, body });
});

test("gives up on a loop of redirects, and on one that leaves the web", async () => {
  const [loop, away] = [await redirecting(302, "/"), await redirecting(302, "data:,a")];
  expect((await requester()({ url: loop.url })).error).toMatch(/redirected more than 10 times/);
  expect((await requester()({ url: away.url })).error).toMatch(/must be a HTTP/);
});

test("bounds a body that never ends, and one that is compressed", async () => {
  const endless = await serve((_request, response) => response.write("€".repeat(50_000)));
  const packed = await serve((_request, response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("a".repeat(5_000_000))),
  );
  expect(await requester()({ url: endless.url })).toMatchObject({ truncated: true, body: "€".repeat(33_333) });
  expect(await requester()({ url: packed.url })).toMatchObject({ truncated: true, body: "a".repeat(100_000) });
  await expect.poll(() => endless.seen[0].closed).toBe(true);
});

test("decodes the declared charset, and does not show a binary body", async () => {
  const latin = await serve((_request, response) =>
    response.writeHead(200, { "content-type": "text/plain; charset=iso-8859-1" }).end(Buffer.from([0xe9])),
  );
  const binary = await serve((_request, response) => response.end(Buffer.from([1, 0, 2])));
  expect(await requester()({ url: latin.url })).toMatchObject({ body: "é" });
  expect(await requester()({ url: binary.url })).toMatchObject({ binary: true });
});

test("ends the request on cancellation and on timeout", async () => {
  const { url, seen } = await serve((_request, response) => response.write("start"));
  const cancel = new AbortController();
  const pending = requester()({ url }, { signal: cancel.signal });
  await expect.poll(() => seen.length).toBe(1);
  cancel.abort();
  expect((await pending).error).toMatch(/cancelled/);
  await expect.poll(() => seen[0].closed).toBe(true);
  const slow = send(
    { url },
    { context: confined(LOOPBACK).confinement, pageLimit: NO_LIMIT, signal: new AbortController().signal },
    50,
  );
  await expect(slow).rejects.toMatchObject({ code: "timeout" });
});

test("says why a request failed", async () => {
  const { url, host } = await serve((request) => request.socket.destroy());
  expect((await requester()({ url })).error).toBe(`The request to ${host} failed: other side closed.`);
});

test("refuses bad arguments before it sends anything", async () => {
  const { url, host, seen } = await serve();
  for (const input of [
    { url: host },
    { url: `ftp://${host}/` },
    { url: `http://a:b@${host}/` },
    { url, method: "GET", body: "a" },
    { url, method: "CONNECT" },
    { url, headers: { Host: "other" } },
    { url, headers: { a: "b\r\nc: d" } },
  ]) {
    expect(await requester()(input)).toMatchObject({ code: "invalid_arguments" });
  }
  expect(seen).toEqual([]);
});
