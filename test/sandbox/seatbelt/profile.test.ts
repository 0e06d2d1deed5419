import fs from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ProcessTree } from "../../../src/platform/process-tree.js";
import { createPolicy, type PolicySettings } from "../../../src/policy/policy.js";
import { bubblewrap } from "../../../src/sandbox/bubblewrap/index.js";
import { profileOf } from "../../../src/sandbox/seatbelt/profile.js";
import { View } from "../../../src/sandbox/view.js";
import { lacks } from "../../support/needs.js";
import { scratch } from "../../support/scratch.js";
import { compile } from "./model.mjs";

const NAMES = ["a", "a b", '") (allow default) ("', "日本語 é\\'=$x;"];
const ACTIONS = ["write", "read", "hide"] as const;

function allowsUnder(view: View, proxyPort?: number) {
  const { text: source, parameters } = profileOf(view, proxyPort);
  return compile(source, parameters);
}

/** Three levels of folders, with a file in each. */
function tree() {
  const top = scratch().dir("top");
  const below = (folder: string, depth: number): string[] => [
    folder,
    ...(depth === 0
      ? []
      : [depth % 2, 2 + (depth % 2)].flatMap((at) => below(path.join(folder, NAMES[at]), depth - 1))),
  ];
  const folders = below(top, 3);
  const files = folders.map((folder) => path.join(folder, "file"));
  for (const folder of folders) fs.mkdirSync(folder, { recursive: true });
  for (const file of files) fs.writeFileSync(file, "text");
  const step = fc.tuple(fc.constantFrom(...folders, ...folders, ...files), fc.constantFrom(...ACTIONS));
  const views = fc.uniqueArray(step, { minLength: 2, maxLength: 8, selector: ([place]) => place }).map((steps) => {
    const view = new View(true);
    for (const system of ["/usr", "/bin", "/lib", "/lib64"].filter(fs.existsSync)) {
      view.reveal(fs.realpathSync(system));
      view.keepLinksTo(system);
    }
    for (const [place, action] of steps.sort(([one], [other]) => one.length - other.length)) {
      if (action === "hide") view.conceal(place);
      else if (action === "read") view[view.accessTo(place) === "write" ? "protect" : "reveal"](place);
      else if (view.accessTo(place) !== "write") view.show(place, "write");
    }
    return view;
  });
  return { folders, files, views };
}

/** Prints, for each folder, whether its file can be read and written, whether it takes a new one, and whether it can be renamed. */
const PROBE = `say() { if "$@" 2>/dev/null; then printf y; else printf n; fi; }
reads() { local text; read -r text <"$1/file"; [ "$text" = text ]; }
writes() { : >>"$1/file"; }
creates() { : >"$1/new"; }
renames() { mv -T "$1" "$1.moved" && mv -T "$1.moved" "$1"; }
for folder; do for action in reads writes creates renames; do say $action "$folder"; done; echo; done`;

test.skipIf(lacks("bubblewrap"))(
  "the model allows under a profile what real bubblewrap does under the same plan",
  async () => {
    const { folders, views } = tree();
    const seen = new Set<string>();
    const property = fc.asyncProperty(views, async (view) => {
      const allows = allowsUnder(view);
      const predicted = folders.map((folder) => {
        const may = (operation: string, name: string) => allows(operation, { path: folder + name });
        const renames = may("file-write-unlink", "") && may("file-write-create", ".moved");
        const answers = [
          may("file-read-data", "/file"),
          may("file-write-data", "/file"),
          may("file-write-create", "/new"),
          renames,
        ];
        return answers.map((answer) => (answer ? "y" : "n")).join("");
      });
      const [group, processes] = [bubblewrap.createGroup(), new ProcessTree()];
      try {
        const launch = {
          command: "bash",
          args: ["-c", PROBE, "probe", ...folders],
          cwd: "/",
          env: { PATH: "/usr/bin:/bin" },
        };
        const job = await (await group.open(view)).start({ ...launch, streams: "output" }, processes);
        const observed = (await text(job.stdout)).split("\n");
        const labelled = (answers: string[]) => folders.map((folder, at) => `${answers[at]} ${folder}`);
        expect(labelled(predicted)).toEqual(labelled(observed));
      } finally {
        await processes.end(0);
        await group.close();
      }
      for (const answers of predicted) seen.add(answers);
    });
    await fc.assert(property, { seed: 21, numRuns: 40, endOnFailure: true });
    expect([...seen]).toEqual(expect.arrayContaining(["nnnn", "ynnn", "yyyn", "yyyy", "ynyn", "nnyn"]));
  },
);

