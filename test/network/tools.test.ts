// Real clients, with no word about proxies, fetch from a registry and a git server that these tests start on loopback.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import https from "node:https";
import net from "node:net";
import os from "node:os";
import { describe, expect, test } from "vitest";
import { findProgram } from "../../src/platform/programs.js";
import { developer, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";
import { companyProxy, listen, REMOTE } from "./servers.js";

const NAME = "registry.test";
const NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
// Through any proxy, npm and pnpm check the certificate of a bare address against the name localhost.
const CERTIFICATES = `
  openssl req -x509 ${NEW_KEY} -subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ../projects/a/ca.pem
  openssl req -x509 ${NEW_KEY} -subj /CN=${NAME} -CA ../projects/a/ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
    -addext subjectAltName=DNS:${NAME},DNS:localhost,IP:${REMOTE} -addext basicConstraints=CA:FALSE`;
const REPOSITORY = `
  git init -q made && echo fetched > made/file && git -C made add file
  git -C made -c user.name=n -c user.email=n@example.com commit -qm first
  git clone -q --bare made repo.git && git -C repo.git update-server-info`;

type Place = Awaited<ReturnType<typeof registry>>;

/** Serves the folder `served` over HTTPS, under a certificate that `ca.pem` in the session's root vouches for. */
async function registry(host: string) {
  const w = world();
  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: w.dir("served"), stdio: "pipe" });
  sh(CERTIFICATES);
  const keys = { key: w.read("served/key.pem"), cert: w.read("served/cert.pem") };
  const server = https.createServer(keys, ({ url }, response) => {
    const name = `served${url.replace(/\?.*/, "").replace(/\/$/, "/index.html")}`;
    if (!w.has(name)) return void response.writeHead(404).end();
    response.setHeader("content-type", name.endsWith(".html") ? "text/html" : "application/json");
    response.end(fs.readFileSync(w.at(name)));
  });
  const { port } = await listen(server);
  const put = (name: string, text: string) => w.write(`served/${name}`, text);
  return { ...w, sh, put, host, url: `https://${host}:${port}`, allow: [`${host}:${port}`] };
}

function npmPackage({ put, sh, url, write }: Place) {
  const manifest = { name: "pkg", version: "1.0.0" };
  put("package/package.json", JSON.stringify(manifest));
  put("package/index.js", "console.log('fetched')");
  sh("tar czf pkg.tgz package");
  const versions = { "1.0.0": { ...manifest, dist: { tarball: `${url}/pkg.tgz` } } };
  put("pkg", JSON.stringify({ name: "pkg", "dist-tags": { latest: "1.0.0" }, versions }));
  write("projects/a/package.json", "{}");
  write("projects/a/.npmrc", `registry=${url}\ncafile=ca.pem\nupdate-notifier=false\naudit=false\nfetch-retries=0`);
}

