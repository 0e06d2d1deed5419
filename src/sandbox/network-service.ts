import { fileURLToPath } from "node:url";
import type { Loopback } from "../network/loopback.js";
import type { SessionNetwork } from "../network/session-network.js";
import { withProxy } from "../network/variables.js";
import { smallText } from "../platform/files.js";
import { loadModule } from "../platform/headroom.js";
import { shellWord } from "../platform/programs.js";
import { realPathIfThere } from "../platform/real-path.js";
import type { CallContext } from "../policy/context.js";
import type { Policy } from "../policy/policy.js";
import type { CommandWatch } from "./command-watch.js";
import { Notices } from "./notices.js";
import type { SandboxService } from "./service.js";
import type { Site, View } from "./view.js";

const SCRIPTS = { tunnel: "tunnel.sh", "quiet-node.cjs": "quiet-node.cjs" };
const SSH_SETTINGS = ["/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"];

/** Keeps the proxy and the published ports in service, while its policy grants them. */
export class NetworkService implements SandboxService {
  readonly #problems = new Notices();
  #serving: { readonly loopback: Loopback; readonly network: SessionNetwork } | undefined;
  /** Once it is known to have changed. A call that began earlier must not bring the old rules back. */
  #rules: Policy["network"] | undefined;

  /** Shows the files that programs need to use the proxy, and loads the proxy's code while the sandbox starts. */
  prepare(view: View, { context }: Site): void {
    if (typeof context.policy.network === "boolean") return;
    loadModule(() => import("../network/session-network.js")).catch(() => {});
    for (const [inside, name] of Object.entries(SCRIPTS))
      view.show(
        `${view.ownFolder}/${inside}`,
        "read",
        realPathIfThere(fileURLToPath(new URL(`../network/${name}`, import.meta.url))),
      );
    // ssh reads no proxy variable. Unlike GIT_SSH_COMMAND, a system setting also serves scp and rsync, and leaves the
    // user's core.sshCommand and ProxyJump in force.
    for (const file of view.canMount ? SSH_SETTINGS.flatMap((name) => realPathIfThere(name) ?? []) : [])
      view.substitute(
        file,
        `Host * !localhost !127.0.0.1 !::1\n  ProxyCommand ${proxyCommandIn(view)}\nHost *\n${smallText(file) ?? ""}`,
      );
  }

  /** Call this before each program starts. */
  async serve(loopback: Loopback | undefined, { policy, tempDir }: CallContext): Promise<void> {
    if (this.#serving && this.#serving.loopback !== loopback) await this.#stop();
    if (policy.network === false && this.#rules === undefined) await this.#stop();
    if (loopback === undefined || typeof policy.network !== "object") return;
    const { SessionNetwork } = await loadModule(() => import("../network/session-network.js"));
    if (this.#rules === false) return;
    const serving = (this.#serving ??= {
      loopback,
      network: new SessionNetwork(loopback, tempDir, this.#problems.add),
    });
    try {
      await serving.network.apply(typeof this.#rules === "object" ? this.#rules : policy.network);
    } catch (error) {
      // A new policy may have taken the network away meanwhile, and the program then runs without one.
      if (this.#serving === serving) throw error;
    }
  }

  /** With `true`, what already runs on the session's own loopback keeps the rules that it had. */
  async setPolicy({ network }: Policy): Promise<void> {
    this.#rules = network;
    if (network === false) await this.#stop();
    // Forbidden connections end at once. What else fails is tried again, and reported, by the next command.
    else if (network !== true) await this.#serving?.network.apply(network).catch(() => {});
  }

  environment(env: Readonly<NodeJS.ProcessEnv>, view: View): NodeJS.ProcessEnv {
    const port = view.network === true ? undefined : this.#serving?.network.proxyPort;
    if (port === undefined) return env;
    // Without mounts ssh's settings cannot be changed, so only git's use of it is led to the proxy.
    const ssh = view.canMount ? {} : { GIT_SSH_COMMAND: `ssh -o ${shellWord(`ProxyCommand=${proxyCommandIn(view)}`)}` };
    return { ...ssh, ...withProxy(env, port, `${view.ownFolder}/quiet-node.cjs`) };
  }

  watch(): CommandWatch {
    const problems = this.#problems.watch("now");
    return {
      collect: async () => ({ ...(await problems.collect()), facts: this.#serving?.network.takeFacts() ?? {} }),
    };
  }

  async close(): Promise<void> {
    this.#rules = false;
    await this.#stop();
  }

  async #stop(): Promise<void> {
    const serving = this.#serving;
    this.#serving = undefined;
    await serving?.network.close();
  }
}

function proxyCommandIn(view: View): string {
  return `bash ${shellWord(`${view.ownFolder}/tunnel`)} '%h' %p`;
}
