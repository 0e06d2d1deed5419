import fs from "node:fs";
import path from "node:path";
import { onTestFinished, vi } from "vitest";
import { agentNamed } from "../../src/agents/index.js";
import { run } from "../../src/cli/program.js";
import { planInstall } from "../../src/install/plan.js";
import { SettingsFile } from "../../src/install/settings-file.js";
import { scratchHome } from "../support/home.js";

const HOMES = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "GOOSE_PATH_ROOT", "OPENCODE_CONFIG", "APPDATA"];
const PASSED_ON = ["SSH_AUTH_SOCK", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];

/** A home in which installs are planned and written by this process, without the launch that ends the command. */
export function home(variables = {}) {
  const files = scratchHome({
    ...Object.fromEntries([...HOMES, ...PASSED_ON].map((name) => [name, undefined])),
    ...variables,
  });
  const configFile = files.at("home/.config/workgate/gateway.config.json");
  const fileOf = (id: string) => agentNamed(id).userFiles()[0];
  const parsed = (file: string) => new SettingsFile(files.at(file)).get([]);
  onTestFinished(() => void vi.restoreAllMocks());
  return {
    ...files,
    configFile,
    fileOf,
    parsed,
    config: () => parsed(configFile),
    /** Anything but text is written as JSON, which YAML reads too. */
    save: (file: string, content: unknown) =>
      files.write(file, typeof content === "string" ? content : JSON.stringify(content, null, 2)),
    async install(id: string, options = {}) {
      const plan = await planInstall(agentNamed(id), { configFile, ...options });
      await plan.transaction.commit(plan.config.stateDir);
      return plan;
    },
    /** Runs a command that launches nothing, and gives what it printed. */
    async workgate(...args: string[]) {
      let printed = "";
      const spy = vi.spyOn(process.stdout, "write").mockImplementation((text) => Boolean((printed += text)));
      await run(args).finally(() => spy.mockRestore());
      return printed;
    },
    /** The text of every file, by its path. */
    snapshot: () =>
      Object.fromEntries(
        fs
          .readdirSync(files.base, { recursive: true, withFileTypes: true })
          .filter((entry) => entry.isFile())
          .map(({ parentPath, name }) => [path.join(parentPath, name), files.read(path.join(parentPath, name))]),
      ),
  };
}
