// A host that serves a configuration through the library. With `use`, it has a middleware that passes every call on.
// Usage: node library.mjs PORT CONFIG [use]
import fs from "node:fs";
import { createGateway } from "../../dist/index.js";

const [port, config, use] = process.argv.slice(2);
const gateway = await createGateway(JSON.parse(fs.readFileSync(config, "utf8")));
if (use) gateway.use((_call, next) => next());
process.on("SIGTERM", () => gateway.close());
await gateway.listen({ port: Number(port) });
