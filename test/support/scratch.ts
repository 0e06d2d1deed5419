import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { onTestFinished } from "vitest";

/** A directory that lasts for one test. It is not under /tmp where that can be helped, since the sandbox replaces /tmp. */
export function scratch() {
  const parent = fs.existsSync("/var/tmp") ? "/var/tmp" : os.tmpdir();
  const base = fs.realpathSync(fs.mkdtempSync(path.join(parent, "wgt-")));
  onTestFinished(() => fs.rmSync(base, { recursive: true, force: true, maxRetries: 10 }));
  const at = (name: string) => path.resolve(base, name);
  const dir = (name: string) => {
    fs.mkdirSync(at(name), { recursive: true });
    return at(name);
  };
  return {
    base,
    at,
    dir,
    write: (name: string, content: string | Buffer, mode?: number) => {
      dir(path.dirname(at(name)));
      fs.writeFileSync(at(name), content, { mode });
      return at(name);
    },
    read: (name: string) => fs.readFileSync(at(name), "utf8"),
    has: (name: string) => fs.existsSync(at(name)),
    link: (name: string, target: string) => {
      dir(path.dirname(at(name)));
      fs.symlinkSync(target, at(name));
      return at(name);
    },
  };
}
