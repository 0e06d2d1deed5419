const turns = new Map<string, Promise<unknown>>();

/** Runs `work` once this process's earlier work under the same name has ended, or at once if there is none. */
export function inOrder<T>(name: string, work: () => Promise<T>): Promise<T> {
  const result = turns.get(name)?.then(work) ?? work();
  const leave = (): void => {
    if (turns.get(name) === turn) turns.delete(name);
  };
  const turn = result.then(leave, leave);
  turns.set(name, turn);
  return result;
}
