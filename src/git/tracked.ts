import path from "node:path";
import { LruMap } from "toad-cache";
import { stampOf } from "../platform/files.js";
import { checkoutAround, followPointers, type Repository } from "./repository.js";
import { runGit } from "./run.js";

const MAX_CACHED_INDEXES = 256;
const MAX_CACHED_NAMES = 2000;
const NAMES_PER_CALL = 200;

/** What git has said about one index. It holds for as long as the index keeps its stamp. */
interface Answers {
  readonly stamp: string;
  readonly tracked: LruMap<boolean>;
  readonly below: Map<string, string[]>;
  gitlinks?: Buffer[] | undefined;
}

const answersByCheckout = new LruMap<Answers>(MAX_CACHED_INDEXES);

/** Those of these files that are in their repository's index. Git is asked only when an index has changed. */
export async function trackedAmong(files: readonly string[]): Promise<Set<string>> {
  const tops = files.map((file) => checkoutAround(path.dirname(file)));
  const found = new Set<string>();
  for (const top of new Set(tops)) {
    const repository = top === undefined ? undefined : followPointers(top);
    if (repository === undefined) continue;
    const { tracked } = answersFor(repository);
    const group = files.filter((_, index) => tops[index] === top);
    for (const file of group) if (tracked.get(file)) found.add(file);
    const unknown = group.filter((file) => tracked.get(file) === undefined);
    while (unknown.length > 0) {
      const batch = unknown.splice(0, NAMES_PER_CALL);
      const listed = (await namesInIndex(repository, batch)).map((name) => path.join(repository.top, name));
      for (const file of batch) {
        if (listed.includes(file)) found.add(file);
        tracked.set(file, found.has(file));
      }
    }
  }
  return found;
}

/** The names of the files that the index holds below a folder, relative to that folder. */
export async function trackedBelow(repository: Repository, folder: string): Promise<string[]> {
  const { below } = answersFor(repository);
  const prefix = `${path.relative(repository.top, folder)}/`;
  const isBelow = (name: string): boolean => name.startsWith(prefix) && !name.split("/").includes("..");
  const names =
    below.get(folder) ??
    (await namesInIndex(repository, [folder])).filter(isBelow).map((name) => name.slice(prefix.length));
  below.set(folder, names);
  return names;
}

async function namesInIndex(repository: Repository, paths: readonly string[]): Promise<string[]> {
  const names = paths.map((each) => path.relative(repository.top, each));
  return (await runGit("ls-files", ["-z", "--", ...names], { repository }))?.toString().split("\0") ?? [];
}

/** What HEAD holds for a file, if anything. This starts a process, so ask only about a file that has changed. */
export async function contentAtHead(file: string): Promise<Buffer | undefined> {
  const repository = repositoryOf(file);
  return repository && runGit("cat-file", ["blob", `HEAD:${path.relative(repository.top, file)}`], { repository });
}

export function repositoryOf(file: string): Repository | undefined {
  const top = checkoutAround(path.dirname(file));
  return top === undefined ? undefined : followPointers(top);
}

/** The nested repositories in an index, which `git status` enters. Their names are bytes, and need not be text. */
export async function gitlinksOf(repository: Repository): Promise<Buffer[]> {
  const answers = answersFor(repository);
  if (answers.stamp === "") return [];
  answers.gitlinks ??= await runGit("ls-files", ["-z", "--stage"], { repository }).then(
    (output) => output && gitlinksIn(output),
  );
  return answers.gitlinks ?? [];
}

function gitlinksIn(listing: Buffer): Buffer[] {
  const entries = listing.toString("latin1").matchAll(/(?:^|\0)160000 [^\t]*\t([^\0]*)/g);
  return [...entries].map(([, name = ""]) => Buffer.from(name, "latin1"));
}

function answersFor({ top, own }: Repository): Answers {
  const stamp = stampOf(path.join(own, "index"));
  const known = answersByCheckout.get(top);
  if (known?.stamp === stamp) return known;
  const answers = { stamp, tracked: new LruMap<boolean>(MAX_CACHED_NAMES), below: new Map() };
  answersByCheckout.set(top, answers);
  return answers;
}
