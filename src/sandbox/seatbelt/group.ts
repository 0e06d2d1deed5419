import { MachinePort } from "../../network/loopback.js";
import type { ProcessEntry } from "../../platform/process-table.js";
import { removeTempDir } from "../../platform/temp.js";
import type { Sandbox, SandboxGroup } from "../backend.js";
import type { View } from "../view.js";
import { SeatbeltSandbox } from "./sandbox.js";

/** One session's profiles, which have the proxy's port in common. */
export class SeatbeltGroup implements SandboxGroup {
  readonly #program: string;
  #sandboxes: SeatbeltSandbox[] = [];
  #ownFolder: string | undefined;
  network: MachinePort | undefined;

  constructor(program: string) {
    this.#program = program;
  }

  canOpen(): boolean {
    return true;
  }

  async open(view: View): Promise<Sandbox> {
    if (typeof view.network === "object") this.network ??= await MachinePort.open();
    const sandbox = new SeatbeltSandbox(this.#program, view, this.network?.port);
    this.#sandboxes = [...this.#sandboxes.filter(({ isOpen }) => isOpen), sandbox];
    this.#ownFolder = view.ownFolder;
    return sandbox;
  }

  async commandProcesses(): Promise<ProcessEntry[]> {
    return (await Promise.all(this.#sandboxes.map((sandbox) => sandbox.processes({ withServers: false })))).flat();
  }

  async close(): Promise<void> {
    await Promise.all(this.#sandboxes.map((sandbox) => sandbox.close()));
    this.network?.close();
    if (this.#ownFolder !== undefined) await removeTempDir(this.#ownFolder);
  }
}