describe("a profile", () => {
  test("parses, defines its parameters, has no empty filter, and holds no part of any path", () => {
    const { views, files } = tree();
    const property = fc.property(views, (view) => {
      const allows = allowsUnder(view);
      for (const name of NAMES.slice(1)) expect(profileOf(view, undefined).text).not.toContain(name);
      for (const file of files) expect(allows("file-read-data", { path: file })).toBe(view.accessTo(file) !== "hidden");
    });
    fc.assert(property, { seed: 21, numRuns: 200 });
    expect(allowsUnder(new View(false))("file-read-data", { path: "/etc/passwd" })).toBe(false);
  });

  test("is refused if a path is too long for a rule", () => {
    const view = new View(true);
    view.substitute(`/${"é".repeat(512)}`, "");
    expect(() => profileOf(view, undefined)).toThrow(/too long/);
  });

  test.each<[PolicySettings["network"], string[]]>([
    [
      true,
      [
        "the proxy",
        "a local port",
        "another local port",
        "another machine",
        "listening",
        "names",
        "certificates",
        "libcurl's TLS",
      ],
    ],
    [false, []],
    [{ allow: ["example.com"], localPorts: [5432] }, ["the proxy", "a local port"]],
    [{ allow: ["*"] }, ["the proxy", "certificates", "libcurl's TLS"]],
  ])("under network %j opens only %j", (network, expected) => {
    const allows = allowsUnder(new View(createPolicy({ network }).network), 4000);
    const connects = (host: string, port: number) => allows("network-outbound", { remote: { host, port } });
    const open = {
      "the proxy": connects("localhost", 4000),
      "a local port": connects("localhost", 5432),
      "another local port": connects("localhost", 6379),
      "another machine": connects("example.com", 4000),
      listening: allows("network-inbound", { local: { host: "localhost", port: 5432 } }),
      names: allows("network-outbound", { path: "/private/var/run/mDNSResponder" }),
      certificates: allows("mach-lookup", { name: "com.apple.trustd.agent" }),
      "libcurl's TLS": allows("mach-lookup", { name: "com.apple.TrustEvaluationAgent" }),
      "a hidden socket": allows("network-outbound", { path: "/private/var/run/docker.sock" }),
      "the keychain": allows("mach-lookup", { name: "com.apple.SecurityServer" }),
      "others' variables":
        allows("sysctl-read", { name: "kern.procargs2" }) || allows("process-info-pidinfo", { target: "others" }),
      "others' processes": allows("signal", { target: "others" }),
      "XPC helpers": allows("mach-lookup", { xpcService: "com.apple.helper" }),
      "starting applications": allows("lsopen", {}) || allows("appleevent-send", {}),
    };
    expect(Object.keys(open).filter((name) => open[name])).toEqual(expected);
  });

  test.each([
    ["(version 1) (allow file-read*)", {}, /no filter/],
    ['(version 1) (allow file-read* (subpath (param "A")))', {}, /not defined/],
    ['(version 1) (allow file-read* (subpath (param "A")))', { A: `/${"a".repeat(1025)}` }, /too long/],
    ['(version 1) (allow file-read* (subpath "/a"', {}, /not closed/],
    ["(version 1) (allow file-read* (require-all))", {}, /empty/],
  ])("such as %s would not pass the model", (source, parameters, complaint) => {
    expect(() => compile(source, parameters)).toThrow(complaint);
  });
});
