import { once } from "node:events";
import net from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listenersFromLsof } from "../../src/network/listeners.js";
import { publishedPorts } from "../../src/network/sessions.js";
import { lacks } from "../support/needs.js";

async function listening() {
  const server = net.createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return (server.address() as net.AddressInfo).port;
}

test("a session on the machine's network shows the ports of its own processes, and no others", async () => {
  const port = await listening();
  expect(await publishedPorts("none", [process.pid])).toEqual([{ port, url: `http://127.0.0.1:${port}` }]);
  expect(await publishedPorts("none", [process.ppid])).not.toContainEqual(expect.objectContaining({ port }));
});

test.skipIf(lacks("lsof"))("lsof finds them where there is no /proc", async () => {
  const port = await listening();
  expect(await listenersFromLsof([process.pid])).toEqual([{ host: "127.0.0.1", port }]);
});