function wheel({ put, sh }: Place) {
  put("pkg.py", "print('fetched')");
  put("pkg-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\n");
  put("pkg-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  put("pkg-1.0.dist-info/RECORD", "");
  sh("python3 -m zipfile -c pkg-1.0-py3-none-any.whl pkg.py pkg-1.0.dist-info");
  put("pkg/index.html", '<!DOCTYPE html><a href="/pkg-1.0-py3-none-any.whl">pkg-1.0-py3-none-any.whl</a>');
}

/** Each publishes something, and gives a command that fetches it and prints "fetched". */
const CLIENTS = {
  curl({ put, url }: Place) {
    put("file", "fetched");
    return `curl -fsS --cacert ca.pem ${url}/file`;
  },
  git({ sh, url }: Place) {
    sh(REPOSITORY);
    return `GIT_SSL_CAINFO=$PWD/ca.pem git clone -q ${url}/repo.git && cat repo/file`;
  },
  async sshd({ sh, at, host, allow }: Place) {
    sh(`${REPOSITORY}\nssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -q -t ed25519 -N '' -f ../projects/a/key`);
    // As root, sshd wants the empty folder that its service would have made.
    if (process.getuid() === 0) fs.mkdirSync("/run/sshd", { recursive: true });
    const settings = [`AuthorizedKeysFile=${at("projects/a/key.pub")}`, "StrictModes=no", "UseDNS=no"];
    const args = ["-i", "-f", "/dev/null", "-h", at("served/host"), ...settings.map((each) => `-o${each}`)];
    const { port } = await listen(
      net.createServer((socket) => {
        const sshd = spawn(findProgram("sshd"), args, { stdio: ["pipe", "pipe", "ignore"] });
        socket.pipe(sshd.stdin.on("error", () => {}));
        sshd.stdout.pipe(socket);
      }),
    );
    allow.push(`${host}:${port}`);
    const ssh = "ssh -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
    return `git -c core.sshCommand='${ssh}' clone -q ssh://${host}:${port}${at("served/repo.git")} && cat repo/file`;
  },
  npm(place: Place) {
    npmPackage(place);
    return "npm install pkg && node -r pkg -e ''";
  },
  pnpm(place: Place) {
    npmPackage(place);
    return "pnpm add pkg && node -r pkg -e ''";
  },
  pip(place: Place) {
    wheel(place);
    const options = `--disable-pip-version-check --retries 0 --cert ca.pem --index-url ${place.url}`;
    // A version manager's shim may try to write beside itself afterwards.
    return `"$(python3 -c 'import sys; print(sys.executable)')" -m pip install ${options} --target lib pkg && python3 lib/pkg.py`;
  },
  uv(place: Place) {
    wheel(place);
    return `SSL_CERT_FILE=ca.pem uv pip install --index-url ${place.url} --target lib pkg && python3 lib/pkg.py`;
  },
  cargo({ put, sh, url, write, at }: Place) {
    const manifest = (name: string) => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`;
    put("pkg-1.0.0/Cargo.toml", manifest("pkg"));
    put("pkg-1.0.0/src/lib.rs", "// fetched");
    sh("tar czf pkg.crate pkg-1.0.0");
    const cksum = createHash("sha256")
      .update(fs.readFileSync(at("served/pkg.crate")))
      .digest("hex");
    put("config.json", JSON.stringify({ dl: `${url}/{crate}.crate` }));
    put("3/p/pkg", JSON.stringify({ name: "pkg", vers: "1.0.0", deps: [], cksum, features: {}, yanked: false }));
    write("projects/a/Cargo.toml", `${manifest("app")}[dependencies]\npkg = { version = "1", registry = "own" }`);
    write("projects/a/src/lib.rs", "");
    const settings = `CARGO_HTTP_CAINFO=ca.pem CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX=sparse+${url}/`;
    return `${settings} cargo vendor -q && cat vendor/pkg/src/lib.rs`;
  },
  go({ put, sh, url, write }: Place) {
    const module = "example.test/pkg";
    put(`${module}@v1.0.0/pkg.go`, "package pkg // fetched");
    put(`${module}/@v/v1.0.0.mod`, `module ${module}`);
    put(`${module}/@v/v1.0.0.info`, '{"Version":"v1.0.0"}');
    sh(`python3 -c "import zipfile; zipfile.ZipFile('${module}/@v/v1.0.0.zip', 'w').write('${module}@v1.0.0/pkg.go')"`);
    write("projects/a/go.mod", `module app\ngo 1.18\nrequire ${module} v1.0.0`);
    write("projects/a/app.go", `package app\nimport _ "${module}"`);
    const settings = `SSL_CERT_FILE=ca.pem GOPROXY=${url} GOSUMDB=off GOFLAGS=-modcacherw`;
    return `export ${settings}; go mod tidy && go mod vendor && cat vendor/${module}/pkg.go`;
  },
  mvn({ put, sh, url, write }: Place) {
    const parent = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>";
    const pom = (rest: string) =>
      `<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>${rest}</project>`;
    put("test/parent/1/parent-1.pom", pom(`${parent}<properties><word>fetched</word></properties>`));
    const repositories = `<repositories><repository><id>central</id><url>${url}</url></repository></repositories>`;
    write(
      "projects/a/pom.xml",
      pom(`<parent>${parent}</parent><artifactId>app</artifactId><name>\${word}</name>${repositories}`),
    );
    sh("cd ../projects/a; keytool -importcert -noprompt -file ca.pem -keystore trust -storepass unused");
    return 'MAVEN_OPTS="$MAVEN_OPTS -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=unused" mvn -B validate';
  },
};

async function fetchWith(client: keyof typeof CLIENTS, proxy?: Awaited<ReturnType<typeof companyProxy>>) {
  const place = await registry(proxy ? NAME : REMOTE);
  const command = await CLIENTS[client](place);
  if (proxy) {
    // Such users also name their proxy in each tool's settings, at an address that the session cannot reach.
    const { origin } = new URL(proxy.env.HTTPS_PROXY);
    place.write("home/.npmrc", `proxy=${origin}\nhttps-proxy=${origin}`);
    place.write("home/.gitconfig", `[http]\nproxy = ${origin}`);
    place.write("home/.config/pip/pip.conf", `[global]\nproxy = ${origin}`);
  }
  // The scratch home has no toolchains, so version managers are told where the real ones are.
  const { RUSTUP_HOME = `${os.homedir()}/.rustup` } = process.env;
  const config = { mcpServers: { developer }, policy: { network: { allow: place.allow } } };
  const agent = await place.stdio(config, { cwd: place.a, env: { RUSTUP_HOME, ...proxy?.env } });
  const answer = await agent.call("developer__execute_command", { command });
  expect([answer.code, answer.data?.stdout], answer.text).toEqual(["ok", expect.stringContaining("fetched")]);
  return place.allow.at(-1);
}

describe.skipIf(lacks("bubblewrap") || lacks("openssl"))("with no set-up", () => {
  for (const client of Object.keys(CLIENTS) as (keyof typeof CLIENTS)[]) {
    describe.skipIf(lacks(client))(client, () => {
      // Go sends nothing for a loopback address to a proxy, so only a name shows what it does.
      if (client !== "go") test("fetches through the allowlist", () => fetchWith(client));

      test("fetches from behind a company's proxy", async () => {
        const proxy = await companyProxy();
        const host = await fetchWith(client, proxy);
        expect(new Set(proxy.asked)).toEqual(new Set([`CONNECT ${host}`]));
      });
    });
  }
});
