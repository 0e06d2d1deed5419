import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Cancellation, Withdrawn } from "../../src/async/cancellation.js";
import { NodeClient } from "../../src/cluster/node-clients.js";

test("forwarded calls share a connection, though each agent's request closes right after its answer", async () => {
  let connections = 0;
  const server = http.createServer((request, response) => request.resume().on("end", () => response.end("{}")));
  await once(server.on("connection", () => connections++).listen(0, "127.0.0.1"), "listening");
  const node = new NodeClient(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, "token");
  onTestFinished(() => {
    node.close();
    server.close();
  });
  for (let call = 0; call < 5; call++) {
    const request = new Cancellation();
    const reply = await node.send({ method: "POST", headers: {}, body: "{}" }, request);
    expect(await reply.body.text()).toBe("{}");
    request.cancel(new Withdrawn("The agent closed the request."));
  }
  expect(connections).toBe(1);
});
