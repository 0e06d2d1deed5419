/**
 * Wraps `work` so that each caller gets the result of a run that began after its call, which a run under way might not
 * give. All who wait share that run, and runs never overlap.
 */
export function sharedRun<T>(work: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return work();
    });
    last = next.catch(() => {});
    return next;
  };
}
