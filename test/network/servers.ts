// Servers on loopback for sessions to reach. 127.0.0.2 is not in a session's NO_PROXY, so it goes through the proxy.
import { once } from "node:events";
import http from "node:http";
import net, { type AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export const REMOTE = "127.0.0.2";
export const PROXY_PASSWORD = "pr0xy-p@ssword";
const PROXY_AUTHORIZATION = `Basic ${btoa(`me:${PROXY_PASSWORD}`)}`;

export async function listen(server: net.Server, host = REMOTE) {
  const sockets = new Set<net.Socket>();
  server.on("connection", (socket) =>
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket))),
  );
  await once(server.listen(0, host), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address() as AddressInfo;
  return { port, sockets, host: `${host}:${port}`, url: `http://${host}:${port}` };
}

export const page = (text: string, host = REMOTE) =>
  listen(
    http.createServer((_request, response) => response.end(text)),
    host,
  );

/** It wants a password, and takes every name for `REMOTE`, so no name is ever looked up. */
export async function companyProxy() {
  const asked: string[] = [];
  const admits = (request: http.IncomingMessage) => {
    asked.push(`${request.method} ${request.url}`);
    return request.headers["proxy-authorization"] === PROXY_AUTHORIZATION && !request.url.includes("barred");
  };
  const server = http.createServer((request, response) => {
    if (!admits(request)) return void response.writeHead(407).end(JSON.stringify(request.headers));
    const { port, pathname, search } = new URL(request.url);
    const { "proxy-authorization": _, ...headers } = request.headers;
    const target = { host: REMOTE, port, path: pathname + search, method: request.method, headers, agent: false };
    const onward = http.request(target, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", (request, client) => {
    if (!admits(request)) return void client.end(`HTTP/1.1 407 No\r\n\r\n${JSON.stringify(request.headers)}`);
    const onward = net.connect(Number(request.url.split(":")[1]), REMOTE, () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(onward).pipe(client);
    });
    onward.on("error", () => client.destroy());
  });
  const { host } = await listen(server, "127.0.0.1");
  const url = `http://me:${encodeURIComponent(PROXY_PASSWORD)}@${host}`;
  return { asked, env: { HTTP_PROXY: url, HTTPS_PROXY: url } };
}
