import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { buffer, text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { MAX_CONNECTIONS } from "../../src/network/connections.js";
import { cluster } from "../support/cluster.js";
import { developer } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { lacks } from "../support/needs.js";
import { reservedPort } from "../support/ports.js";
import { companyProxy, listen, PROXY_PASSWORD, page, REMOTE } from "./servers.js";

const RUN = "developer__execute_command";
const devServer = (body: string, host = "127.0.0.1") =>
  `node -e 'http.createServer((_, out) => out.end("${body}")).listen(3000, "${host}")'`;
/** Leaves `socket` connected to a target through the proxy, and then runs `script`. */
const inTunnel = (target: string, script: string) => `
  const socket = net.connect({ port: new URL(process.env.HTTPS_PROXY).port, host: "127.0.0.1", allowHalfOpen: true });
  socket.write("CONNECT ${target} HTTP/1.1\\r\\n\\r\\n");
  socket.once("data", () => { ${script} });`;

async function session(policy: object, env?: object) {
  const w = inProcessWorld();
  const mcpServers = { developer: { ...developer, toolsets: ["commands", "processes", "http"] } };
  const file = w.config({ mcpServers, policy });
  const gateway = await w.serve(file, { env });
  const agent = await gateway.pinned({ workingDir: w.a, id: "s" });
  return {
    ...w,
    ...gateway,
    agent,
    run: (command: string, options = {}) => agent.call(RUN, { command, ...options }),
    ports: async () => (await gateway.api("GET", "/v1/sessions/s")).body.ports,
    audit: async () => (await gateway.api("GET", "/v1/audit")).body.entries,
    save: (changed: object) => fs.renameSync(w.write("next", JSON.stringify({ mcpServers, policy: changed })), file),
  };
}

test("without a sandbox, a pinned session and an allowlist run no command", async () => {
  const w = inProcessWorld();
  w.write("bin/bwrap", "#!/bin/sh\nexit 1", 0o755);
  const env = { PATH: `${w.at("bin")}:${process.env.PATH}` };
  const profiles = { listed: { network: { allow: [] } } };
  const { pinned, agent } = await w.serve({ mcpServers: { developer }, profiles }, { env });
  for (const each of [await pinned({ workingDir: w.a }), await agent({ query: { dir: w.a, profile: "listed" } })])
    expect((await each.call(RUN, { command: "echo > ran" })).code).toBe("sandbox_unavailable");
  expect(w.has("projects/a/ran")).toBe(false);
});

describe.skipIf(lacks("bubblewrap"))("a session with a loopback of its own", () => {
  test("reaches what is listed, and the result and the audit name what was refused", async () => {
    const [listed, other, local] = [await page("listed"), await page("other"), await page("local", "127.0.0.1")];
    const { run, audit } = await session({ network: { allow: [listed.host], localPorts: [local.port] } });
    const reached = await run(`curl -s ${listed.url}; curl -sp ${listed.url}; curl -s http://localhost:${local.port}`);
    expect(reached.data.stdout).toBe("listedlistedlocal");
    for (const options of ["", "-p"]) {
      const refused = await run(`curl -fs ${options} ${other.url}`);
      expect([refused.code, refused.text]).toEqual([
        "command_failed",
        expect.stringContaining(`${other.host} was refused`),
      ]);
      expect(refused.text).toContain("policy.network.allow");
    }
    expect((await run(`curl -s --noproxy '*' ${listed.url}`)).code).toBe("command_failed");
    expect((await run("true")).text).not.toContain("refused");
    expect((await audit()).map(({ hosts, refusedHosts }) => [hosts, refusedHosts])).toEqual([
      [[listed.host, `localhost:${local.port}`], undefined],
      [undefined, [other.host]],
      [undefined, [other.host]],
      [undefined, undefined],
      [undefined, undefined],
    ]);
  });

  test("by default reaches nothing on the machine's loopback, with http_request either", async () => {
    const servers = [await page("s3cret", "127.0.0.1"), await page("s3cret")];
    const { run, agent, audit } = await session({ hosts: ["*"] });
    for (const { url, host } of servers) {
      const tries = ["", "--noproxy ''", "--noproxy '' -p"].map((options) => `curl -s ${options} ${url}`);
      expect((await run(tries.join("; "))).wire).not.toContain("s3cret");
      expect((await agent.call("developer__http_request", { url })).code).toBe("host_not_allowed");
      expect((await audit()).at(-1)).toMatchObject({ decision: "deny", refusedHosts: [host] });
    }
    await run(devServer("mine"), { background: true });
    const own = () => agent.call("developer__http_request", { url: "http://localhost:3000" });
    await expect.poll(async () => (await own()).data.body).toBe("mine");
    expect((await run("curl -s --noproxy '' localhost:3000")).data.stdout).toBe("mine");
  });

  test("holds http_request to the allowlist at a redirect too", async () => {
    const [listed, other] = [await page("listed"), await page("other")];
    const hop = await listen(http.createServer(({ url }, out) => out.writeHead(302, { location: url.slice(1) }).end()));
    const { agent } = await session({ hosts: ["*"], network: { allow: [listed.host, hop.host] } });
    const through = ({ url }) => agent.call("developer__http_request", { url: `${hop.url}/${url}` });
    expect([(await through(listed)).data.body, (await through(other)).code]).toEqual(["listed", "host_not_allowed"]);
  });

  test("relays requests and tunnels exactly", async () => {
    const bytes = randomBytes(8 << 20);
    const seen = [];
    const echo = await listen(
      http.createServer(async (request, response) => {
        seen.push({ url: request.url, ...request.headers });
        response.writeHead(201, ["Set-Cookie", "a=1", "Set-Cookie", "b=2"]).end(await buffer(request));
      }),
    );
    // It answers only once the client has ended its half.
    const summing = await listen(
      net.createServer({ allowHalfOpen: true }, (socket) => {
        const hash = createHash("sha256");
        socket.on("data", (chunk) => hash.update(chunk)).on("end", () => socket.end(hash.digest("hex")));
      }),
    );
    const cut = await listen(
      net.createServer((socket) =>
        socket.once("data", () => socket.end("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")),
      ),
    );
    const { run, write, read } = await session({ network: { allow: [REMOTE] } });
    write("projects/a/sent", bytes);
    for (const options of ["", "-p", "-H 'Transfer-Encoding: chunked'"]) {
      const sent = await run(
        `curl -s ${options} --path-as-is --data-binary @sent -D head -o got '${echo.url}/a/../%2f?q=%'; cmp sent got`,
      );
      expect([sent.code, seen.at(-1).url, seen.at(-1)["proxy-connection"]]).toEqual(["ok", "/a/../%2f?q=%", undefined]);
      expect(read("projects/a/head")).toMatch(/201 Created\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n/);
    }
    await run(`curl -s -H 'Host: other.test' ${echo.url}`);
    expect(seen.at(-1).host).toBe(echo.host);
    expect((await run(`curl -s ${cut.url}`)).code).toBe("command_failed");
    const script = 'socket.end(fs.readFileSync("sent")); socket.pipe(process.stdout)';
    const summed = await run(`node -e '${inTunnel(summing.host, script)}'`);
    expect(summed.data.stdout).toBe(createHash("sha256").update(bytes).digest("hex"));
  });

  test("sends no request to the server of an earlier one, and does not pass a broken download off as whole", async () => {
    // It keeps its connection open, whatever it is asked.
    const stubborn = await listen(
      net.createServer((socket) =>
        socket.on("data", () => socket.write("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na")),
      ),
    );
    const broken = await listen(
      net.createServer((socket) => socket.once("data", () => socket.write("HTTP/1.0 200 OK\r\n\r\nhalf"))),
    );
    const other = await page("b");
    const { run, has } = await session({ network: { allow: [REMOTE] } });
    expect((await run(`curl -s ${stubborn.url} ${other.url} ${stubborn.url}`)).data.stdout).toBe("aba");
    const download = run(`curl -sN -o half ${broken.url}`);
    await expect.poll(() => has("projects/a/half")).toBe(true);
    for (const socket of broken.sockets) socket.resetAndDestroy();
    expect((await download).code).toBe("command_failed");
    await expect.poll(() => stubborn.sockets.size).toBe(0);
  });

  test("leaves no connection open once a request is over", async () => {
    const site = await page("a");
    const { run } = await session({ network: { allow: [site.host] } });
    const urls = `'${site.url}/[1-${2 * MAX_CONNECTIONS}]'`;
    const { data } = await run(`curl -s ${urls}; curl -sp -H 'Connection: close' ${urls}`);
    expect(data.stdout).toBe("a".repeat(4 * MAX_CONNECTIONS));
    await expect.poll(() => site.sockets.size).toBe(0);
  });

  test("answers bad requests, and says why a listed host was not reached", async () => {
    const host = `${REMOTE}:${await reservedPort(REMOTE)}`;
    const url = `http://${host}`;
    const { run } = await session({ network: { allow: [host] } });
    const status = "curl -s -o /dev/null -w '%{http_code} '";
    const answer = await run(`${status} $HTTP_PROXY; ${status} -X TRACE ${url}; ${status} ${url}`);
    expect(answer.data.stdout).toBe("400 405 502 ");
    expect(answer.text).toContain(`did not reach ${host}: ECONNREFUSED`);
  });

  test("bounds its connections, and what it holds for a program that does not read", async () => {
    let sent = 0;
    const endless = await listen(
      net.createServer((socket) => {
        const more = () => socket.write(Buffer.alloc(1 << 20), (error) => error || (sent++, more()));
        more();
      }),
    );
    const { run } = await session({ network: { allow: [endless.host] } });
    await run(`node -e '${inTunnel(endless.host, "socket.pause(); setTimeout(() => socket.destroy(), 1000)")}'`);
    expect(sent).toBeLessThan(64);
    await expect.poll(() => endless.sockets.size).toBe(0);
    const many = `for (let n = 0; n <= ${MAX_CONNECTIONS}; n++) net.connect(new URL(process.env.HTTP_PROXY).port, "127.0.0.1").on("close", () => process.exit()).resume()`;
    expect((await run(`node -e '${many}'`)).text).toContain(`${MAX_CONNECTIONS} open already`);
  });

  test("goes through a company's proxy, and never sees its password", async () => {
    const [site, proxy] = [await page("site"), await companyProxy()];
    const policy = { hosts: ["*"], network: { allow: ["site.test", "barred.test"] } };
    const { run, agent } = await session(policy, proxy.env);
    const url = `http://site.test:${site.port}/`;
    expect((await run(`curl -s ${url}; curl -sp ${url}`)).data.stdout).toBe("sitesite");
    expect((await agent.call("developer__http_request", { url })).data.body).toBe("site");
    expect(proxy.asked).toEqual([`GET ${url}`, ...Array(2).fill(`CONNECT site.test:${site.port}`)]);
    const { wire } = await run("env; curl -sv barred.test; curl -svp barred.test; curl -s unlisted.test");
    expect(wire).toContain("answered with status 407");
    for (const secret of [PROXY_PASSWORD.slice(0, 7), btoa(`me:${PROXY_PASSWORD}`)]) expect(wire).not.toContain(secret);
    expect(proxy.asked.join()).not.toContain("unlisted");
  });

  test("follows a changed allowlist at once, and keeps what runs", async () => {
    const [kept, dropped] = [await listen(net.createServer()), await listen(net.createServer())];
    const [before, after] = [await listen(net.createServer(), "127.0.0.1"), await page("after", "127.0.0.1")];
    const { run, save } = await session({ network: { allow: [kept.host, dropped.host], localPorts: [before.port] } });
    const hold = (script: string) => run(`node -e '${script}'`, { background: true });
    for (const { host } of [kept, dropped]) await hold(inTunnel(host, ""));
    await hold(`net.connect(${before.port})`);
    const open = () => [kept, dropped, before].map(({ sockets }) => sockets.size);
    await expect.poll(open).toEqual([1, 1, 1]);
    save({ network: { allow: [kept.host], localPorts: [after.port] } });
    await expect.poll(open).toEqual([1, 0, 0]);
    expect((await run(`curl -s ${after.url}; curl -s ${before.url}; echo " $?"`)).data.stdout).toBe("after 7\n");
    expect(open()).toEqual([1, 0, 0]);
  });

  test("has what it listens on published for as long as it listens, at a URL that lasts", async () => {
    const local = await page("local", "127.0.0.1");
    const { run, ports, agent, api, write } = await session({ network: { localPorts: [local.port] } });
    const serveUntilTold = (body: string, host: string) =>
      run(`${devServer(body, host)} & until rm stop 2>/dev/null; do sleep 0.05; done; kill $!`, { background: true });
    await run("true");
    expect(await ports()).toEqual([]);
    await serveUntilTold("first", "127.0.0.1");
    await expect.poll(ports).toEqual([{ port: 3000, url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/) }]);
    const [{ url }] = await ports();
    const get = () =>
      fetch(url, { headers: { connection: "close" } }).then(
        (answer) => answer.text(),
        ({ cause }) => cause.code,
      );
    expect(await get()).toBe("first");
    expect((await agent.call("get_current_directory")).data.ports).toEqual([{ port: 3000, url }]);
    expect((await api("GET", "/v1/sessions")).body.sessions).toMatchObject([{ ports: [{ port: 3000, url }] }]);
    write("projects/a/stop", "");
    await expect.poll(get).toBe("ECONNREFUSED");
    await serveUntilTold("second", "0.0.0.0");
    await expect.poll(get).toBe("second");
    await api("DELETE", "/v1/sessions/s");
    expect(await get()).toBe("ECONNREFUSED");
  });

  test("passes on what a published server says first", async () => {
    const { run, ports } = await session({});
    await run(`node -e 'net.createServer((socket) => socket.end("hello")).listen(2525)'`, { background: true });
    await expect.poll(ports).toHaveLength(1);
    const { port } = new URL((await ports())[0].url);
    const greetings = Array.from({ length: 20 }, () => text(net.connect(Number(port), "127.0.0.1")));
    expect(await Promise.all(greetings)).toEqual(Array(20).fill("hello"));
  });

  test("has the hosts that it reached after its last call in the audit", async () => {
    const late = await listen(net.createServer());
    const { run, audit, api, write } = await session({ network: { allow: [late.host] } });
    await run(`until [ -e go ]; do sleep 0.05; done; curl -sp ${late.url}`, { background: true });
    write("projects/a/go", "");
    await expect.poll(() => [...late.sockets][0]?.resume().bytesRead).toBeGreaterThan(0);
    await api("DELETE", "/v1/sessions/s");
    expect((await audit()).at(-1)).toMatchObject({ session: "s", hosts: [late.host] });
  });

  test.skipIf(lacks("redis"))("shows its ports on every node of a cluster", async () => {
    const { nodes, a, library } = await cluster(2, { profiles: { p: {} } });
    const agent = await nodes[0].pinned({ workingDir: a, id: "s", profile: "p" });
    await agent.call(RUN, { command: devServer("mine"), background: true });
    const portsAt = async (node) => (await node.api("GET", "/v1/sessions/s")).body.ports;
    await expect.poll(() => portsAt(nodes[1])).toHaveLength(1);
    const ports = await portsAt(nodes[0]);
    expect(await portsAt(nodes[1])).toEqual(ports);
    expect((await (await library()).sessions.list()).sessions).toMatchObject([{ ports }]);
    expect(await (await fetch(ports[0].url)).text()).toBe("mine");
  });
});
