// The floor: a bare relay from node:http to stdio that parses, swaps the id and serialises, with no policy.
// Usage: node floor.mjs PORT COMMAND…
import { spawn } from "node:child_process";
import { createServer } from "node:http";

const [port, command, ...args] = process.argv.slice(2);
const server = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const pending = new Map();
let lastId = 0;
let partial = [];

server.stdout.on("data", (chunk) => {
  let start = 0;
  for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, start)) {
    const line =
      partial.length === 0
        ? chunk.toString("utf8", start, end)
        : Buffer.concat([...partial, chunk.subarray(start, end)]).toString();
    [partial, start] = [[], end + 1];
    const message = JSON.parse(line);
    const { id, response } = pending.get(message.id);
    pending.delete(message.id);
    message.id = id;
    response.setHeader("content-type", "application/json").end(JSON.stringify(message));
  }
  if (start < chunk.length) partial.push(chunk.subarray(start));
});

createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const message = JSON.parse(Buffer.concat(chunks).toString());
    if (message.id === undefined) response.writeHead(202).end();
    else {
      pending.set(++lastId, { id: message.id, response });
      message.id = lastId;
    }
    server.stdin.write(`${JSON.stringify(message)}\n`);
  });
}).listen(Number(port), "127.0.0.1");
