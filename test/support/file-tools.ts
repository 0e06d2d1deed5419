import { createHash } from "node:crypto";
import fs from "node:fs";
import * as binary from "../../src/builtin/developer/binary/index.js";
import * as files from "../../src/builtin/developer/files/index.js";
import * as review from "../../src/builtin/developer/review/index.js";
import { combineToolsets } from "../../src/builtin/server.js";
import { caller, confined, toolsetOptions } from "./bundled.js";

export const sha = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** The files, review and binary toolsets on a scratch root. `call` gives a result's structure, with its text as `said`. */
export function fileTools(policy = {}, overrides = {}) {
  const world = confined(policy, overrides);
  const server = combineToolsets(
    "",
    [files, review, binary].map((toolset) => toolset.createToolset(toolsetOptions)),
  );
  const raw = caller(server, world.confinement);
  return {
    ...world,
    server,
    raw,
    call: async (name, input = {}, options = {}) => {
      const { structuredContent, content } = await raw(name, input, options);
      return { ...structuredContent, said: content[0].text };
    },
    put: (name, content, mode?) => world.write(`root/${name}`, content, mode),
    bytes: (name) => fs.readFileSync(`${world.root}/${name}`),
    text: (name) => world.read(`root/${name}`),
    names: (folder = "") => fs.readdirSync(`${world.root}/${folder}`).sort(),
  };
}
