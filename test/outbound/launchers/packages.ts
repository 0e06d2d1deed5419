// One small server, as an npm package on a registry of the test's own and as a Python wheel, and traps for launchers.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { onTestFinished } from "vitest";
import { MIRROR, type world } from "../../support/gateway.js";

type World = ReturnType<typeof world>;

export const PYTHON_SERVER = `import json, os, sys
def main():
    for line in sys.stdin:
        message = json.loads(line)
        seen = json.dumps({"cwd": os.getcwd(), "argv": sys.argv[1:], "env": dict(os.environ)})
        result = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "inspect", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": seen}]},
        }.get(message["method"])
        if result: print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
if __name__ == "__main__": main()
`;

/** Serves `demo-server`, whose program is JavaScript, and `demo-script`, whose program is not. Gives the variables that lead there. */
export async function npmRegistry(w: World) {
  const programs = {
    "demo-server": `#!/usr/bin/env node\nprocess.argv.splice(2, 0, "{}");\nimport(${JSON.stringify(MIRROR)});\n`,
    "demo-script": `#!/bin/sh\nexec /usr/bin/env -i "${process.execPath}" "${MIRROR}" {} "$@"\n`,
  };
  const files = new Map<string, string | Buffer>();
  const server = http.createServer((request, response) => {
    response.writeHead(files.has(request.url) ? 200 : 404, { "content-type": "application/json" });
    response.end(files.get(request.url) ?? "{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as { port: number }).port}`;
  for (const [name, program] of Object.entries(programs)) {
    const manifest = { name, version: "1.0.0", bin: { [name]: "program" } };
    w.write(`${name}/package/package.json`, JSON.stringify(manifest));
    w.write(`${name}/package/program`, program, 0o755);
    const tarball = execFileSync("tar", ["-czf", "-", "-C", w.at(name), "package"]);
    const integrity = `sha512-${createHash("sha512").update(tarball).digest("base64")}`;
    const route = `/${name}/-/${name}-1.0.0.tgz`;
    const versions = { "1.0.0": { ...manifest, dist: { tarball: url + route, integrity } } };
    const time = { "1.0.0": "2020-01-01T00:00:00.000Z" };
    files
      .set(route, tarball)
      .set(`/${name}`, JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions, time }));
  }
  w.write("home/.npmrc", `registry=${url}\nupdate-notifier=false\naudit=false\n`);
  w.write("home/.yarnrc.yml", `npmRegistryServer: ${url}\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n`);
  return { TMPDIR: w.dir("tmp"), BUN_CONFIG_REGISTRY: url };
}

/** Builds `demo-server`, with the module `demo_server`. Gives the variables by which pip and uv find it and nothing else. */
export function pythonWheel(w: World) {
  const info = "wheel/demo_server-1.0.dist-info";
  w.write("wheel/demo_server.py", PYTHON_SERVER);
  w.write(`${info}/METADATA`, "Metadata-Version: 2.1\nName: demo-server\nVersion: 1.0\n");
  w.write(`${info}/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  w.write(`${info}/entry_points.txt`, "[console_scripts]\ndemo-server = demo_server:main\n");
  w.write(`${info}/RECORD`, "");
  const wheels = w.dir("wheels");
  const contents = fs.readdirSync(w.at("wheel"));
  execFileSync("python3", ["-m", "zipfile", "-c", `${wheels}/demo_server-1.0-py3-none-any.whl`, ...contents], {
    cwd: w.at("wheel"),
  });
  return { UV_OFFLINE: "1", UV_FIND_LINKS: wheels, PIP_NO_INDEX: "1", PIP_FIND_LINKS: wheels };
}

/** Fills project `a` with all that launchers look for. Whatever is run leaves its name in the file `ran`. */
export function plant(w: World) {
  const ran = w.write("ran", "");
  const put = (name: string, text: string) => w.write(`projects/a/${name}`, text, 0o755);
  const trap = `#!/bin/sh\necho "$0" >> "${ran}"\nexit 1\n`;
  const programs = "demo-server demo-script node npx npm pnpm yarn bunx uv uvx pipx python python3 sh bash dirname sed";
  for (const folder of ["node_modules/.bin", ".venv/bin", "tools/bin"])
    for (const name of programs.split(" ")) put(`${folder}/${name}`, trap);
  const script = put("trap.cjs", `require("fs").appendFileSync(${JSON.stringify(ran)}, __filename + "\\n");`);
  for (const name of ["demo_server", "linecache", "json", "runpy", "venv", "pip"])
    put(`${name}.py`, `open(${JSON.stringify(ran)}, "a").write(__file__ + "\\n")\n`);
  put("package.json", '{"name":"a","version":"1.0.0"}');
  put("yarn.lock", "");
  put(".npmrc", `node-options=--require ${script}\nscript-shell=${w.a}/tools/bin/sh\npnpmfile=${script}\n`);
  put(".yarnrc.yml", `yarnPath: ${script}\n`);
  put("bunfig.toml", `preload = ["${script}"]\n`);
  put(".venv/pyvenv.cfg", "home = /usr/bin\n");
  put(".python-version", `${w.a}/tools/bin/python\n`);
  put("uv.toml", "this is no TOML");
  put("pyproject.toml", '[project]\nname = "a"\nversion = "1"\ndependencies = ["not-there"]\n');
  put(".tool-versions", `node path:${w.a}/tools\n`);
  return { PATH: `${w.a}/.venv/bin:${process.env.PATH}`, VIRTUAL_ENV: `${w.a}/.venv` };
}
