import { readlink } from "node:fs/promises";
import { hasProc, type ProcessEntry, systemOutput } from "./process-table.js";

interface OpenFiles {
  readonly directory: string | undefined;
  readonly input: string | undefined;
}

/**
 * The directory of the process that would read what is typed into a shell, given the shell and all that it started.
 * That is the innermost one with an input, since a shell gives its background jobs none. Absent if the system does not tell.
 */
export async function directoryOfReader(
  processes: readonly ProcessEntry[],
  inspect = hasProc ? inspectWithProc : inspectWithLsof,
): Promise<string | undefined> {
  const files = processes.length === 0 ? [] : await inspect(processes.map(({ pid }) => pid));
  const readers = processes
    .map((entry, index) => ({ ...entry, ...files[index] }))
    .filter(({ input }) => input !== undefined && input !== "/dev/null");
  const innermost = readers.filter(({ pid }) => !readers.some(({ parent }) => parent === pid));
  return innermost.sort((one, other) => one.pid - other.pid).at(-1)?.directory;
}

function inspectWithProc(pids: readonly number[]): Promise<OpenFiles[]> {
  const targetOf = (pid: number, name: string): Promise<string | undefined> =>
    readlink(`/proc/${pid}/${name}`).catch(() => undefined);
  return Promise.all(
    pids.map(async (pid) => ({ directory: await targetOf(pid, "cwd"), input: await targetOf(pid, "fd/0") })),
  );
}

/** For systems without /proc, such as macOS. */
export async function inspectWithLsof(pids: readonly number[]): Promise<OpenFiles[]> {
  const args = ["-a", "-d", "cwd,0", "-F", "pfn", "-p", pids.join(",")];
  const text = await systemOutput("lsof", args, "en_US.UTF-8");
  const sections = text.split(/^p/m);
  return pids.map((pid) => {
    const section = sections.find((each) => each.startsWith(`${pid}\n`)) ?? "";
    return { directory: /^fcwd\nn(.*)/m.exec(section)?.[1], input: /^f0\nn(.*)/m.exec(section)?.[1] };
  });
}
